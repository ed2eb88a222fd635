"""Reads a store."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.store.codec import PARTS, decode
from m4c.pipeline.store.keys import ResultKey
from m4c.pipeline.store.manifest import FC7, MANIFEST, Manifest, read_manifest
from m4c.pipeline.store.records import STAGES, Recipe, Record, Stage
from m4c.pipeline.store.shards import Shard, is_intact, open_shard, shard_path


class Store:
    """The records of a set of images. It opens shards when they are first read, and survives fork and pickling."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._root = self.path.absolute()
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
                parts[stage] = PARTS[stage](**self._fields(stage, manifest.images[name]))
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

    def fc7(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The weight and bias of the detector's layer after the stored appearance, if it has one."""
        if "regions" not in self.manifests or FC7 not in self.manifests["regions"].places:
            return None
        fields = self._fields("regions", FC7)
        return (fields["weight"].copy(), fields["bias"].copy()) if fields else None

    def _fields(self, stage: Stage, key: str) -> dict[str, Any]:
        checksum = self.manifests[stage].places[key]
        shard = self._shards.get(checksum)
        if shard is None:
            path = shard_path(self._root / stage, checksum)
            if not is_intact(path, checksum):
                raise UserError(
                    f"The shard {path} is damaged or missing. Run `m4c extract` on this store again to repair it "
                    f"(under DVC: `dvc repro --force --single-item {stage}`)."
                )
            shard = open_shard(path)
            if shard.keepable:
                self._shards[checksum] = shard
        return decode(shard.get(key))
