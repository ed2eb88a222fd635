"""Cuts a document's tiles and encodes them: in 8 bits on a CPU, and through transformers on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from m4c.pipeline.base.device import choose_device, choose_dtype, usable_gpus
from m4c.pipeline.base.identity import code_digest
from m4c.pipeline.base.parts import StagePart
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.tiles.int8 import Int8Module
from m4c.pipeline.stages.tiles.layout import Tile, choose_tiles
from m4c.pipeline.stages.tiles.settings import TileSettings
from m4c.pipeline.stages.tiles.smolvlm import SmolVlm
from m4c.pipeline.store.records import Ocr, Tiles

MOST_DETAILED_PAGES = 4  # a longer document gets only each page's overview

Encode = Callable[[np.ndarray], np.ndarray]  # from [1, side, side, 3] uint8 to [1, 64, width]


class TileEncoder(StagePart):
    uses_torch = True  # on a GPU, and for the conversion

    def __init__(self, settings: TileSettings, device: str, threads: int) -> None:
        vlm = SmolVlm.find(settings.model)
        self.count, self.side = settings.count, vlm.config["vision_config"]["image_size"]
        on_gpu = usable_gpus(device) and choose_device(device).type == "cuda"
        self._encode = with_torch(vlm, device) if on_gpu else in_8_bits(vlm, threads)

    def encode(self, document: Document, ocr: Ocr | None) -> Tiles:
        count = self.count if document.page_count <= MOST_DETAILED_PAGES else 1
        tokens, tiles, pages, sizes = [], [], [], []
        for page in range(1, document.page_count + 1):
            image, size = document.open(page)
            sizes.append(size)
            for tile in choose_tiles(image.size, count, *words_on(page, ocr)):
                tokens.append(self._encode(cut(image, tile, self.side)[None])[0].astype(np.float16))
                tiles.append(tile)
                pages.append(page)
        return Tiles(
            tokens=np.stack(tokens),
            boxes=np.array([tile.box for tile in tiles], np.float32),
            cells=np.array([tile.cell for tile in tiles], np.int32),
            size=sizes[0],
            pages=np.array(pages, np.int32) if len(sizes) > 1 else None,
            page_sizes=np.array(sizes, np.int32) if len(sizes) > 1 else None,
        )


def words_on(page: int, ocr: Ocr | None) -> tuple[np.ndarray, np.ndarray]:
    """Their boxes, and how many letters each has."""
    if ocr is None or ocr.boxes is None:
        return np.zeros((0, 4)), np.zeros(0)
    rows = np.arange(len(ocr.tokens)) if ocr.pages is None else np.flatnonzero(ocr.pages == page)
    return ocr.boxes[rows], np.array([len(ocr.tokens[row]) for row in rows])


def cut(image: Image.Image, tile: Tile, side: int) -> np.ndarray:
    """Stretched to a square, as in the model's training."""
    x1, y1, x2, y2 = (edge * length for edge, length in zip(tile.box, image.size * 2, strict=True))
    return np.array(image.resize((side, side), Image.Resampling.LANCZOS, (x1, y1, x2, y2)))


def in_8_bits(vlm: SmolVlm, threads: int) -> Encode:
    def build() -> Any:
        import torch

        from m4c.pipeline.stages.tiles.vision import Vision

        side = vlm.config["vision_config"]["image_size"]
        return Vision(vlm.load()), [(torch.zeros(1, side, side, 3, dtype=torch.uint8), [1, side, side, 3])]

    module = Int8Module(
        "vision encoder", [vlm.digests(), code_digest("m4c.pipeline.stages.tiles.vision")], build, threads
    )
    return lambda pixels: module(pixels)[0]


def with_torch(vlm: SmolVlm, device: str) -> Encode:
    import torch

    from m4c.pipeline.stages.tiles.vision import Vision

    place = choose_device(device)
    vision = Vision(vlm.load()).to(place, choose_dtype("auto", place))
    return lambda pixels: vision(torch.from_numpy(pixels).to(place)).float().cpu().numpy()
