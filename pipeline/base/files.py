"""The per-user cache's place, content hashes, and writes that are never seen half done."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson


def cache_dir() -> Path:
    """`M4C_CACHE`, else `m4c` in the user's cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "m4c"
    return Path(os.environ.get("M4C_CACHE") or default).expanduser().absolute()


def results_folder(stage: str, stage_fingerprint: str) -> Path:
    """Where the cache keeps the results that a stage gives under one recipe and one version of its code."""
    return cache_dir() / "results" / f"{stage}-{stage_fingerprint}"


def fingerprint(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """`file_sha256` for large files such as weights: read again only when the file has been touched."""
    with remembering(os.path.realpath(path)) as memo:
        return memo.sha256("", path)


class HashMemo:
    """Files' hashes, each with the inode, size and times that its file then had. Use it through `remembering`."""

    def __init__(self, known: dict[str, str]) -> None:
        self.known, self.changed = known, False

    def sha256(self, name: str, path: Path, *, reread: bool = False) -> str:
        stat = path.stat()
        if reread or not (digest := self.recall(name, stat)):
            self.note(name, stat, digest := file_sha256(path))
        return digest

    def recall(self, name: str, stat: os.stat_result) -> str:
        """Empty if the file is new, or has been touched."""
        state, _, digest = self.known.get(name, "").rpartition(" ")
        return digest if state == _state(stat) else ""

    def note(self, name: str, stat: os.stat_result, digest: str) -> None:
        # On a clock of whole seconds, a file that is this new could change again and keep its times.
        if stat.st_ctime_ns % 10**9 or stat.st_ctime < time.time() - 2:
            self.known[name], self.changed = f"{_state(stat)} {digest}", True


def _state(stat: os.stat_result) -> str:
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


@contextmanager
def remembering(subject: str) -> Iterator[HashMemo]:
    """The cache's memo on `subject`, such as a folder. It only saves time, so the cache may be absent or read-only."""
    note = cache_dir() / "hashes" / f"{fingerprint(os.fsencode(subject).hex())}.memo"
    memo = HashMemo({})
    with suppress(OSError, ValueError):
        memo.known = orjson.loads(note.read_bytes())
    try:
        yield memo
    finally:
        if memo.changed:
            with suppress(OSError), writing(note, sync=False) as temporary:
                temporary.write_bytes(orjson.dumps(memo.known))


@contextmanager
def writing(path: Path, *, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary name beside `path`, and rename it to `path` once it is whole and, with `sync`, on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        if sync:
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with writing(path) as temporary:
        temporary.write_bytes(orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
