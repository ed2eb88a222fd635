"""All that extraction knows of each stage, beside its recipe. Every stage but `ocr` builds on `ocr`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from m4c.pipeline.store.records import Stage


class Demands(NamedTuple):
    reads_image: bool
    per_shard: int  # records in a shard on average, which keeps most shards under 30 MB
    typical_bytes: Callable[[Any], int]  # of one image's record, from the stage's settings


DEMANDS: dict[Stage, Demands] = {
    "ocr": Demands(True, 4096, lambda settings: 500),
    "regions": Demands(True, 64, lambda settings: 4096 * (settings.max_objects + settings.grid**2 + 10)),
    "words": Demands(False, 1024, lambda settings: 15_000),
    "tiles": Demands(True, 32, lambda settings: 130_000 * settings.count),
}
