"""The `ocr` stage: the words of an image, in reading order."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from m4c.pipeline.base.parts import StagePart, is_own, part_class

if TYPE_CHECKING:
    from PIL import Image

    from m4c.pipeline.stages.ocr.settings import OcrSettings
    from m4c.pipeline.stages.pages import Document
    from m4c.pipeline.store.records import Ocr

ENGINES = {
    "rapid": "m4c.pipeline.stages.ocr.rapid:Engine",
    "easy": "m4c.pipeline.stages.ocr.easy:Engine",
}


class OcrEngine(StagePart, ABC):
    @abstractmethod
    def read(self, image: "Image.Image") -> "Ocr":
        """The words of one upright RGB page, in reading order."""


def parts(settings: "OcrSettings") -> dict[str, type[OcrEngine]]:
    return {settings.engine: part_class(settings.engine, ENGINES, OcrEngine)}


def identity(settings: "OcrSettings") -> dict[str, Any]:
    shared = {"engine"} if is_own(settings.engine) else {"engine", "side", "min_confidence"}
    return settings.model_dump(include=shared) | parts(settings)[settings.engine].identity(settings)


def load(settings: "OcrSettings", device: str, threads: int) -> OcrEngine:
    return parts(settings)[settings.engine](settings, device, threads)


def compute(engine: OcrEngine, settings: "OcrSettings", document: "Document", ocr: None) -> "Ocr":
    from m4c.pipeline.stages.ocr.document import read_document

    return read_document(engine, document, settings)
