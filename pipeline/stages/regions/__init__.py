"""The `regions` stage: objects, and the appearance of objects and words, from one pass of a detector a page."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from m4c.pipeline.base.parts import StagePart, is_own, part_class

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from m4c.pipeline.stages.pages import Document
    from m4c.pipeline.stages.regions.settings import RegionSettings
    from m4c.pipeline.store.records import Ocr, Regions

DETECTORS = {
    "detr": "m4c.pipeline.stages.regions.built_in:Detr",
    "frcnn": "m4c.pipeline.stages.regions.built_in:FasterRcnn",
    "detectron2": "m4c.pipeline.stages.regions.built_in:Detectron2",
}
OPTIONAL_SETTINGS = {
    "weights", "file", "config", "short_side", "long_side", "proposals_before_nms", "proposals_after_nms", "proposals",
    "grid", "precision",
}  # fmt: skip


class Detector(StagePart, ABC):
    reads: frozenset[str] = frozenset()  # which of the `OPTIONAL_SETTINGS` it uses

    @abstractmethod
    def detect(self, image: "Image.Image", word_boxes: "np.ndarray") -> "Regions":
        """The objects of one RGB page, and the appearance of `word_boxes` ([words, 4], fractions of the page)."""

    def artefacts(self) -> "dict[str, dict[str, np.ndarray]]":
        """Arrays that the store keeps for the whole stage, such as an R-CNN's `fc7`: its `weight` and `bias`."""
        return {}

    @classmethod
    def max_side(cls, settings: "RegionSettings") -> int:
        """The longest side that it can use. A larger photo may be decoded smaller, but never below 2,000 pixels."""
        return settings.long_side


def parts(settings: "RegionSettings") -> dict[str, type[Detector]]:
    if settings.detector == "none":
        return {}
    return {settings.detector: part_class(settings.detector, DETECTORS, Detector)}


def identity(settings: "RegionSettings") -> dict[str, Any]:
    """Downloads the weights if they are not here yet."""
    if settings.detector == "none":
        return {"detector": "none"}
    detector = parts(settings)[settings.detector]
    shared = {"detector", "max_objects"} | (detector.reads if is_own(settings.detector) else set())
    return settings.model_dump(include=shared) | detector.identity(settings)


def max_side(settings: "RegionSettings") -> int:
    return max((detector.max_side(settings) for detector in parts(settings).values()), default=0)


def load(settings: "RegionSettings", device: str, threads: int) -> Detector:
    return parts(settings)[settings.detector](settings, device, threads)


def compute(detector: Detector, settings: "RegionSettings", document: "Document", ocr: "Ocr | None") -> "Regions":
    from m4c.pipeline.stages.regions.document import detect_document

    return detect_document(detector, settings, document, ocr)
