"""The cached results of one stage under one fingerprint: shards, each with a JSON file that lists its contents.

Workers add small shards as they go. A store's shards are then packed from those, cut at places that the keys alone
decide, so that a store's bytes depend neither on the number of workers nor on what was run before.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from m4c.pipeline.base.errors import say
from m4c.pipeline.base.files import fingerprint, write_json
from m4c.pipeline.base.progress import progress
from m4c.pipeline.cache.contents import ARTEFACTS
from m4c.pipeline.cache.jobs import when_alone
from m4c.pipeline.stages.recipes import stage_code
from m4c.pipeline.store.artefacts import Artefacts, write_artefacts
from m4c.pipeline.store.manifest import FORMAT, Manifest
from m4c.pipeline.store.records import Recipe, Stage
from m4c.pipeline.store.shards import Contents, is_intact, link_shard, open_shard, shard_path, write_shard


def stage_fingerprint(stage: Stage, recipe: Recipe) -> str:
    """Stands for all that shapes a stage's result, but for the image and its OCR, which are in the result's key."""
    return fingerprint([stage, recipe.identity, stage_code(stage, recipe), FORMAT])


def save(folder: Path, values: Mapping[str, bytes | memoryview]) -> tuple[str, Contents]:
    """Add a shard. Any process may, at any time."""
    checksum, contents = write_shard(folder, values)
    write_json(folder / f"{checksum}.json", contents)
    return checksum, contents


def save_artefacts(folder: Path, artefacts: Artefacts) -> None:
    write_json(folder / ARTEFACTS, write_artefacts(folder, artefacts))


def find_value(folder: Path, key: str) -> memoryview | None:
    """One result. To search the lists as text is far quicker than to build a `Results` from them."""
    quoted = orjson.dumps(key)
    for listing in sorted(folder.glob("*.json")):
        with suppress(OSError, KeyError):  # a run may be packing it into another shard
            if quoted in listing.read_bytes() and is_intact(path := shard_path(folder, listing.stem), listing.stem):
                with suppress(OSError):
                    listing.touch()  # for `cache prune`
                return open_shard(path).get(key)
    return None


def adopt(folder: Path, manifest: Manifest, locate: Callable[[str], Path]) -> None:
    """Make a store's results count as cached. `locate` gives the file that has a checksum."""

    def is_cached(checksum: str) -> bool:
        if not is_intact(cached := shard_path(folder, checksum), checksum):
            if not is_intact(stored := locate(checksum), checksum):
                return False
            link_shard(stored, cached, checksum)
        return True

    for checksum in filter(is_cached, manifest.shards):
        listing = folder / f"{checksum}.json"
        listing.touch() if listing.exists() else write_json(listing, manifest.shards[checksum])
    if manifest.images and all(map(is_cached, manifest.artefacts.values())) and not (folder / ARTEFACTS).exists():
        write_json(folder / ARTEFACTS, manifest.artefacts)


class Results:
    def __init__(self, folder: Path, preferred: Collection[str] = ()) -> None:
        """Where two shards hold one key, as after runs on two kinds of hardware, those in `preferred` win."""
        self.folder = folder
        self._shards: dict[str, Contents] = {}
        self._places: dict[str, str] = {}
        self._intact: set[str] = set()
        self._packed: set[str] = set()  # the keys that `pack` has dealt with
        self._spare: list[str] = []  # other shards that hold some of those
        for listing in sorted(folder.glob("*.json"), key=lambda file: (file.stem not in preferred, file.stem)):
            with suppress(OSError, ValueError):  # an unreadable list is a result not cached
                self.add(listing.stem, orjson.loads(listing.read_bytes()))

    def add(self, checksum: str, contents: Contents) -> None:
        self._shards[checksum] = contents
        for key in contents:
            self._places.setdefault(key, checksum)

    def find(self, key: str) -> tuple[str, str] | None:
        """The checksum of an intact shard that holds `key`, and the hash of its value."""
        while checksum := self._places.get(key):
            if self._check(checksum):
                return checksum, self._shards[checksum][key]
            say(f"The shard {shard_path(self.folder, checksum)} is damaged or missing. Its results are made again.")
            others, self._shards, self._places = self._shards, {}, {}
            for other, contents in others.items():
                if other != checksum:
                    self.add(other, contents)
        return None

    def artefacts(self) -> dict[str, str] | None:
        """The checksum of each one's shard. None if they have not been saved, or are damaged."""
        with suppress(OSError, ValueError):
            places = orjson.loads((self.folder / ARTEFACTS).read_bytes())
            if all(map(self._check, places.values())):
                return places
        return None

    def pack(self, keys: set[str], per_shard: int) -> dict[str, Contents]:
        """Shards that hold exactly `keys`, each of which `find` has found."""
        groups = list(_cut(sorted(keys), per_shard))
        group_of = {key: number for number, group in enumerate(groups) for key in group}
        ready, used_up = {}, defaultdict(list)
        for checksum, contents in self._shards.items():
            if numbers := [group_of[key] for key in contents if key in group_of]:
                ready[fingerprint(contents)] = checksum
                used_up[max(numbers)].append(checksum)
        packed = {}
        for number, group in enumerate(progress(groups, "Packing", leave=False, unit=" shards", delay=2)):
            contents = {key: self._shards[self._places[key]][key] for key in group}
            checksum = ready.get(fingerprint(contents), "")
            if checksum and self._check(checksum):
                (self.folder / f"{checksum}.json").touch()  # for `cache prune`
            else:
                checksum, contents = save(self.folder, self._read((self._places[key], key) for key in group))
            packed[checksum] = contents
            self._packed.update(group)
            # At once, so that the disk never holds everything twice.
            self._spare += [other for other in used_up[number] if other not in packed and not self._retire(other)]
        return packed

    def tidy(self) -> None:
        """After a store has let go of its old shards, drop the second copies that they hold."""
        for checksum in self._spare:
            self._retire(checksum)

    def _retire(self, checksum: str) -> bool:
        """Delete a shard that no store links to, but for its records that were not packed."""
        path = shard_path(self.folder, checksum)
        with when_alone() as alone:
            if not alone or (path.exists() and path.stat().st_nlink > 1):
                return False
            rest = [(checksum, key) for key in self._shards[checksum] if key not in self._packed]
            if rest and is_intact(path, checksum):
                save(self.folder, self._read(rest))
            path.with_suffix(".json").unlink(missing_ok=True)
            path.unlink(missing_ok=True)
        return True

    def _check(self, checksum: str) -> bool:
        if checksum not in self._intact and is_intact(shard_path(self.folder, checksum), checksum):
            self._intact.add(checksum)
        return checksum in self._intact

    def _read(self, places: Iterable[tuple[str, str]]) -> dict[str, memoryview]:
        values, current = {}, ""
        for checksum, key in sorted(places):
            if checksum != current:
                shard, current = open_shard(shard_path(self.folder, checksum)), checksum
            values[key] = shard.get(key)
        return values


def _cut(keys: list[str], average: int) -> Iterator[list[str]]:
    """A new key changes only the group that it falls in."""
    group: list[str] = []
    for key in keys:
        group.append(key)
        if zlib.crc32(key.encode()) % average == 0 or len(group) == 4 * average:
            yield group
            group = []
    if group:
        yield group
