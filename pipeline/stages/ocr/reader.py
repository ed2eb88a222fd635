"""Reads the text in one strip of an image."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby

import cv2
import numpy as np

from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip, StripWord

HEIGHT, STEP = 48, 8  # the network takes strips this high, and names one character or none for every STEP pixels
SURE = 0.95
ORNAMENTS = re.compile(r"[•●★☆◆]|(?<![lL])·|·(?![lL])|(?<=[^\W\d]{3})\*(?=[^\W\d]{3})")  # but Catalan writes l·l


class Reader:
    def __init__(self, network: Network, load_flipper: Callable[[], Network]) -> None:
        """The flipper gives the chances that a strip is upright, and upside down. Many images never need it."""
        self._network, self._flipper = network, cache(load_flipper)
        self._alphabet = ["", *network.metadata["character"].removesuffix("\n").split("\n"), " "]

    def __call__(self, pixels: np.ndarray, strip: Strip) -> Reading:
        """Most text is upright, so the other ways are tried only when that reading is in doubt."""
        upright = self.as_it_lies(pixels, strip) if strip.height < 3 * strip.length else Reading(strip, [])
        if upright.confidence > SURE:
            return upright
        if strip.height > 1.5 * strip.length and not isinstance(strip, BentStrip):
            sideways = [self.as_it_lies(pixels, strip.turned(quarters)) for quarters in (1, 3)]
            return max([upright, *sideways], key=lambda reading: reading.evidence)
        if abs(strip.along[1]) > 1.5 * abs(strip.along[0]):  # a steep curve has no likelier way up
            return max([upright, self.as_it_lies(pixels, strip.turned(2))], key=lambda reading: reading.evidence)
        if self._flipper()(cut_out(pixels, strip, (192, HEIGHT)))[1] > 0.9:
            flipped = self.as_it_lies(pixels, strip.turned(2))
            if flipped.confidence > max(upright.confidence, 0.9):  # blur reads as something either way up
                return flipped
        return upright

    def as_it_lies(self, pixels: np.ndarray, strip: Strip) -> Reading:
        # Every new width costs the runtime a set-up, so there are few. The reader was trained with grey after the text.
        width = min(max(HEIGHT, 16 * math.ceil(HEIGHT * strip.length / strip.height / 16)), 6400)
        picture = np.full((HEIGHT, width // 32 * 32 + 32, 3), 127, np.uint8)
        picture[:, :width] = cut_out(pixels, strip, (width, HEIGHT))
        return Reading(strip, decode(self._network(picture), self._alphabet, width // STEP))


def cut_out(pixels: np.ndarray, strip: Strip, size: tuple[int, int]) -> np.ndarray:
    """The strip, straightened to `size`."""
    zoom = min(4, max(1, round(strip.height / size[1])))  # large text is sampled finely and averaged, not skipped over
    width, height = size[0] * zoom, size[1] * zoom
    box = strip.box().clip(0, np.array(pixels.shape[1::-1] * 2) - 1).astype(int)
    corner = np.maximum(box[:2] - 3, 0)
    near = pixels[corner[1] : box[3] + 4, corner[0] : box[2] + 4]  # OpenCV warps no more than 32,767 pixels a side
    if isinstance(strip, BentStrip):
        places = strip.at((np.arange(width) + 0.5) / width, (np.arange(height)[:, None] + 0.5) / height) - corner - 0.5
        picture = cv2.remap(near, places.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    else:
        right, down = strip.along / width, strip.down / height
        first = strip.centre - corner - (strip.along - right + strip.down - down) / 2 - 0.5  # the first pixel's middle
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        picture = cv2.warpAffine(
            near, np.column_stack([right, down, first]), (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def decode(chances: np.ndarray, alphabet: list[str], length: int) -> list[StripWord]:
    """The words in the reader's [steps, alphabet] output, whose first `length` steps cover the strip.

    Entry 0 of the alphabet is "nothing new here", and the last is the space.
    """
    best = chances.argmax(axis=1)
    # A space's chance is often spread over two steps, and wins neither.
    best[(best == 0) & (chances[:, -1] > 0.2)] = len(alphabet) - 1
    steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
    runs = [list(run) for space, run in groupby(steps, lambda step: alphabet[best[step]].isspace()) if not space]
    words: list[StripWord] = []
    for i, run in enumerate(runs):
        # A word reaches half-way to its neighbour, but across a wide gap only as far as a wide letter would.
        start = max((runs[i - 1][-1] + run[0] + 1) / 2, run[0] - 2.5) if i else 0
        end = min((run[-1] + runs[i + 1][0] + 1) / 2, run[-1] + 3.5) if i + 1 < len(runs) else length
        start, end = min(start, length - 1), min(end, length)
        text = "".join(alphabet[index] for index in best[run])
        words += _mended(StripWord(text, float(chances[run, best[run]].mean()), start / length, end / length))
    return words


def _mended(word: StripWord) -> Iterator[StripWord]:
    """Cut at ornaments, and with zeros where the letter O was read among digits."""
    for part in re.finditer(r"[^\0]+", ORNAMENTS.sub(lambda found: "\0" * len(found[0]), word.text)):
        start, end = (word.start + (word.end - word.start) * at / len(word.text) for at in part.span())
        text = part[0]
        if re.fullmatch(r"\W*\d[\d.,:/-]*[oO][\doO.,:/-]*\W*", text) and (
            "o" in text or sum(map(str.isdigit, text)) > 1
        ):
            text = text.replace("o", "0").replace("O", "0")
        yield StripWord(text, word.confidence, start, end)
