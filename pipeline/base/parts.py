"""Engines, detectors, word features and networks are parts: a built-in one's name, or a user's `module:Class`."""

import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import Section, build_settings

OWN = re.compile(r"(?!\d)\w+(\.\w+)*:\w+")


class StagePart:
    """What an OCR engine, a detector and a word feature have in common."""

    Options: ClassVar[type[Section]] = Section  # its own settings, which users give under `options`
    uses_torch: ClassVar[bool] = False  # if so, its workers get more memory, and a GPU where there is one
    runs: ClassVar[str] = ""  # a module:Class that it imports by name, and whose code therefore counts as its own

    def __init__(self, settings: Any, device: str, threads: int) -> None:
        self.settings, self.device, self.threads = settings, device, threads
        self.options: Any = read_options(type(self), self.given_options(settings))

    @classmethod
    def identity(cls, settings: Any) -> dict[str, Any]:
        """What shapes its results besides its code, its options and the files that they name. Loads no model."""
        return {}

    @classmethod
    def side_inputs(cls, settings: Any) -> str:
        """Stands for anything else that shapes its results, but without making them unfit for a trained model."""
        return ""

    @classmethod
    def given_options(cls, settings: Any) -> dict[str, Any]:
        return settings.options


def is_own(name: object) -> bool:
    return isinstance(name, str) and bool(OWN.fullmatch(name))


def check_name(name: str, built_in: Collection[str]) -> str:
    """For a settings validator. It imports nothing, since saved models and stores hold settings too."""
    if name not in built_in and not is_own(name):
        choices = f"one of {', '.join(built_in)}, or " if built_in else ""
        raise ValueError(f"{name!r} is not {choices}a class of your own, written as module:Class.")
    return name


def part_class(name: str, built_in: Mapping[str, str], base: type) -> Any:
    """The class that a setting names. A user's module is looked for in the current folder, then as an installed one."""
    if name in built_in:
        return pkgutil.resolve_name(built_in[name])
    try:
        with project_on_path():
            found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise UserError(f"Cannot import {name}: {error}. Its module must be in {Path.cwd()}, or installed.") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} must be a subclass of {base.__module__}.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise UserError(f"{name} must define {', '.join(missing)}.")
    return found


def read_options(part: Any, given: dict[str, Any]) -> Any:
    return build_settings(part.Options, given, f"the options of {part.__name__}")


def with_options[S: Section](section: S, name: str, parts: Callable[[S], Mapping[str, Any]]) -> S:
    """For `Section.completed`: the section, with all the options of the user's part that it names."""
    given = section.options  # type: ignore[attr-defined]
    if not is_own(name):
        if given:
            raise UserError(f"The options {', '.join(given)} are set, but {name} has none. Remove them.")
        return section
    return section.model_copy(update={"options": read_options(parts(section)[name], given).model_dump(mode="json")})


def require_named(needed: Iterable[str], named: Collection[str], source: object) -> None:
    """A file from elsewhere must not be able to choose the code that runs."""
    if unnamed := sorted({name for name in needed if is_own(name)}.difference(named)):
        raise UserError(
            f"{source} needs the class {' and '.join(unnamed)}, and importing it runs its code. If you trust that "
            f"code, name it in params.yaml, or add {' '.join(f'--part {name}' for name in unnamed)} "
            f"(in Python: parts={unnamed})."
        )


@contextmanager
def project_on_path() -> Iterator[None]:
    """The current folder comes first meanwhile, and last afterwards, for what a part imports later."""
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)
