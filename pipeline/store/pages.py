"""Tells the system which pages of the shards' memory maps are needed, so that a store may be larger than memory."""

import ctypes
import mmap
import weakref
from typing import ClassVar

import numpy as np

MOST_HELD = 1 << 27  # bytes, over all of a process's maps
_libc = ctypes.CDLL(None)


class Pages:
    """What has been read of one read-only map. That counts as the process's own memory until it is given back."""

    _holders: ClassVar["weakref.WeakSet[Pages]"] = weakref.WeakSet()
    _held = 0

    def __init__(self, owner: object) -> None:
        self._owner = owner  # keeps the map open: advice about its addresses must never reach other memory
        self._keys: set[str] = set()
        self._start = self._end = 0  # the addresses that they span

    def need(self, key: str, value: memoryview) -> None:
        if key in self._keys:
            return
        if Pages._held > MOST_HELD:
            Pages.give_back()
        start = np.frombuffer(value, np.uint8).ctypes.data
        end = start + len(value)
        if len(value) > mmap.PAGESIZE:  # the disk would otherwise be asked for one page at a time
            _advise(start, end, mmap.MADV_WILLNEED)
        self._start, self._end = min(self._start or start, start), max(self._end, end)
        self._keys.add(key)
        Pages._holders.add(self)
        Pages._held += len(value)

    @classmethod
    def give_back(cls) -> None:
        """Arrays on these pages stay valid: the pages return from the file cache when they are next touched."""
        for pages in cls._holders:
            _advise(pages._start, pages._end, mmap.MADV_DONTNEED)
            pages._keys.clear()
        cls._holders.clear()
        cls._held = 0


def _advise(start: int, end: int, advice: int) -> None:
    start -= start % mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
