"""Keeps the shards that a rewritten store no longer names, for as long as a reader of the old store may need them.

Readers map a shard only when they first read it. So each holds a shared lock on the store's folder, and a writer that
finds it locked moves old shards to `STORE/.retired`. The last reader to go, or else the next writer, deletes them.
"""

import fcntl
import os
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from m4c.pipeline.store.shards import SHARD_NAME

RETIRED = ".retired"


def keep_shards_for(reader: object, store: Path) -> None:
    """Until `reader` has gone. Call this before reading the manifests."""
    with suppress(OSError):  # there is no such store, or its file system has no locks
        handle = os.open(store, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(reader, _leave, handle, store)
        fcntl.flock(handle, fcntl.LOCK_SH)


def retire(store: Path, shards: Collection[Path]) -> None:
    """Call this after writing the manifests, which new readers will then find."""
    if not _has_readers(store):
        for shard in shards:
            shard.unlink()
        _clear(store)
    elif shards:
        (store / RETIRED).mkdir(exist_ok=True)
        for shard in shards:
            shard.replace(store / RETIRED / shard.name)
            shard.unlink(missing_ok=True)  # a rename does nothing where both names are links to one file


def _leave(handle: int, store: Path) -> None:
    os.close(handle)  # and no unlocking: forked processes share the lock, which ends with the last of them
    with suppress(OSError):
        if (store / RETIRED).exists() and not _has_readers(store):
            _clear(store)


def _has_readers(store: Path) -> bool:
    handle = os.open(store, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(handle, fcntl.LOCK_UN)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(handle)
    return False


def _clear(store: Path) -> None:
    if not (store / RETIRED).is_symlink():
        for file in (store / RETIRED).glob("*.lmdb"):
            if SHARD_NAME.fullmatch(file.name):
                file.unlink(missing_ok=True)
        with suppress(OSError):
            (store / RETIRED).rmdir()
