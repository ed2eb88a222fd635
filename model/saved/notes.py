"""Keeps the user's full paths out of a model's config, which may be passed on, and remembers them on this machine."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from m4c.model.saved.config import read_config
from m4c.pipeline.base.cache import cache_entry
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir, fingerprint, write_json

PATH_SETTINGS = ("file", "encoder", "config", "model", "start_from", "store")  # how the names of such settings end
NOT_SETTINGS = ("identity", "fields", "sha256")


def names_path(key: str) -> bool:
    return key.endswith(PATH_SETTINGS)


def public_name(key: str, value: Any) -> Any:
    """A path that leaves the current folder is cut down to its last part. Any other value stays as it is."""
    if isinstance(value, str) and value.startswith(("/", "~/", "../")):
        path = Path(value).expanduser()
        if path.name and (names_path(key) or os.path.exists(path)):
            return path.name
    return value


def hide_private(config: dict[str, Any]) -> None:
    """Take full paths, and the image names that format 1 held, out of the config, and note them on this machine."""
    private: dict[str, Any] = {}
    for place, section, key in text_settings(config):
        if (name := public_name(key, section[key])) != section[key]:
            private[place], section[key] = os.path.abspath(os.path.expanduser(section[key])), name
    validation = config["training"].get("validation", {})
    if names := validation.pop("images", None):
        private["images"], validation["contents"] = names, []
    if private:
        config["note"] = fingerprint([config["sha256"], private])
        _write_note(config["note"], private)


def restore_private(config: dict[str, Any]) -> None:
    """Undo `hide_private`, if it was done on this machine and the files are still there."""
    private = _read_note(config["note"]) if "note" in config else {}
    for place, section, key in text_settings(config):
        if place in private and Path(private[place]).name == section[key] and os.path.exists(private[place]):
            section[key] = private[place]
    if "images" in private and config["training"].get("validation", {}).get("contents") == []:
        config["training"]["validation"]["images"] = private["images"]


def named_files(config: dict[str, Any]) -> list[str]:
    """The files that the config names, such as a detector's weights and the validation questions."""
    return [section[key] for _, section, key in text_settings(config) if key.endswith("file") and section[key]]


def validation_store(model: str) -> Path | None:
    """The store that validated a model, if the model is a folder here and the store is still there."""
    try:
        config = read_config(Path(model).expanduser())
    except UserError:
        return None
    restore_private(config)
    store = config["training"].get("validation", {}).get("store")
    return Path(store) if store and Path(store).is_dir() else None


def text_settings(values: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each setting that is text: its place among the values, the section that holds it, and its key there."""
    waiting = [("", values)]
    while waiting:
        place, section = waiting.pop()
        for key, value in section.items():
            if isinstance(value, dict) and key not in NOT_SETTINGS:
                waiting.append((f"{place}.{key}", value))
            elif isinstance(value, str):
                yield f"{place}.{key}", section, key


# A note is kept twice: the cache may be emptied or changed, and a container may keep nothing but the cache.
def _state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "m4c" / "paths"


def _write_note(name: str, private: dict[str, Any]) -> None:
    written = False
    for find_folder in (_state_folder, lambda: cache_entry("training", "paths")):
        with suppress(OSError, UserError):
            write_json(find_folder() / f"{name}.json", private)
            written = True
    if not written:
        say(f"Cannot write to {_state_folder()} or the cache, so the model will know its files by their names alone.")


def _read_note(name: str) -> dict[str, Any]:
    for folder in (cache_dir() / "training" / "paths", _state_folder()):
        with suppress(OSError, ValueError):
            return json.loads((folder / f"{name}.json").read_bytes())
    return {}
