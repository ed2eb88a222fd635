"""Lets one process at a time work on a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from m4c.pipeline.base.errors import say


@contextmanager
def locked(path: Path, waiting: str) -> Iterator[None]:
    """Hold a lock file. If another process has it, say `waiting` and wait."""
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say(waiting)
        held = lock.acquire()
    with held:
        yield
