"""Lists and prunes the per-user cache, and knows which jobs are using it."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from m4c.pipeline.base.errors import say
from m4c.pipeline.base.files import cache_dir

KINDS = ("results", "training", "vectors", "downloads", "hashes")
ENDINGS = (".json", ".lmdb", ".tmp")  # of the files among the results


@contextmanager
def running_job() -> Iterator[Path]:
    """Meanwhile no other process deletes a result. Yields the lock that says so, which dies with this process."""
    marker = cache_dir() / "jobs" / f"{uuid.uuid4().hex}.lock"
    marker.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(marker)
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
            if _held(marker):
                running += 1
            else:
                marker.unlink(missing_ok=True)
        yield running <= own_jobs


def _gate() -> FileLock:
    return FileLock(cache_dir() / "jobs.lock")


def _held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def list_cache() -> dict[str, Any]:
    """`linked_bytes` are shared with stores, so that deleting them here would free nothing."""
    entries: list[dict[str, Any]] = []
    for kind in KINDS:
        for entry in [cache_dir() / kind] if kind == "hashes" else _entries(kind):
            size, linked, used = _measure(entry)
            if size:
                name, day = str(entry.relative_to(cache_dir())), time.strftime("%Y-%m-%d", time.localtime(used))
                entries.append({"name": name, "bytes": size, "linked_bytes": linked, "last_used": day})
    return {"path": str(cache_dir()), "bytes": sum(entry["bytes"] for entry in entries), "entries": entries}


def prune_cache(*, days: float, preview: bool) -> dict[str, Any]:
    """Delete what no store links to, no job may need, and nothing has used for `days`."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    cutoff = time.time() - days * 86400
    freed: dict[str, int] = {}

    def remove(name: str, *paths: Path) -> None:
        sizes, links, times = zip(*map(_measure, paths), strict=True)
        if max(times) <= cutoff and not any(links):
            freed[name] = freed.get(name, 0) + sum(sizes)
            for path in () if preview else paths:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    for entry in _entries("training"):
        with suppress(Timeout), FileLock(entry.with_name(f"{entry.name}.lock"), timeout=0):
            remove(f"training/{entry.name}", entry)
    with when_alone(own_jobs=0) as alone:
        if not alone or any(_held(lock) for kind in KINDS for lock in (cache_dir() / kind).rglob("*.lock")):
            say("A job is using the cache, so only idle checkpoints are pruned. Prune again when it has ended.")
        else:
            for folder in _entries("results"):
                for stem in {file.with_suffix("") for file in folder.iterdir()}:  # a shard goes with its list
                    remove(f"results/{folder.name}", *(stem.with_name(stem.name + end) for end in ENDINGS))
            for entry in _entries("vectors") + _entries("downloads"):
                remove(f"{entry.parent.name}/{entry.name}", entry)
            for entry in _entries("hashes"):
                remove("hashes", entry)
    entries = [{"name": name, "bytes": size} for name, size in sorted(freed.items())]
    return {"preview": preview, "bytes": sum(freed.values()), "entries": entries}


def _entries(kind: str) -> list[Path]:
    """A folder that links to somewhere else is left to its owner."""
    folder = cache_dir() / kind
    return [] if folder.is_symlink() else sorted(path for path in folder.glob("*") if path.suffix != ".lock")


def _measure(path: Path) -> tuple[int, int, float]:
    """Its bytes, those of them that have other links, and when it was last used."""
    size, linked, used = 0, 0, 0.0
    for file in path.rglob("*") if path.is_dir() else [path]:
        with suppress(FileNotFoundError):
            if not file.is_dir():
                stat = file.lstat()
                size += stat.st_size
                linked += stat.st_size * (stat.st_nlink > 1)
                # Every run reads the lists of results, so only their time of change tells of use.
                used = max(used, stat.st_mtime, 0 if file.suffix == ".json" else stat.st_atime)
    return size, linked, used
