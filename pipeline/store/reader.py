"""Reads a store."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint, results_folder
from m4c.pipeline.store.codec import PARTS, decode
from m4c.pipeline.store.keys import ResultKey
from m4c.pipeline.store.manifest import MANIFEST, Manifest, read_manifest
from m4c.pipeline.store.records import STAGES, Recipe, Record, Stage
from m4c.pipeline.store.retired import RETIRED, keep_shards_for
from m4c.pipeline.store.shards import Shard, is_intact, open_shard, shard_path


class Store:
    """The records of a set of images, as they were when it was opened. It survives fork and pickling."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._root = self.path.absolute()
        if any((self.path / stage / MANIFEST).exists() for stage in STAGES):  # else its lock is not a store's
            keep_shards_for(self, self._root)
        found = {stage: read_manifest(self.path / stage / MANIFEST) for stage in STAGES}
        self.manifests: dict[Stage, Manifest] = {stage: one for stage, one in found.items() if one and one.recipe}
        if not self.manifests:
            raise UserError(f"There is no feature store at {path}. Make one with `m4c extract`, or run `dvc pull`.")
        for stage, manifest in self.manifests.items():
            if stage != "ocr" and found["ocr"] and manifest.after != found["ocr"].digest:
                raise UserError(
                    f"In {path}, `{stage}` was made from other OCR than `ocr` now holds, so they do not belong "
                    "together. Run `m4c extract` or `dvc repro` again."
                )
        self.stages: tuple[Stage, ...] = tuple(self.manifests)
        self.recipes: dict[Stage, Recipe] = {stage: one.recipe for stage, one in self.manifests.items() if one.recipe}
        self.failures = dict(sorted(item for one in self.manifests.values() for item in one.failures.items()))
        self._images = self.manifests[self.stages[0]].images
        self.names = sorted(name for name in self._images if name not in self.failures)
        self._shards: dict[str, Shard] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._images and name not in self.failures

    def __len__(self) -> int:
        return len(self.names)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shards": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        keep_shards_for(self, self._root)

    def fingerprint(self, stages: Iterable[Stage]) -> str:
        """Changes when these stages' records do, or the set of readable images. Absent stages add nothing."""
        digests = {stage: self.manifests[stage].digest for stage in stages if stage in self.manifests}
        return fingerprint([digests, list(self.failures)])

    def read(self, name: str, stages: Iterable[Stage] | None = None) -> Record:
        """The arrays are read-only. Raises KeyError for an image that is not in the store."""
        if name not in self:
            raise KeyError(name)
        parts = {}
        for stage in self.stages if stages is None else stages:
            if manifest := self.manifests.get(stage):
                key = manifest.images[name]
                parts[stage] = PARTS[stage](**decode(self._shard(stage, manifest.places[key]).get(key)))
        return Record(**parts)

    def content_id(self, name: str) -> str:
        """Equal for equal images, whatever their names or stores: the `image_hash`, or else a hash of the record."""
        return self.image_hash(name) or fingerprint(
            [one.value_digest(name) for stage, one in self.manifests.items() if stage != "words"]
        )

    def image_hash(self, name: str) -> str:
        """The `image_hash` of the file that the record was made from. Empty if it was imported without one."""
        return ResultKey.parse(self._images[name]).image

    def degrees(self, name: str) -> int:
        """How far the image was turned, counter-clockwise, before it was read."""
        return ResultKey.parse(self._images[name]).degrees

    def artefacts(self, stage: Stage) -> dict[str, dict[str, np.ndarray]]:
        """Arrays that belong to the stage and to no image. In `regions`, `fc7` is an R-CNN's `weight` and `bias`."""
        places = self.manifests[stage].artefacts if stage in self.manifests else {}
        found = {name: decode(self._shard(stage, checksum).get(name)) for name, checksum in places.items()}
        return {name: {key: array.copy() for key, array in arrays.items()} for name, arrays in found.items() if arrays}

    def _shard(self, stage: Stage, checksum: str) -> Shard:
        shard = self._shards.get(checksum) or self._open(stage, checksum)
        if shard.keepable:
            self._shards[checksum] = shard
        return shard

    def _open(self, stage: Stage, checksum: str) -> Shard:
        """If `extract` or DVC has rewritten the store since it was opened, the shard may be in two other places."""
        folders = (self._root / stage, self._root / RETIRED, results_folder(stage, self.manifests[stage].fingerprint))
        for folder in folders:
            with suppress(FileNotFoundError):  # a writer has just moved it
                if is_intact(path := shard_path(folder, checksum), checksum):
                    return open_shard(path)
        raise UserError(
            f"The shard {shard_path(folders[0], checksum)} is damaged or missing. Run `m4c extract` on this store "
            f"again to repair it (under DVC: `dvc repro --force --single-item {stage}`). If the store was rewritten "
            "while this command ran, just run the command again."
        )
