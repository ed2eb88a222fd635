"""Runs a detector, which sees one page, on every page of a document."""

from dataclasses import replace

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.regions import Detector
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.store.records import Ocr, Regions


def detect_document(detector: Detector, settings: RegionSettings, document: Document, ocr: Ocr | None) -> Regions:
    """The pages share `max_objects` equally, so that a long document's record stays small."""
    count, side = document.page_count, detector.max_side(settings)
    boxes = np.zeros((0, 4), np.float32) if ocr is None or ocr.boxes is None else ocr.boxes
    word_pages = np.ones(len(boxes), int) if ocr is None or ocr.pages is None else ocr.pages[: len(boxes)]
    if word_pages.max(initial=1) > count:
        raise UserError(f"Its imported words are on page {word_pages.max()}, but it has only {count}.")

    pages = []
    for number in range(1, count + 1):
        image, size = document.open(number, side)
        found = detector.detect(image, own_boxes := boxes[word_pages == number])
        _check(found, len(own_boxes), type(detector).__name__)
        pages.append(replace(_objects(found, slice(max(1, settings.max_objects // count))), size=size))
    regions = pages[0] if count == 1 else _bind(pages, word_pages)
    if ocr and ocr.boxes is None:
        blank = np.zeros((len(ocr.tokens), regions.word_appearance.shape[1]), np.float16)
        return replace(regions, word_appearance=blank)
    return regions


def _check(found: Regions, words: int, name: str) -> None:
    objects = len(found.labels)
    shapes = found.boxes.shape, found.scores.shape, found.appearance.shape[:-1], found.word_appearance.shape[:-1]
    if shapes != ((objects, 4), (objects,), (objects,), (words,)):
        raise UserError(f"{name} must give a box, score and appearance for each label, and an appearance a word.")


def _objects(regions: Regions, rows: slice | np.ndarray) -> Regions:
    return replace(
        regions,
        boxes=regions.boxes[rows],
        labels=np.array(regions.labels, object)[rows].tolist(),
        scores=regions.scores[rows],
        appearance=regions.appearance[rows].copy(),
        pages=None if regions.pages is None else regions.pages[rows],
    )


def _bind(pages: list[Regions], word_pages: np.ndarray) -> Regions:
    by_page = np.concatenate([page.word_appearance for page in pages])
    regions = Regions(
        boxes=np.concatenate([page.boxes for page in pages]),
        labels=[label for page in pages for label in page.labels],
        scores=np.concatenate([page.scores for page in pages]),
        appearance=np.concatenate([page.appearance for page in pages]),
        word_appearance=by_page[word_pages.argsort(kind="stable").argsort()],
        grid=pages[0].grid,
        size=pages[0].size,
        pages=np.repeat(np.arange(1, len(pages) + 1), [len(page.labels) for page in pages]),
        page_sizes=np.array([page.size for page in pages]),
    )
    return _objects(regions, np.argsort(-regions.scores, kind="stable"))
