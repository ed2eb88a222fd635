"""A PDF's pages as pictures: the only code that knows pdfium."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image
from pypdfium2 import raw

DPI = 200
MOST_PIXELS = 40_000_000  # a larger page, such as a poster, is drawn at a lower resolution

_lock = threading.Lock()  # pdfium is not thread-safe, even across documents


class BadPdf(Exception):
    """The message is the reason, with its remedy."""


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
