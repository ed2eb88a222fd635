"""Loads typed settings from a preset or `params.yaml` and `--set`, and writes them back with their comments."""

import difflib
import json
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from m4c.pipeline.base.errors import UserError

PRESETS = Path(__file__).parent.parent / "project" / "presets"
PARAMS = Path("params.yaml")

Precision = Literal["auto", "fp32", "bf16"]


class Section(BaseModel):
    """A group of settings. The docstring under each field becomes its comment in `params.yaml`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_is_default(cls, values: Any) -> Any:
        return (
            {key: value for key, value in values.items() if value is not None} if isinstance(values, dict) else values
        )

    def unused(self) -> set[str]:
        """The settings that belong to a part that is not chosen. `params.yaml` leaves them out."""
        return set()

    def completed(self) -> Self:
        """With every option of the user's own parts checked and spelt out. This imports those parts."""
        sections = {name: value.completed() for name, value in self if isinstance(value, Section)}
        return self.model_copy(update={name: new for name, new in sections.items() if new != getattr(self, name)})


def load_settings[S: Section](schema: type[S], preset: str | None = None, changes: Sequence[str] = ()) -> tuple[S, str]:
    """The preset if given, else `params.yaml`, else the defaults; then each `key=value`. Also says which it was."""
    if preset:
        values, source = _read_preset(preset), f"preset {preset}"
    elif PARAMS.exists():
        values, source = _read_yaml(PARAMS), str(PARAMS)
    else:
        values, source = {}, "the defaults"
    source += " with --set" if changes else ""
    return build_settings(schema, _with_changes(values, changes), source), source


def changed[S: Section](settings: S, changes: Sequence[str], source: str = "the changed settings") -> S:
    """A copy with each `section.key=value` applied."""
    values = _with_changes(settings.model_dump(exclude_unset=True), changes)
    return build_settings(type(settings), values, source)


def merged[S: Section](base: S, own: S) -> S:
    """`base`, with the values that were set in `own`."""
    values = _merge(base.model_dump(exclude_unset=True), own.model_dump(exclude_unset=True))
    return build_settings(type(base), values, "the settings")


def build_settings[S: Section](schema: type[S], values: dict[str, Any], source: str) -> S:
    """Check `values`, and name each wrong one."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                nearest = difflib.get_close_matches(key.lower(), list(_keys(schema)), n=1, cutoff=0)
                problems.append(f"there is no setting {key}." + (f" Did you mean {nearest[0]}?" if nearest else ""))
            elif problem["type"] == "value_error":
                problems.append(f"{key}: {problem['msg'].removeprefix('Value error, ')}")
            else:
                problems.append(f"{key} is {problem['input']!r}. {problem['msg']}.")
        raise UserError(f"In {source}: " + "\n".join(problems)) from None


def flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under keys such as `model.m4c.steps`."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        found |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return found


def to_yaml(settings: Section, indent: str = "") -> str:
    """Every setting in use, under its comment."""
    lines, unused = [], settings.unused()
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if value == field.default and (name in unused or name == "options"):
            continue
        comment = indent + "# "
        lines += textwrap.wrap(field.description or "", 118, initial_indent=comment, subsequent_indent=comment)
        if isinstance(value, Section):
            lines += [f"{indent}{name}:", to_yaml(value, indent + "  ")]
        elif isinstance(value, dict):
            lines += [f"{indent}{name}:", *(f"{indent}  {key}: {_as_yaml(item)}" for key, item in value.items())]
        else:
            lines.append(f"{indent}{name}: {_as_yaml(value)}")
    return "\n".join(lines).rstrip() + "\n"


def _as_yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _with_changes(values: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    for change in changes:
        key, equals, text = change.partition("=")
        if not equals:
            raise UserError(f"{change}: write a setting as section.key=value.")
        value = _parse(text, change) if text.startswith("[") or text in ("null", "~") else text
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        values = _merge(values, value)
    return values


def _read_preset(name: str, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A preset holds differences from the defaults, or from the presets that it names under `extends`."""
    path = Path(name) if name.lower().endswith((".yaml", ".yml")) else PRESETS / f"{name}.yaml"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in PRESETS.glob("*.yaml")))
        raise UserError(f"There is no preset {name!r}. Give a YAML file, or one of: {names}.")
    if path.resolve() in children:
        raise UserError(f"The preset {name} extends itself, directly or through another. Correct its `extends`.")
    own = _read_yaml(path)
    values: dict[str, Any] = {}
    parents = own.pop("extends", None) or []
    for parent in parents if isinstance(parents, list) else [parents]:
        values = _merge(values, _read_preset(str(parent), (*children, path.resolve())))
    return _merge(values, own)


def _read_yaml(path: Path) -> dict[str, Any]:
    values = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold sections of `key: value` lines.")
    return values


def _parse(text: str | bytes, source: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)  # YAML 1.2, as DVC reads it: 1e-4 is a number
    except YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {error}") from None


def _merge(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    return new


def _keys(schema: type[Section]) -> Iterator[str]:
    for name, field in schema.model_fields.items():
        yield name
        if isinstance(field.default, Section):
            yield from (f"{name}.{key}" for key in _keys(type(field.default)))
