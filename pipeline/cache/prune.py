"""Lists and prunes the per-user cache."""

import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from m4c.pipeline.base.cache import MARK
from m4c.pipeline.base.errors import say
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.cache.contents import Item, cache_items
from m4c.pipeline.cache.jobs import is_held, when_alone

SELF_LOCKING = ("scratch", "training")  # whoever uses one of these holds its lock, so other jobs do not matter


class Usage(NamedTuple):
    size: int
    linked: int  # those of its bytes that have other links
    last_used: float


def list_cache() -> dict[str, Any]:
    """`linked_bytes` are shared with stores, so that deleting them here would free nothing."""
    paths = defaultdict[str, list[Path]](list)
    for item in cache_items():
        paths[item.name] += item.paths
    entries: list[dict[str, Any]] = []
    for name in sorted(paths):
        if (usage := _measure(paths[name])).size:
            day = time.strftime("%Y-%m-%d", time.localtime(usage.last_used))
            entries.append({"name": name, "bytes": usage.size, "linked_bytes": usage.linked, "last_used": day})
    return {"path": str(cache_dir()), "bytes": sum(entry["bytes"] for entry in entries), "entries": entries}


def prune_cache(*, days: float, preview: bool) -> dict[str, Any]:
    """Delete what m4c put in the cache, if no store links to it, no job may need it, and it is unused for `days`."""
    cache_dir().mkdir(parents=True, exist_ok=True)
    cutoff, freed = time.time() - days * 86400, Counter[str]()
    with when_alone(own_jobs=0) as alone:
        if not alone:
            say("A job is using the cache, so only idle checkpoints are pruned. Prune again when it has ended.")
        for item in list(cache_items()):
            if alone or item.kind in SELF_LOCKING:
                with suppress(Timeout), FileLock(item.lock, timeout=0) if item.lock else nullcontext():
                    if (size := _freeable(item, cutoff)) is not None:
                        freed[item.name] += size
                        if not preview:
                            _delete(item)
    entries = [{"name": name, "bytes": size} for name, size in sorted(freed.items()) if size]
    return {"preview": preview, "bytes": freed.total(), "entries": entries}


def _freeable(item: Item, cutoff: float) -> int | None:
    """The bytes that deleting it would free, or None if it must stay."""
    usage = _measure(item.paths)
    if item.kind == "scratch":  # its lock is free, so its command was killed
        return usage.size - usage.linked
    temporary_store = item.kind.startswith("predict-")  # its links are to the cache's own shards
    downloading = any(is_held(lock) for path in item.paths if path.is_dir() for lock in path.rglob("*.lock"))
    if usage.last_used > cutoff or downloading or (usage.linked and not temporary_store):
        return None
    return usage.size - usage.linked


def _delete(item: Item) -> None:
    for path in item.paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    if item.kind == "scratch" and item.lock:
        item.lock.unlink(missing_ok=True)
    for path in item.paths:
        with suppress(OSError):  # only empty folders go, and not `results` and its like
            for folder in path.relative_to(cache_dir()).parents[:-1]:
                if len(folder.parts) > 1 or item.kind.startswith("predict-"):
                    (cache_dir() / folder).rmdir()


def _measure(paths: Iterable[Path]) -> Usage:
    size, linked, used = 0, 0, 0.0
    for file in (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])):
        with suppress(FileNotFoundError):
            if not file.is_dir():
                stat = file.lstat()
                if file.name != MARK:
                    size += stat.st_size
                    linked += stat.st_size * (stat.st_nlink > 1)
                # Lists, marks and locks are read by runs and prunes that make no use of what they stand for.
                glanced_at = file.suffix in (".json", ".lock") or file.name == MARK
                glanced_at |= file.parent.name == "hashes" and file.suffix != ".memo"
                used = max(used, stat.st_mtime, 0 if glanced_at else stat.st_atime)
    return Usage(size, linked, used)
