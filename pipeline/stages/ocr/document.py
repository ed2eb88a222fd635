"""Reads every page of a document with an engine that reads one."""

from dataclasses import replace

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.images import own_words
from m4c.pipeline.stages.limits import MAX_DOCUMENT_WORDS, MAX_WORDS
from m4c.pipeline.stages.ocr import OcrEngine
from m4c.pipeline.stages.ocr.own_text import read_pdf_page
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.records import Ocr

TOO_MANY = f"It has more than {MAX_WORDS:,} words on a page, or {MAX_DOCUMENT_WORDS:,} in all. Cut it into parts."


def read_document(engine: OcrEngine, document: Document, settings: OcrSettings) -> Ocr:
    """The words of all pages in order, with the pages' true sizes."""
    pages, words = [], 0
    for number in range(1, document.page_count + 1):
        image, size = document.open_sharp(number)
        own = [] if document.degrees else own_words(document.source, number)
        if len(own) > MAX_WORDS:
            raise UserError(TOO_MANY)
        pages.append(replace(read_pdf_page(engine, image, own) if own else engine.read(image), size=size))
        words += len(pages[-1].tokens)
        if len(pages[-1].tokens) > MAX_WORDS or words > MAX_DOCUMENT_WORDS:
            raise UserError(TOO_MANY)
    return pages[0] if len(pages) == 1 else _bind(pages)


def _bind(pages: list[Ocr]) -> Ocr:
    first_lines = np.cumsum([0, *(page.lines.max(initial=-1) + 1 for page in pages[:-1])], dtype=np.int32)
    boxes = [page.boxes for page in pages if page.boxes is not None]
    return Ocr(
        tokens=[token for page in pages for token in page.tokens],
        boxes=np.concatenate(boxes) if len(boxes) == len(pages) else None,
        confidences=np.concatenate([page.confidences for page in pages]),
        lines=np.concatenate([page.lines + first for page, first in zip(pages, first_lines, strict=True)]),
        size=pages[0].size,
        pages=np.repeat(np.arange(1, len(pages) + 1, dtype=np.int32), [len(page.tokens) for page in pages]),
        page_sizes=np.array([page.size for page in pages], np.int32),
        unread=sum(page.unread for page in pages),
    )
