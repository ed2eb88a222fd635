"""RapidOCR's models (PP-OCRv6): a network that marks text, and one that reads each marked strip.

Only the weights come from the `rapidocr` package. The steps around them are here, because its own are slower than
the networks and cut words at every wide gap between letters.
"""

import math
from functools import cached_property
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import remembered_sha256
from m4c.pipeline.stages.ocr.layout import Strip, Word, arrange
from m4c.pipeline.stages.ocr.runtime import Network, load_network
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.store.records import Ocr

FILES = {
    "detector": "PP-OCRv6_det_small.onnx",
    "reader": "PP-OCRv6_rec_small.onnx",
    "flipper": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
}
HEIGHT, STEP = 48, 8  # the reader takes strips this high, and names one character or none for every STEP pixels
MOST_STRIPS = 2000  # a dense page has a few hundred; past this, the smallest are left out

Reading = tuple[Strip, list[Word]]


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


class Engine:
    uses_torch = False

    @classmethod
    def identity(cls, settings: OcrSettings) -> dict[str, Any]:
        return {"version": 2, "weights": {part: remembered_sha256(path) for part, path in weights(settings).items()}}

    def __init__(self, settings: OcrSettings, device: str, threads: int) -> None:
        cv2.setNumThreads(threads)
        self._settings, self._runtime = settings, (device, threads)
        self._files = weights(settings)
        self._detector = load_network(self._files["detector"], device, threads)
        self._reader = load_network(self._files["reader"], device, threads)
        self._alphabet = ["", *self._reader.metadata["character"].removesuffix("\n").split("\n"), " "]

    def read(self, image: Image.Image) -> Ocr:
        pixels = cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR)
        readings = [self._read_any_way_up(pixels, strip) for strip in self._find(pixels)]
        least = self._settings.min_confidence
        return arrange([reading for reading in readings if _confidence(reading) >= least], image.size)

    def _find(self, pixels: np.ndarray) -> list[Strip]:
        size, side = np.array(pixels.shape[1::-1]), self._settings.side  # width, height
        # Enlarging a small photo finds more of its small print, but the time goes with the area.
        enlarged = np.clip(0.75 * side / math.sqrt(size.prod()), 1, 1.5)
        scale = min(side / size.max(), enlarged)
        scaled = np.maximum(1, np.rint(size * scale)).astype(int)
        picture = cv2.resize(pixels, tuple(scaled), interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
        margin = -scaled % 32  # the detector halves each side five times
        (left, top), (right, bottom) = margin // 2, margin - margin // 2
        picture = cv2.copyMakeBorder(picture, top, bottom, left, right, cv2.BORDER_REPLICATE)
        back = size / scaled
        strips = find_strips(self._detector(picture)[0])
        strips = [Strip((s.centre - (left, top)) * back, s.along * back, s.down * back) for s in strips]
        # Text only a pixel or two high is an artefact of the margin.
        return [s for s in strips if (np.minimum(s.box()[2:], size) - np.maximum(s.box()[:2], 0)).min() > 3]

    def _read_any_way_up(self, pixels: np.ndarray, strip: Strip) -> Reading:
        """Most text is upright, so the other ways are tried only when that reading is in doubt."""
        upright = self._read(pixels, strip) if strip.height < 3 * strip.length else (strip, [])
        if _confidence(upright) > 0.95:
            return upright
        if strip.height > 1.5 * strip.length:
            sideways = [self._read(pixels, strip.turned(quarters)) for quarters in (1, 3)]
            return max([upright, *sideways], key=_evidence)
        if self._flipper(cut_out(pixels, strip, 192))[1] > 0.5:
            flipped = self._read(pixels, strip.turned(2))
            if _confidence(flipped) > max(_confidence(upright), 0.9):  # blur reads as something either way up
                return flipped
        return upright

    def _read(self, pixels: np.ndarray, strip: Strip) -> Reading:
        # Every new width costs the runtime a set-up, so there are few. The reader was trained with grey after the text.
        width = min(max(HEIGHT, 16 * math.ceil(HEIGHT * strip.length / strip.height / 16)), 6400)
        picture = np.full((HEIGHT, width // 32 * 32 + 32, 3), 127, np.uint8)
        picture[:, :width] = cut_out(pixels, strip, width)
        return strip, decode(self._reader(picture), self._alphabet, width // STEP)

    @cached_property
    def _flipper(self) -> Network:
        """Gives the chances that a strip is upright, and upside down."""
        return load_network(self._files["flipper"], *self._runtime)


identity = Engine.identity


def find_strips(heat: np.ndarray) -> list[Strip]:
    """The rectangles around the hot patches of the detector's [height, width] map, all running rightwards."""
    mask = cv2.dilate((heat > 0.2).view(np.uint8), np.ones((2, 2), np.uint8))
    strips = []
    for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        centre, (length, height), degrees = rectangle = cv2.minAreaRect(outline)
        if min(length, height) < 3:
            continue
        x, y, w, h = cv2.boundingRect(outline)
        inside = np.zeros((h, w), np.uint8)
        cv2.fillConvexPoly(inside, (cv2.boxPoints(rectangle) - (x, y)).astype(np.int32), 1)
        if cv2.mean(heat[y : y + h, x : x + w], inside)[0] < 0.4:
            continue
        growth = 1.6 * length * height / (length + height)  # the detector marks only the core of the text
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        along, down = np.array([cos, sin]) * (length + growth), np.array([-sin, cos]) * (height + growth)
        strips.append(Strip(np.array(centre), along, down).turned(round(-degrees / 90)))
    largest = sorted(strips, key=lambda strip: -strip.length * strip.height)[:MOST_STRIPS]
    return sorted(largest, key=lambda strip: strip.length / strip.height)  # equal shapes in a row are read faster


def cut_out(pixels: np.ndarray, strip: Strip, width: int) -> np.ndarray:
    """The strip, straightened: [HEIGHT, width, 3]."""
    zoom = min(4, max(1, round(strip.height / HEIGHT)))  # large text is sampled finely and averaged, not skipped over
    size = (width * zoom, HEIGHT * zoom)
    right, down = strip.along / size[0], strip.down / size[1]
    first = strip.centre - (strip.along - right + strip.down - down) / 2 - 0.5  # the middle of the first pixel
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    picture = cv2.warpAffine(
        pixels, np.column_stack([right, down, first]), size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.resize(picture, (width, HEIGHT), interpolation=cv2.INTER_AREA)


def decode(chances: np.ndarray, alphabet: list[str], length: int) -> list[Word]:
    """The words in the reader's [steps, alphabet] output, whose first `length` steps cover the strip.

    Entry 0 of the alphabet is "nothing new here", and the last is the space.
    """
    best = chances.argmax(axis=1)
    # A space's chance is often spread over two steps, and wins neither.
    best[(best == 0) & (chances[:, -1] > 0.3)] = len(alphabet) - 1
    steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    runs = [list(run) for space, run in groupby(steps, lambda step: alphabet[best[step]].isspace()) if not space]
    words = []
    for i, run in enumerate(runs):
        # A word reaches half-way to its neighbour, but across a wide gap only as far as a wide letter would.
        start = max((runs[i - 1][-1] + run[0] + 1) / 2, run[0] - 2.5) if i else 0
        end = min((run[-1] + runs[i + 1][0] + 1) / 2, run[-1] + 3.5) if i + 1 < len(runs) else length
        start, end = min(start, length - 1), min(end, length)
        text = "".join(alphabet[index] for index in best[run])
        words.append(Word(text, float(chances[run, best[run]].mean()), start / length, end / length))
    return words


def _confidence(reading: Reading) -> float:
    """The mean over characters."""
    _, words = reading
    return sum(word.confidence * len(word.text) for word in words) / max(1, sum(len(word.text) for word in words))


def _evidence(reading: Reading) -> float:
    """Each sure character counts for a reading, and each doubtful one against it."""
    _, words = reading
    return sum((word.confidence - 0.7) * len(word.text) for word in words)
