"""Reads words that another OCR engine found: our own format, or Rosetta's."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, image_name, read_table
from m4c.pipeline.stages.limits import MAX_DOCUMENT_WORDS, MAX_PAGES, MAX_WORDS
from m4c.pipeline.store.records import Ocr

MAX_WORD_LENGTH = 1000
WORD_LIMITS = f"the limit is {MAX_WORDS:,} a page and {MAX_DOCUMENT_WORDS:,} a document. Split it."


@dataclass(frozen=True, kw_only=True, slots=True)
class ImportedRow:
    tokens: list[str]
    boxes: np.ndarray | None  # [words, 4] float64: pixels, or fractions if `relative`
    relative: bool
    confidences: list[float] | None
    lines: list[float] | None
    size: tuple[int, int] | None
    place: str  # the file and line, for messages
    pages: list[int] | None = None  # of each word; None for an image of one page
    page_sizes: list[tuple[int, int]] | None = None

    @property
    def digest(self) -> str:
        """Changes with the content, and not with how or where it was written."""
        boxes = None if self.boxes is None else self.boxes.tolist()
        paging = [self.pages, self.page_sizes] if self.pages is not None else []
        return fingerprint([self.tokens, boxes, self.relative, self.confidences, self.lines, self.size, *paging])

    def to_ocr(self, size: tuple[int, int] | None) -> Ocr:
        """`size` is the upright image's, where there is an image."""
        count = len(self.tokens)
        pages = None if self.pages is None else np.array(self.pages, np.int32)
        page_sizes = self._page_sizes(size)
        boxes = None if self.boxes is None else self._fractions(self.boxes, size)
        lines = _lines(boxes, count, pages) if self.lines is None else self.lines
        return Ocr(
            tokens=self.tokens,
            boxes=boxes,
            confidences=np.array(self.confidences or [0] * count, np.float32),
            lines=np.array(lines, np.int32),
            size=size or self.size,
            pages=pages,
            page_sizes=page_sizes,
        )

    def _page_sizes(self, size: tuple[int, int] | None) -> np.ndarray | None:
        """Unless the row says otherwise, all pages are like the first."""
        if self.pages is None:
            return None
        if not (first := self.size or size):
            raise UserError(f"{self.place}: the words have pages, so add page_sizes, or give the images.")
        sizes = np.array(self.page_sizes or [first] * max(self.pages))
        return np.rint(sizes * np.divide(size or first, first)).astype(np.int32)

    def _fractions(self, boxes: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
        if len(boxes) and not self.relative:
            frame = self.size or size  # the engine may have read a smaller copy
            if frame is None:
                raise UserError(f"{self.place}: boxes are in pixels, so add width and height, or give the images.")
            if size and abs(frame[0] * size[1] / (frame[1] * size[0]) - 1) > 0.05:
                raise UserError(
                    f"{self.place}: the boxes are for {frame[0]}x{frame[1]} pixels, but the upright image has "
                    f"{size[0]}x{size[1]}. Give them as they lie once the image is turned upright."
                )
            boxes = boxes / np.tile(
                [self.page_sizes[page - 1] for page in self.pages] if self.page_sizes and self.pages else frame, 2
            )
            if (boxes[:, :2] > 1.1).any():
                raise UserError(
                    f"{self.place}: a box lies outside the upright image of {frame[0]}x{frame[1]} pixels. "
                    "If the boxes are for another size, add its width and height."
                )
        return boxes.clip(0, 1).astype(np.float32)


def read_ocr(paths: Sequence[Path]) -> dict[str, ImportedRow]:
    """Each image's words. An image may be listed again only with the same words."""
    rows: dict[str, ImportedRow] = {}
    for path in paths:
        empty = True
        for place, row in read_table(Path(path), ["image"], ["tokens"]):
            try:
                name, imported = _row(by_column(row), f"{path}, {place}")
                if rows.setdefault(name, imported) is not imported and rows[name].digest != imported.digest:
                    raise BadRow(f"{name} has other words in {rows[name].place}. Keep one row for each image.")
            except BadRow as error:
                raise UserError(f"{path}, {place}: {error}") from None
            empty = False
        if empty:
            raise UserError(f"{path} holds no rows. Each needs an image and its tokens.")
    return rows


def _row(cells: Row, place: str) -> tuple[str, ImportedRow]:
    rosetta = "ocr_info" in cells and "image_id" in cells
    if rosetta:
        cells = _rosetta(cells)
    if "image" not in cells or "tokens" not in cells:
        raise BadRow(f"a row needs image and tokens ([] for no words), but this has {', '.join(cells)}.")
    tokens = _list(cells["tokens"], "tokens")
    if len(tokens) > (MAX_DOCUMENT_WORDS if "pages" in cells else MAX_WORDS):
        raise BadRow(f"there are {len(tokens):,} tokens, and {WORD_LIMITS}")
    tokens = ["" if token is None else as_text(token, "token") for token in tokens]
    if (longest := max(map(len, tokens), default=0)) > MAX_WORD_LENGTH:
        raise BadRow(f"a token has {longest:,} characters, and the limit is {MAX_WORD_LENGTH:,}. Give one word each.")
    kept = [index for index, token in enumerate(tokens) if token]

    def each_word(column: str) -> list[Any] | None:
        if column not in cells:
            return None
        values = _list(cells[column], column)
        if len(values) != len(tokens):
            raise BadRow(f"there are {len(tokens)} tokens but {len(values)} {column}. Give one for each token.")
        return [values[index] for index in kept]

    boxes, confidences, lines = each_word("boxes"), each_word("confidences"), each_word("lines")
    pages, page_sizes = _paging(each_word("pages"), cells)
    return image_name(cells["image"]), ImportedRow(
        tokens=[tokens[index] for index in kept],
        boxes=None if boxes is None else _boxes(boxes, rosetta),
        relative=rosetta,
        confidences=confidences and [_number(value, "confidences") for value in confidences],
        lines=lines and [_number(value, "lines") for value in lines],
        size=page_sizes[0] if page_sizes else _size(cells),
        place=place,
        pages=pages,
        page_sizes=page_sizes if pages is not None else None,
    )


def _paging(given: list[Any] | None, cells: Row) -> tuple[list[int] | None, list[tuple[int, int]] | None]:
    """Each word's page, or None if there is only one; and the pages' sizes."""
    sizes = None
    if "page_sizes" in cells:
        pairs = _list(cells["page_sizes"], "page_sizes", "page")
        if not pairs or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            raise BadRow("page_sizes must hold a [width, height] for each page.")
        sizes = [_width_and_height(*pair) for pair in pairs]
    last = len(sizes) if sizes else MAX_PAGES
    if given is None and sizes and last > 1 and _list(cells["tokens"], "tokens"):
        raise BadRow("there are several page_sizes, so add pages, with the page of each token.")
    pages = [_number(page, "pages") for page in given or []]
    if pages != sorted(pages) or not all(page % 1 == 0 and 1 <= page <= last for page in pages):
        raise BadRow(f"pages must be whole numbers from 1 to {last}, in rising order.")
    if max(Counter(pages).values(), default=0) > MAX_WORDS:
        raise BadRow(f"a page has too many tokens: {WORD_LIMITS}")
    several = last > 1 if sizes else max(pages, default=1) > 1
    return [int(page) for page in pages] if several else None, sizes


def _rosetta(cells: Row) -> Row:
    """Its boxes are a corner and a size, as fractions. Their angles are ignored, as in MMF."""
    try:
        tokens, boxes = [], []
        for word in cells["ocr_info"]:
            box = by_column(word["bounding_box"])  # which also turns topLeftX into top_left_x
            x, y, width, height = (float(box[key]) for key in ("top_left_x", "top_left_y", "width", "height"))
            tokens.append(word["word"])
            boxes.append([min(x, x + width), min(y, y + height), max(x, x + width), max(y, y + height)])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise BadRow(f"ocr_info does not follow Rosetta's layout ({error!r}). Fetch the file again.") from None
    return {"image": f"{cells['image_id']}.jpg", "tokens": tokens, "boxes": boxes}


def _list(value: Any, column: str, each: str = "word") -> list[Any]:
    try:
        value = json.loads(value, parse_float=str) if isinstance(value, str) else value  # a CSV cell
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise BadRow(f"{column} must be a JSON list, with one item for each {each}.")
    return value


def _boxes(values: list[Any], relative: bool) -> np.ndarray:
    try:
        boxes = np.array(values, np.float64) if values else np.zeros((0, 4))
    except (ValueError, TypeError, OverflowError):
        boxes = np.zeros(0)
    if boxes.shape[1:] in ((8,), (4, 2)):  # four corners, perhaps turned
        corners = boxes.reshape(-1, 4, 2)
        boxes = np.concatenate([corners.min(1), corners.max(1)], 1)
    if boxes.shape[1:] != (4,) or not np.isfinite(boxes).all():
        raise BadRow("each box must be four numbers (x1, y1, x2, y2), or four corners.")
    if (backwards := (boxes[:, 2:] < boxes[:, :2]).any(1)).any():
        raise BadRow(f"the box {boxes[backwards][0].tolist()} ends before it starts. Write x1, y1, x2, y2, not a size.")
    if not relative and 0 < boxes.max(initial=0) <= 1 and (boxes % 1).any():
        raise BadRow("the boxes look like fractions. Multiply them by the image's width and height, to give pixels.")
    return boxes


def _size(cells: Row) -> tuple[int, int] | None:
    if "width" not in cells and "height" not in cells:
        return None
    return _width_and_height(cells.get("width"), cells.get("height"))


def _width_and_height(across: Any, down: Any) -> tuple[int, int]:
    width, height = round(_number(across, "width")), round(_number(down, "height"))
    if min(width, height) < 1:
        raise BadRow(f"the size is {width}x{height}. Give the image's width and height in pixels.")
    return width, height


def _number(value: Any, column: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e9:
        raise BadRow(f"expected a number in {column}, not {str(value)[:60]}.")
    return number


def _lines(boxes: np.ndarray | None, count: int, pages: np.ndarray | None) -> np.ndarray:
    """A word starts a line unless its middle is level with the word before it, and further right."""
    if boxes is None or not count:
        return np.zeros(count) if pages is None else np.unique(pages, return_inverse=True)[1]
    before, after = boxes[:-1], boxes[1:]
    middle = (after[:, 1] + after[:, 3]) / 2
    follows = (before[:, 1] <= middle) & (middle <= before[:, 3]) & (after[:, 0] >= before[:, 0])
    if pages is not None:
        follows &= pages[1:] == pages[:-1]
    return np.concatenate([[0], np.cumsum(~follows)])
