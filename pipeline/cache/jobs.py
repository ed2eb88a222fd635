"""Knows which extractions are using the cache, so that no result is deleted under one."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from m4c.pipeline.base.cache import writable_cache
from m4c.pipeline.base.files import cache_dir

MARKER = re.compile(r"[0-9a-f]{32}\.lock")


@contextmanager
def running_job() -> Iterator[Path]:
    """Meanwhile no other process deletes a result. Yields the lock that says so, which dies with this process."""
    marker = cache_dir() / "jobs" / f"{uuid.uuid4().hex}.lock"
    lock = FileLock(marker)
    with writable_cache():
        marker.parent.mkdir(parents=True, exist_ok=True)
        with _gate():
            lock.acquire()
    try:
        yield marker
    finally:
        lock.release()
        marker.unlink(missing_ok=True)


@contextmanager
def when_alone(own_jobs: int = 1) -> Iterator[bool]:
    """Yields whether no job runs but the caller's own. Meanwhile none can start."""
    with _gate():
        running = 0
        for marker in (cache_dir() / "jobs").glob("*.lock"):
            if not MARKER.fullmatch(marker.name):
                continue
            if is_held(marker):
                running += 1
            else:
                marker.unlink(missing_ok=True)
        yield running <= own_jobs


def is_held(lock: Path) -> bool:
    try:
        with FileLock(lock, timeout=0):
            return False
    except Timeout:
        return True


def _gate() -> FileLock:
    return FileLock(cache_dir() / "jobs.lock")
