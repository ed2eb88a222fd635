"""Objects, and the appearance of objects and words, from one pass of a detector. Importing this loads no torch."""

import pkgutil
from typing import TYPE_CHECKING, Any, Protocol

from m4c.pipeline.stages.regions.settings import RegionSettings

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from m4c.pipeline.store.records import Regions

# Each detector's class, and a version to raise whenever its results change.
DETECTORS = {
    "detr": ("detr:Detr", 1),
    "frcnn": ("frcnn:FasterRcnn", 1),
    "detectron2": ("detectron:Detectron2", 1),
}


class Detector(Protocol):
    def detect(self, image: "Image.Image", word_boxes: "np.ndarray") -> "Regions":
        """The objects of an RGB image, and the appearance of `word_boxes` ([words, 4], fractions of the image)."""

    def fc7(self) -> "tuple[np.ndarray, np.ndarray] | None":
        """The weight ([out, in]) and bias of the layer that follows the stored features, if there is one."""


def identity(settings: RegionSettings) -> dict[str, Any]:
    """All that shapes the results. Downloads the weights if they are not here yet."""
    from m4c.pipeline.stages.regions.sources import digests

    if settings.detector == "none":
        return {"detector": "none"}
    ignored = {"weights", "file", "config", "precision"}
    if settings.detector == "detr":
        ignored |= {"proposals_before_nms", "proposals_after_nms", "proposals"}
    return settings.model_dump(exclude=ignored) | digests(settings) | {"version": DETECTORS[settings.detector][1]}


def max_side(settings: RegionSettings) -> int:
    """The longest side that the detector can use."""
    from m4c.pipeline.stages.regions.sources import own_long_side

    return 0 if settings.detector == "none" else settings.long_side or own_long_side(settings)


def load(settings: RegionSettings, device: str, threads: int) -> Detector:
    import torch

    from m4c.pipeline.base.device import choose_device, choose_dtype

    torch.set_num_threads(threads)
    where = choose_device(device)
    detector = pkgutil.resolve_name(f"{__name__}.{DETECTORS[settings.detector][0]}")
    return detector(settings, where, choose_dtype(settings.precision, where))
