"""The `ocr` section of the settings."""

from typing import Any, Self

from pydantic import Field, field_validator

from m4c.pipeline.base.parts import check_name, with_options
from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages import ocr


class OcrSettings(Section):
    engine: str = "rapid"
    """rapid (RapidOCR's models), easy (EasyOCR), none, or your own as module:Class. Imported OCR files take its
    place."""
    languages: list[str] = Field(default=["en"], min_length=1)
    """EasyOCR's language codes: ["en"], or several that share a script, such as ["en", "fr", "de", "es"]. RapidOCR's
    one model reads all of its languages."""
    file: str = ""
    """A folder with the engine's weights; empty for RapidOCR's own, or for EasyOCR's download."""
    side: int = Field(default=1024, ge=64, le=4096)
    """Text is first looked for at no more than this many pixels along the longer side. RapidOCR then looks closer by
    itself; with EasyOCR, raise it for small print."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """Text read with less confidence is dropped."""
    options: dict[str, Any] = Field(default={})
    """The settings of your own engine."""

    def completed(self) -> Self:
        return with_options(self, self.engine, ocr.parts)

    @field_validator("engine")
    @classmethod
    def _known(cls, name: str) -> str:
        return check_name(name, [*ocr.ENGINES, "none"])
