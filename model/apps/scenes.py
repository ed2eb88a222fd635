"""A scene is an image as the pages draw it: its pages, words and objects. `readScene` in picture.js reads it.

Words and objects are lists that end with their page and their box, in `UNIT`s of that page's width and height.
"""

import io
import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any, Protocol

from PIL import Image

from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.records import Ocr, Placed, Record, Regions

UNIT = 10_000
UNKNOWN_SIZE = (800, 600)
LONGEST_TEXT = 300
MOST_OBJECTS = 10  # on a page
LEAST_SCORE = 0.25  # a store keeps a fixed number of objects, and most of them are guesses
LEGIBLE = 18  # the height of a word's box, in pixels
MOST_PIXELS, LONGEST_SIDE = 12_000_000, 30_000  # of a picture; browsers draw no longer one

Scene = dict[str, Any]
Mark = list[int]  # a page and a box


class Boxed(Protocol):
    """A word of an answer."""

    @property
    def box(self) -> tuple[float, float, float, float] | None: ...  # in pixels
    @property
    def page(self) -> int | None: ...


def scene_of(name: str, record: Record) -> Scene:
    ocr, regions = record.ocr, record.regions
    placed = ocr if ocr and (ocr.size or not regions) else regions or Placed(size=None)
    pages = [{"size": placed.size_of(page + 1) or UNKNOWN_SIZE} for page in range(placed.page_count)]
    words, objects = [], []
    if ocr:
        rows = enumerate(zip(ocr.tokens, ocr.lines.tolist(), strict=True))
        words = [[clip(text), line, *word_mark(ocr, row)] for row, (text, line) in rows]
    if regions:
        for page in range(1, regions.page_count + 1):
            shown = [row for row in likely_objects(regions) if regions.page_of(row) == page][:MOST_OBJECTS]
            objects += [[clip(regions.labels[row]), page, *_edges(regions.boxes[row].tolist())] for row in shown]
    return {"name": name, "pages": pages, "words": words, "objects": objects}


def clip(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"


def likely_objects(regions: Regions) -> list[int]:
    """Their rows."""
    return (regions.scores >= LEAST_SCORE).nonzero()[0].tolist()


def word_mark(ocr: Ocr, row: int) -> Mark:
    """Only the page, for a word that has no box."""
    return [ocr.page_of(row), *([] if ocr.boxes is None else _edges(ocr.boxes[row].tolist()))]


def answer_marks(words: Iterable[Boxed], ocr: Ocr | None) -> list[Mark]:
    marks = []
    for word in words:
        page = word.page or 1
        if word.box and ocr and 1 <= page <= ocr.page_count and (size := ocr.size_of(page)):
            marks.append([page, *_edges([edge / side for edge, side in zip(word.box, size * 2, strict=True)])])
    return marks


def word_height(scene: Scene, page: int) -> float | None:
    """The usual one on this page, as a share of the page's height."""
    heights = [box[3] - box[1] for _, _, own, *box in scene["words"] if box and own == page]
    return max(1, median(heights)) / UNIT if heights else None


def page_picture(document: Document, page: int, side: int, letters: float | None = None) -> Image.Image:
    """About `side` pixels long, or larger if the page is long and narrow or if its `letters` (a `word_height`) ask."""
    size = document.open(page)[1]
    scale = max(side / max(size), side / 2 / min(size), LEGIBLE / (letters * size[1]) if letters else 0)
    scale = min(scale, math.sqrt(MOST_PIXELS / math.prod(size)), LONGEST_SIDE / max(size))
    image, _ = document.open(page, math.ceil(scale * max(size)))
    scale *= max(size[0] / image.width, size[1] / image.height)  # a large JPEG is decoded smaller
    if scale >= 1:
        return image
    return image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)), reducing_gap=2)


def shaped_like(size: Sequence[int], picture: Image.Image) -> tuple[int, int]:
    """The size at which to draw a page. A fax's pixels are oblong, so its picture has another shape than its size."""
    return size[0], max(1, round(size[0] * picture.height / picture.width))


def as_jpeg(picture: Image.Image, quality: int) -> bytes:
    """Pixels only: where and when a photo was taken stays out of the page."""
    picture.save(buffer := io.BytesIO(), "JPEG", quality=quality, optimize=True, comment=b"")
    return buffer.getvalue()


def _edges(fractions: Sequence[float]) -> list[int]:
    return [round(edge * UNIT) for edge in fractions]
