"""Entries in the per-user cache. `M4C_CACHE` may name a folder that also holds the user's files, so each is marked."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.base.locks import locked

Kind = Literal["converted", "downloads", "scratch", "training", "vectors"]
MARK = ".m4c-entry"  # holds the entry's own name, so that a copy of the folder under another name is not an entry


def cache_entry(kind: Kind, name: str) -> Path:
    """The folder `kind/name` in the cache, which `cache prune` deletes whole once it has long been unused.

    Each call counts as a use. A folder of that name that m4c did not make is used, but never marked or deleted.
    """
    folder = cache_dir() / kind / name
    if not folder.is_dir():
        with writable_cache():
            _create(folder)
    elif is_entry(folder):
        with suppress(OSError):  # a read-only cache can still be read
            (folder / MARK).touch()
    return folder


@contextmanager
def locked_entry(kind: Kind, name: str, waiting: str) -> Iterator[Path]:
    """`cache_entry`, for one process at a time, and safe from `cache prune` meanwhile. The others say `waiting`."""
    with writable_cache():
        (cache_dir() / kind).mkdir(parents=True, exist_ok=True)
    with locked(entry_lock(cache_dir() / kind / name), waiting):
        yield cache_entry(kind, name)


def entry_lock(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


def is_entry(folder: Path) -> bool:
    try:
        return not folder.is_symlink() and (folder / MARK).read_bytes() == _mark(folder)
    except OSError:
        return False


def _mark(folder: Path) -> bytes:
    return bytes(folder.relative_to(folder.parent.parent))


def _create(folder: Path) -> None:
    """The folder appears with its mark in it, or not at all."""
    temporary = folder.with_name(f".entry.{uuid.uuid4().hex[:8]}.tmp")
    temporary.mkdir(parents=True)
    try:
        (temporary / MARK).write_bytes(_mark(folder))
        temporary.rename(folder)
    except OSError:
        shutil.rmtree(temporary)
        if not folder.is_dir():  # else another process was first
            raise


@contextmanager
def writable_cache() -> Iterator[None]:
    """Turns an error in writing to the cache, as in a read-only home folder, into advice."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache at {cache_dir()}: {error.strerror}. Set M4C_CACHE to a folder that you can "
            "write to, and that has room."
        ) from None
