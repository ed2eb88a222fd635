"""SmolVLM's tokens for a few square tiles of each page. Only the ready model reads them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from m4c.pipeline.stages.pages import Document
    from m4c.pipeline.stages.tiles.encoder import TileEncoder
    from m4c.pipeline.stages.tiles.settings import TileSettings
    from m4c.pipeline.store.records import Ocr, Tiles


def parts(settings: TileSettings) -> dict[str, Any]:
    from m4c.pipeline.stages.tiles.encoder import TileEncoder

    return {"smolvlm": TileEncoder}


def identity(settings: TileSettings) -> dict[str, Any]:
    """All that shapes the results. It downloads the model if need be, but does not load it."""
    from m4c.pipeline.stages.tiles.smolvlm import SmolVlm

    return SmolVlm.find(settings.model).digests() | {"count": settings.count}


def load(settings: TileSettings, device: str, threads: int) -> TileEncoder:
    from m4c.pipeline.stages.tiles.encoder import TileEncoder

    return TileEncoder(settings, device, threads)


def compute(engine: TileEncoder, settings: TileSettings, document: Document, ocr: Ocr | None) -> Tiles:
    return engine.encode(document, ocr)
