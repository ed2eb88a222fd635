"""Reads the words in an image. Each engine is one module with `identity(settings)` and `Engine`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from PIL import Image

    from m4c.pipeline.stages.ocr.settings import OcrSettings
    from m4c.pipeline.store.records import Ocr

ENGINES = {"rapid": "m4c.pipeline.stages.ocr.rapid", "easy": "m4c.pipeline.stages.ocr.easy"}


class OcrEngine(Protocol):
    def read(self, image: Image.Image) -> Ocr:
        """The words of an upright RGB image, in reading order."""


def identity(settings: OcrSettings) -> dict[str, Any]:
    """All that shapes the results. Loads no model."""
    shared = settings.model_dump(include={"engine", "side", "min_confidence"})
    return shared | import_module(ENGINES[settings.engine]).identity(settings)


def load(settings: OcrSettings, device: str, threads: int) -> OcrEngine:
    return import_module(ENGINES[settings.engine]).Engine(settings, device, threads)


def max_side(settings: OcrSettings) -> int:
    """The longest side worth decoding: text is found at `side`, but read from a sharper copy."""
    return 2 * settings.side
