"""The one rule for what identifies a result: its settings, the files that they name, and the code that computes it.

Code counts by what it does, not by its comments or layout. Paths, worker counts and addresses never count.
"""

import ast
import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint, remembered_sha256, remembering
from m4c.pipeline.base.parts import read_options

PACKAGE = Path(__file__).parents[2]

# These move, check and store results, but cannot change one. A settings module counts through its values.
PLUMBING = (
    "m4c.pipeline.cache.", "m4c.pipeline.store.", "m4c.model.params.",
    *(f"m4c.pipeline.base.{name}." for name in (
        "cache", "device", "download", "errors", "files", "identity", "locks", "memory", "outputs", "parts",
    )),
)  # fmt: skip


class Code(NamedTuple):
    digest: str
    imports: list[tuple[int, str]]  # how many packages up a relative import starts, and the name
    strings: set[str]  # which may name data files beside it


def code_digest(*modules: str, without: tuple[str, ...] = ()) -> str:
    """Stands for these modules, with all that they import from m4c or from the user's project."""
    return _digest(source_files(modules, without))


def part_identity(name: str, part: Any, given: dict[str, Any]) -> dict[str, Any]:
    """A user's part, by its own code and options. m4c's code is left out, so that an upgrade keeps models usable."""
    options = read_options(part, given).model_dump(mode="json")
    values = {key: content_digest(file) if (file := local_path(value)) else value for key, value in options.items()}
    return {"code": _digest(source_files([name], without=("m4c.",))), "options": values}


def local_path(value: object) -> Path | None:
    """The file or folder that a setting's value names, if it names one."""
    try:
        path = Path(value).expanduser() if isinstance(value, str) and value.strip(". /") else None
        return path if path and path.exists() else None
    except (OSError, RuntimeError, ValueError):  # text that cannot be a path
        return None


def content_digest(path: Path) -> str:
    """Of a file, or of a folder's files and their names. Hidden ones, such as a download's notes, do not count."""
    if not path.is_dir():
        return remembered_sha256(path)
    files = {os.fsencode(name).decode(errors="replace"): path / name for name in _visible_files(path)}
    with remembering(os.path.realpath(path)) as memo:  # the same memo as `extract` keeps of a folder of images
        return fingerprint({name: memo.sha256(name, file) for name, file in files.items()})


def source_files(modules: Iterable[str], without: tuple[str, ...] = ()) -> dict[str, Path]:
    """By name: the modules, the code that they import, and the data files beside them that they name.

    A module may be given as `module:Class`. Nothing is imported, and installed libraries are not followed.
    Nor are `PLUMBING` and the modules whose names begin as in `without`.
    """
    waiting = [module.partition(":")[0] for module in modules]
    roots, packages = set(waiting), {module.partition(".")[0] for module in waiting}
    found: dict[str, Path] = {}
    while waiting:
        module = waiting.pop()
        top = module.partition(".")[0]
        plumbing = top == "m4c" and (f"{module}.".startswith(PLUMBING + without) or module.endswith(".settings"))
        if module in found or (plumbing and module not in roots):
            continue
        path = _find(module, installed=top in packages)
        if path is None:
            if module in roots:
                raise UserError(f"Cannot find the source of {module}. It must be in {Path.cwd()}, or installed.")
            continue
        found[module], code = path, _read(path.read_bytes())
        package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
        for up, name in code.imports:
            waiting.append(".".join([*(package[: len(package) - up + 1] if up else []), name]).strip("."))
        for file in path.parent.iterdir() if top == "m4c" else ():  # a user's data files are named in options
            if file.name in code.strings and file.suffix != ".py" and file.is_file():
                found[f"{module}/{file.name}"] = file
    return found


def _visible_files(folder: Path) -> list[str]:
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        again = os.path.realpath(parent) in seen  # through a link
        seen.add(os.path.realpath(parent))
        folders[:] = [] if again else sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(parent, name) for name in files if not name.startswith("."))
        found += [os.path.relpath(path, folder) for path in paths if os.path.isfile(path)]
    return sorted(found)


def _digest(files: dict[str, Path]) -> str:
    digests = {
        name: _read(path.read_bytes()).digest if path.suffix == ".py" else remembered_sha256(path)
        for name, path in files.items()
    }
    return fingerprint(digests)


def _find(module: str, installed: bool) -> Path | None:
    top, *rest = module.split(".")
    places = [PACKAGE] if top == "m4c" else [Path(top)]
    if top != "m4c" and installed and (spec := find_spec(top)):
        places += map(Path, spec.submodule_search_locations or [str(spec.origin).removesuffix(".py")])
    for place in (place.joinpath(*rest) for place in places):
        for path in (place / "__init__.py", place.with_name(f"{place.name}.py")):
            if path.is_file():
                return path
    return None


@lru_cache(maxsize=512)
def _read(source: bytes) -> Code:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # importing it will say where
        return Code(hashlib.sha256(source).hexdigest(), [], set())
    code = Code("", [], set())
    text = " ".join(_describe(tree, code))
    return code._replace(digest=hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest())


def _describe(node: ast.AST, code: Code) -> Iterator[str]:
    """The tree without docstrings, noting its imports and strings. `ast.dump` would differ between Python versions."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return
        case ast.Import(names=names):
            code.imports.extend((0, alias.name) for alias in names)
        case ast.ImportFrom(module=module, names=names, level=up):
            code.imports.append((up, module or ""))
            code.imports.extend((up, f"{module or ''}.{alias.name}".lstrip(".")) for alias in names)
        case ast.Constant(value=str(text)):
            code.strings.add(text)
    yield f"{type(node).__name__}("
    for field, value in ast.iter_fields(node):
        if value is not None and value != []:
            yield field
            for item in value if isinstance(value, list) else [value]:
                yield from _describe(item, code) if isinstance(item, ast.AST) else [repr(item)]
    yield ")"
