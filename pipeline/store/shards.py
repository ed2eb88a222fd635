"""Shards: immutable single-file LMDBs, named by their checksum. The only code that knows LMDB."""

import errno
import hashlib
import mmap
import os
import re
import resource
import shutil
import threading
import uuid
import weakref
from collections.abc import Mapping
from pathlib import Path

import lmdb
import numpy as np

from m4c.pipeline.base.files import file_sha256, remembering, writing
from m4c.pipeline.store.pages import Pages

Contents = dict[str, str]  # each key of a shard -> a short hash of its value
SHARD_NAME = re.compile(r"[0-9a-f]{32}\.lmdb")
MOST_OPEN = 30_000  # Linux allows a process 65,530 memory maps
LARGE = 1 << 15  # values of this size are not worth copying


def shard_path(folder: Path, checksum: str) -> Path:
    return folder / f"{checksum}.lmdb"


def write_shard(folder: Path, values: Mapping[str, bytes | memoryview]) -> tuple[str, Contents]:
    """The same values give the same file. Gives its checksum and contents."""
    folder.mkdir(parents=True, exist_ok=True)
    temporary, contents = folder / f".shard.{uuid.uuid4().hex[:8]}.tmp", {}
    room = sum(len(value) + 3 * mmap.PAGESIZE for value in values.values()) + (1 << 20)  # the file takes only its need
    try:
        with (
            lmdb.open(str(temporary), room, subdir=False, lock=False, mode=0o666) as database,
            database.begin(write=True) as transaction,
        ):
            for key in sorted(values):
                transaction.put(key.encode(), values[key], append=True)  # which fills its pages
                contents[key] = value_digest(values[key])
        checksum = file_sha256(temporary)[:32]
        path = shard_path(folder, checksum)
        if not is_intact(path, checksum):  # else stores may be linked to the one that is there
            temporary.replace(path)
            _remember(path, checksum)
    except lmdb.Error as error:  # a short write, which is what a full disk gives, comes as an input/output error
        raise OSError(errno.EIO, f"{error}; the disk may be full", str(folder)) from None
    finally:
        temporary.unlink(missing_ok=True)
    return checksum, contents


def value_digest(value: bytes | memoryview) -> str:
    return hashlib.sha256(value).hexdigest()[:16]


def link_shard(source: Path, target: Path, checksum: str) -> None:
    """Give an intact shard a second name; where that is impossible, as across disks, copy it."""
    with writing(target) as temporary:
        try:
            os.link(source.resolve(), temporary)
        except OSError:
            shutil.copyfile(source, temporary)
    _remember(target, checksum)


def is_intact(path: Path, checksum: str, *, reread: bool = False) -> bool:
    """LMDB trusts its file and may crash on a damaged one, so ask this first. Reads a file once for each change."""
    try:
        with remembering(checksum) as memo:  # by inode, since making one link touches all of them
            return memo.sha256(str(path.stat().st_ino), path, reread=reread).startswith(checksum)
    except FileNotFoundError:
        return False


def _remember(path: Path, checksum: str) -> None:
    stat = path.stat()
    with remembering(checksum) as memo:
        memo.note(str(stat.st_ino), stat, checksum)


class Shard:
    """An open shard, from `open_shard`. It closes when neither a caller nor an array refers to it."""

    def __init__(self, path: Path) -> None:
        try:
            self._database = lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise OSError(errno.EIO if path.exists() else errno.ENOENT, str(error)) from None
        self._transaction = self._database.begin(buffers=True)
        self.keepable = _room_for_another()  # if not, drop it after use: the open-file limit is near
        self._pages = Pages(self._database)

    def get(self, key: str) -> memoryview:
        with _lock:
            value = self._transaction.get(key.encode())
            if value is None:
                raise KeyError(key)
            self._pages.need(key, value)
        if len(value) < LARGE or not self.keepable:
            return memoryview(bytes(value))
        return np.asarray(_Mapped(value, self)).data


class _Mapped:
    """Bytes in a shard's memory map. LMDB's own views do not keep the map alive; arrays made from this do."""

    def __init__(self, value: memoryview, shard: Shard) -> None:
        self.__array_interface__ = np.frombuffer(value, np.uint8).__array_interface__
        self.shard = shard


_open: weakref.WeakValueDictionary[tuple[int, int], Shard] = weakref.WeakValueDictionary()
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def open_shard(path: Path) -> Shard:
    """LMDB refuses to open a file twice in a process, even by another link, so all share one handle."""
    stat = path.stat()
    with _lock:
        shard = _open.get((stat.st_dev, stat.st_ino))
        if shard is None:
            shard = _open[stat.st_dev, stat.st_ino] = Shard(path)
        return shard


def _room_for_another() -> bool:
    """Shards may take half of the open-file limit."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return len(_open) < (MOST_OPEN if limit == resource.RLIM_INFINITY else min(limit // 2, MOST_OPEN))
