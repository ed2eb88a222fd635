"""A PDF's pages as pictures, and the words that they hold: the only code that knows pdfium."""

import ctypes
import math
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from PIL import Image
from pypdfium2 import raw

DPI = 200
MOST_PIXELS = 40_000_000  # a larger page, such as a poster, is drawn at a lower resolution
INVISIBLE = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
UNKNOWN = "\ufffd"
LEADERS = re.compile(r"_{3,}|\.{4,}")  # the lines and dots that lead to a value

_lock = threading.Lock()  # pdfium is not thread-safe, even across documents


class BadPdf(Exception):
    """The message is the reason, with its remedy."""


class PdfWord(NamedTuple):
    text: str
    corners: np.ndarray  # [n, 2]: of its letters' boxes, as fractions of the page
    direction: np.ndarray  # [2]: in which it runs, likewise


def count_pages(source: Path | bytes) -> int:
    with _opened(source) as document:
        return len(document)


def render(source: Path | bytes, number: int) -> Image.Image:
    """Page `number` as a viewer shows it, with its filled-in fields and its annotations."""
    with _opened(source) as document:
        page = document[number - 1]
        # pdfium rounds sizes up, which must not add a pixel to a scan.
        with closing(page.render(_pixels_per_point(page) * (1 - 1e-6), rev_byteorder=True)) as bitmap:
            return bitmap.to_pil().convert("RGB")


def own_words(source: Path | bytes, number: int) -> list[PdfWord]:
    """In the file's order. An invisible layer over a scan is left out: it is some other OCR, of unknown quality."""
    with _opened(source) as document:
        page = document[number - 1]
        text, to_fractions, matrix = page.get_textpage(), _to_fractions(page), raw.FS_MATRIX()
        letters, boxes = _letters(text)
        words = []
        for start, end in _word_spans(letters, boxes):
            if raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(text, start)) in INVISIBLE:
                continue
            raw.FPDFText_GetMatrix(text, start, matrix)
            corners = boxes[start:end].reshape(-1, 2) @ to_fractions[:2] + to_fractions[2]
            direction = np.array([matrix.a, matrix.b]) @ to_fractions[:2]
            if direction.any() and np.isfinite(corners).all():
                words.append(PdfWord(_as_typed(letters[start:end]), corners, direction))
        return words


@contextmanager
def _opened(source: Path | bytes) -> Iterator[pdfium.PdfDocument]:
    """Opened anew for each page, since pdfium keeps every font and picture that it has met until it is closed."""
    with _lock:
        try:
            with closing(pdfium.PdfDocument(source)) as document:
                document.init_forms()
                yield document
        except pdfium.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise BadPdf("it is a locked PDF; save a copy without the password") from None
            raise BadPdf("it is a damaged PDF; get it again, or print it to a new PDF") from None


def _pixels_per_point(page: pdfium.PdfPage) -> float:
    """A page that is one picture, as a scanner makes it, keeps that picture's resolution."""
    area, scale = math.prod(page.get_size()), DPI / 72
    if raw.FPDFPage_CountObjects(page) == 1 and isinstance(only := next(page.get_objects()), pdfium.PdfImage):
        left, bottom, right, top = only.get_bounds()
        scale = math.sqrt(math.prod(only.get_px_size()) / max(1, (right - left) * (top - bottom))) or scale
    return min(scale, math.sqrt(MOST_PIXELS / area))


def _letters(text: pdfium.PdfTextPage) -> tuple[str, np.ndarray]:
    """The characters, and their [n, 4] boxes in points. One whose meaning the font does not give is UNKNOWN."""
    letters, boxes, box = [], [], raw.FS_RECTF()
    for index in range(text.count_chars()):
        code = raw.FPDFText_GetUnicode(text.raw, index)
        letter = "-" if code in (2, 0xFFFE) else chr(min(code, 0x10FFFF))  # pdfium marks a hyphen at a line's end
        letters.append(UNKNOWN if raw.FPDFText_HasUnicodeMapError(text.raw, index) == 1 else letter)
        raw.FPDFText_GetLooseCharBox(text.raw, index, box)
        boxes.append((box.left, box.bottom, box.right, box.top))
    return "".join(letters), np.reshape(boxes, (-1, 4))


def _word_spans(letters: str, boxes: np.ndarray) -> Iterator[tuple[int, int]]:
    """Words end at spaces, and where the next letter lies elsewhere."""
    gaps = np.maximum(boxes[1:, :2] - boxes[:-1, 2:], boxes[:-1, :2] - boxes[1:, 2:]).max(axis=1)
    jumps = gaps > 0.4 * (boxes[1:, 2:] - boxes[1:, :2]).max(axis=1)
    for found in re.finditer(r"\S+", LEADERS.sub(lambda found: " " * len(found[0]), letters)):
        start, end = found.span()
        yield from pairwise([start, *(start + 1 + np.flatnonzero(jumps[start : end - 1])).tolist(), end])


def _as_typed(letters: str) -> str:
    whole = letters.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    unjoined = re.sub("[\ufb00-\ufb06]", lambda ligature: unicodedata.normalize("NFKC", ligature[0]), whole)
    return unicodedata.normalize("NFC", unjoined).replace("\xad", "-")


def _to_fractions(page: pdfium.PdfPage) -> np.ndarray:
    """The [3, 2] matrix that takes (x, y, 1) in points to fractions of the page as it is shown, cropped and turned."""
    fine, x, y, corners = 10**6, ctypes.c_int(), ctypes.c_int(), []
    for point in ((100, 0), (0, 100), (0, 0)):
        raw.FPDF_PageToDevice(page, 0, 0, fine, fine, 0, *point, x, y)
        corners.append((x.value / fine, y.value / fine))
    return np.vstack([np.subtract(corners[:2], corners[2]) / 100, corners[2]])
