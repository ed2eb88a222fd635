"""The time and memory that the `ocr` stage takes for a long PDF, once digital and once scanned, on one core."""

import random
import time
from collections import Counter
from pathlib import Path

import cv2
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas

from benchmarks.timing import Options, Result, require, watching_memory
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.document import read_document
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.pages import Document

TEXT = "the tenant shall pay rent before each month ends and keep all rooms in good order until notice is given"
LINES, WORDS_A_LINE = 30, 10


def long_pdf(options: Options) -> Result:
    """The baseline is the scan, which needs OCR; ours is the same pages with their own text."""
    count, rng = options.limit or 100, random.Random(0)
    pages = [[rng.choices(TEXT.split(), k=WORDS_A_LINE) for _ in range(LINES)] for _ in range(count)]
    digital, scanned = options.scratch / "digital.pdf", options.scratch / "scanned.pdf"
    _type(pages, digital)
    _scan(digital, scanned)
    written = Counter((number, word) for number, page in enumerate(pages, 1) for line in page for word in line)
    cv2.setNumThreads(1)
    settings = OcrSettings()
    engine = ocr.load(settings, options.device, threads=1)
    result: Result = {"pages": count, "words": written.total()}
    for side, path in (("ours", digital), ("baseline", scanned)):
        sizes: list[int] = []
        with watching_memory(sizes):
            start = time.perf_counter()
            found = read_document(engine, Document(path), settings)
            result[f"{side}_seconds"] = time.perf_counter() - start
        read = Counter((found.page_of(row), token) for row, token in enumerate(found.tokens))
        result[f"{side}_recall"] = (read & written).total() / written.total()
        result[f"{side}_peak_mb"] = round(max(sizes) / 1e6)
        result[f"{side}_early_peak_mb"] = round(max(sizes[: len(sizes) // 5 + 1]) / 1e6)  # in the first fifth
        require(result[f"{side}_recall"] > 0.98, f"words are missing from {path.name}: {result}")
    return {"ratio": result["baseline_seconds"] / result["ours_seconds"]} | result


def _type(pages: list[list[list[str]]], path: Path) -> None:
    canvas = Canvas(str(path), A4)
    for page in pages:
        for row, line in enumerate(page):
            canvas.drawString(72, 760 - 22 * row, " ".join(line))
        canvas.showPage()
    canvas.save()


def _scan(digital: Path, path: Path) -> None:
    """Each page as a grey JPEG of 200 dots an inch."""
    document, canvas = Document(digital), Canvas(str(path), A4)
    for number in range(1, document.page_count + 1):
        picture = path.with_name(f"{number}.jpg")
        document.open(number)[0].convert("L").save(picture)
        canvas.drawImage(str(picture), 0, 0, *A4)
        canvas.showPage()
    canvas.save()
