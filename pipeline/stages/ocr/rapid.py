"""RapidOCR's models (PP-OCRv6): a network that marks text, and one that reads each marked strip.

Only the weights come from the `rapidocr` package. The steps around them are our own, because its are slower than
the networks, read only straight text at one scale, and cut words at every wide gap between letters.
"""

import threading
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import remembered_sha256
from m4c.pipeline.stages.ocr import OcrEngine
from m4c.pipeline.stages.ocr.layout import arrange
from m4c.pipeline.stages.ocr.runtime import load_network
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.quiet import environment
from m4c.pipeline.store.records import Ocr

FILES = {
    "detector": "PP-OCRv6_det_small.onnx",
    "reader": "PP-OCRv6_rec_small.onnx",
    "flipper": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
}


def weights(settings: OcrSettings) -> dict[str, Path]:
    package = find_spec("rapidocr")
    assert package and package.origin
    folder = Path(settings.file) if settings.file else Path(package.origin).parent / "models"
    if missing := [name for name in FILES.values() if not (folder / name).is_file()]:
        raise UserError(
            f"{folder} lacks {', '.join(missing)}. Install rapidocr 3.10, which holds them, and leave ocr.file empty; "
            "or set ocr.file to a folder with these files."
        )
    return {part: folder / name for part, name in FILES.items()}


class Engine(OcrEngine):
    uses_torch = False

    @classmethod
    def identity(cls, settings: OcrSettings) -> dict[str, Any]:
        return {"version": 2, "weights": {part: remembered_sha256(path) for part, path in weights(settings).items()}}

    def __init__(self, settings: OcrSettings, device: str, threads: int) -> None:
        super().__init__(settings, device, threads)
        with environment("LD_LIBRARY_PATH"):  # which OpenCV changes. It is also slow to import, so not at the top.
            from m4c.pipeline.stages.ocr.reader import Reader
            from m4c.pipeline.stages.ocr.search import Search

        load = {part: partial(load_network, path, device, threads) for part, path in weights(settings).items()}
        self._detector = load["detector"]()
        self._search = partial(Search, self._detector, Reader(load["reader"](), load["flipper"]), settings)
        self._turn = threading.Lock()

    def read(self, image: Image.Image) -> Ocr:
        pixels = np.frombuffer(image.tobytes("raw", "BGR"), np.uint8).reshape(image.height, image.width, 3)
        with self._turn:
            readings, unread = self._search(pixels).run()
        return replace(arrange(readings, image.size, pixels), unread=unread)
