"""Finds what m4c can prove that it put in the cache. Whatever else lies in that folder is the user's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from m4c.pipeline.base.cache import Kind, entry_lock, is_entry
from m4c.pipeline.base.files import cache_dir

HASH = "[0-9a-f]{32}"
OLD_NOTE = re.compile(rb'([0-9a-f]{64}|\d+ \d+ \d+)\Z|{\n  ".*": \[\n    "(\d+ \d+ \d+ \d+)?",')
ARTEFACTS = "artefacts"  # among a stage's results: the list of what belongs to the stage, and to no image


@dataclass(frozen=True)
class Item:
    """Files or folders that are deleted together."""

    name: str  # as users see it; many items may share one
    paths: list[Path]
    lock: Path | None = None  # held while it is in use

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]


def cache_items() -> Iterator[Item]:
    """Temporary stores come before the results that they link to."""
    yield from _entries()
    yield from _unmarked()
    yield from _results()
    for memo in _matching(cache_dir() / "hashes", _or_temporary(rf"{HASH}\.memo")):
        yield Item("hashes", [memo])


def _entries() -> Iterator[Item]:
    for kind in get_args(Kind):
        for folder in filter(is_entry, _matching(cache_dir() / kind, ".*", folders=True)):
            yield Item(f"{kind}/{folder.name}", [folder], entry_lock(folder))


def _results() -> Iterator[Item]:
    """These are proved by their names: a hash, in a folder that is named by a stage and a hash."""
    for folder in _matching(cache_dir() / "results", f"[a-z]+-{HASH}", folders=True):
        together = defaultdict(list)  # a shard goes with its list
        for file in _matching(folder, _or_temporary(rf"{HASH}\.(lmdb|json)|shard|{ARTEFACTS}")):
            together[file.stem].append(file)
        yield from (Item(f"results/{folder.name}", files) for files in together.values())


def _unmarked() -> Iterator[Item]:
    """m4c 0.1 marked nothing. Its files are known by hashes in their names, or by the locks left beside them."""
    cache = cache_dir()
    for file in _matching(cache / "vectors", _or_temporary(rf"fitted-{HASH}\.bin")):
        yield Item(f"vectors/{file.name}", [file])
    for note in _matching(cache / "hashes", rf"{HASH}(\.json|-\d+)?"):
        if OLD_NOTE.match(note.read_bytes()):
            yield Item("hashes", [note])
    for folder in _matching(cache / "training", HASH, folders=True):
        if entry_lock(folder).exists() and not is_entry(folder):
            files = _matching(folder, _or_temporary(r"checkpoint\.safetensors"))
            files += _matching(
                folder / "model", _or_temporary(r"(config|vocabulary|tokenizer)\.json|model\.safetensors")
            )
            yield Item(f"training/{folder.name}", files, entry_lock(folder))
    for folder in _matching(cache / "downloads", "[0-9a-f]{8}|easyocr|ocrvqa|hub", folders=True):
        if not is_entry(folder):
            yield from _downloads(folder)
    for folder in _matching(cache, r"predict-[a-z0-9_]{8}", folders=True):
        if folder.stat().st_mode & 0o777 == 0o700 and (folder / ".lock").exists():  # as `mkdtemp` and `extract` left it
            stored = _or_temporary(rf"{HASH}\.lmdb|manifest\.json|shard")
            files = [file for stage in ("ocr", "regions", "words") for file in _matching(folder / stage, stored)]
            yield Item(folder.name, [folder / ".lock", *files])


def _downloads(folder: Path) -> Iterator[Item]:
    name = f"downloads/{folder.name}"
    if folder.name == "hub":
        yield from (Item(name, [note]) for note in _matching(folder, HASH))
    for lock in _matching(folder, r"\..+\.lock"):
        target = lock.name[1:].removesuffix(".lock")
        files = [folder / file for file in (target, f".{target}.part", f".{target}.version")]
        yield Item(name, list(filter(Path.is_file, files)), lock)


def _or_temporary(pattern: str) -> str:
    """Also the name that such a file has while it is written, and keeps if its writer is killed."""
    return rf"{pattern}|\.({pattern})\.[0-9a-f]{{8}}\.tmp"


def _matching(folder: Path, pattern: str, *, folders: bool = False) -> list[Path]:
    """The files, or the folders, with such names. Whatever links to somewhere else is left to its owner."""
    if folder != cache_dir() and folder.is_symlink():
        return []
    named = (path for path in sorted(folder.glob("*")) if re.fullmatch(pattern, path.name))
    return [path for path in named if not path.is_symlink() and path.is_dir() == folders]
