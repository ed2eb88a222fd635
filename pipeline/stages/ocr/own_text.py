"""Reads a PDF's page from the text that it holds, and by OCR wherever that text does not explain what is shown."""

import unicodedata
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
from PIL import Image, ImageOps

from m4c.pipeline.stages.ocr import OcrEngine
from m4c.pipeline.stages.ocr.layout import arrange
from m4c.pipeline.stages.ocr.strips import Reading, Strip, StripWord
from m4c.pipeline.stages.pdf import UNKNOWN, PdfWord
from m4c.pipeline.store.records import Ocr

CELL = 32  # pixels along a side of the squares in which other writing is sought


def read_pdf_page(engine: OcrEngine, image: Image.Image, own: list[PdfWord]) -> Ocr:
    grey = np.asarray(image.convert("L"))
    placed = [(word.text, _strip(word, image.size)) for word in own]
    shown = [
        (text, strip) for text, strip in placed if strip.height > 1 and strip.length > 0.1 and _shows(text, strip, grey)
    ]
    good = [(text, strip) for text, strip in shown if _makes_sense(text)]
    lines = _lines(good)
    if len(good) <= 0.8 * len(shown) or not _looks_as_it_claims(engine, image, lines):
        return engine.read(image)
    boxes = np.array([strip.box() + np.array([-3, -3, 4, 4]) for _, strip in good]).clip(0).astype(int)
    if not (window := _other_writing(image, boxes)):
        return arrange(lines, image.size)
    rest = image.copy()
    for left, top, right, bottom in boxes.tolist():
        rest.paste(image.getpixel((left, top)) or 0, (left, top, right, bottom))
    found = engine.read(rest.crop(window))
    if found.boxes is None:
        return engine.read(image)
    corners = found.boxes.reshape(-1, 2, 2) * np.subtract(window[2:], window[:2]) + window[:2]
    for text, confidence, (start, end) in zip(found.tokens, found.confidences.tolist(), corners, strict=True):
        strip = Strip((start + end) / 2, *np.diag(np.maximum(end - start, 1)))
        if not 0 < confidence < 0.75:  # dots and curves read as something, but doubtfully
            lines.append(Reading(strip, [StripWord(text, confidence, 0, 1)]))
    return replace(arrange(lines, image.size), unread=found.unread)


def _strip(word: PdfWord, size: tuple[int, int]) -> Strip:
    along = word.direction * size / np.hypot(*word.direction * size)
    axes = np.array([along, along[::-1] * (-1, 1)])
    corners = word.corners * size @ axes.T
    start, end = corners.min(axis=0), corners.max(axis=0)
    return Strip((start + end) / 2 @ axes, *axes * (end - start)[:, None])


def _shows(text: str, strip: Strip, grey: np.ndarray) -> bool:
    """Not if it is off the page, blacked out, or white on white."""
    if any(map(str.isalnum, text)):  # then it has ink half-way up, where a bar over it has no edge
        strip = Strip(strip.centre, 0.9 * strip.along, 0.35 * strip.down)
    left, top, right, bottom = strip.box().clip(0).round().astype(int).tolist()
    pixels = grey[top:bottom, left:right]
    return bool(pixels.size and np.ptp(pixels) > 16)


def _makes_sense(text: str) -> bool:
    return UNKNOWN not in text and not any(unicodedata.category(letter) in ("Cc", "Co", "Cn") for letter in text)


def _lines(words: list[tuple[str, Strip]]) -> list[Reading]:
    """Runs of words that follow each other in the file and on the page."""
    runs: list[list[tuple[str, Strip]]] = []
    for text, strip in words:
        last = runs[-1][-1][1] if runs else None
        if last is None or not _follows(last, strip):
            runs.append([])
        runs[-1].append((text, strip))
    lines = []
    for run in runs:
        first = run[0][1]
        direction = first.along / first.length
        spans = np.array([(s.centre - first.centre) @ direction + np.array([-0.5, 0.5]) * s.length for _, s in run])
        start, length = spans.min(), np.ptp(spans)
        line = Strip(first.centre + direction * (start + length / 2), direction * length, first.down)
        shares = ((spans - start) / length).tolist()
        lines.append(
            Reading(line, [StripWord(text, 1.0, *share) for (text, _), share in zip(run, shares, strict=True)])
        )
    return lines


def _follows(one: Strip, other: Strip) -> bool:
    step = other.centre - one.centre
    gap = step @ one.along / one.length - (one.length + other.length) / 2
    level = abs(step @ one.down) < 0.15 * one.height**2 and abs(other.height - one.height) < 0.2 * one.height
    return bool(level and -0.1 < gap / one.height < 0.75)


def _looks_as_it_claims(engine: OcrEngine, image: Image.Image, lines: list[Reading]) -> bool:
    """Some fonts map their letters to other letters, so the longest line is checked, if every engine can read it."""
    line = max(lines, key=lambda line: line.letters)
    if not line.text.isascii():
        return True
    left, top, right, bottom = line.strip.part(0, min(1, 30 / line.letters)).box().round().astype(int).tolist()
    seen = "".join(engine.read(ImageOps.expand(image.crop((left, top, right, bottom)), 12, "white")).tokens).lower()
    claimed = line.text.replace(" ", "").lower()[: len(seen)]
    return len(seen) < 6 or SequenceMatcher(None, seen, claimed).ratio() > 0.5


def _other_writing(image: Image.Image, boxes: np.ndarray) -> tuple[int, int, int, int] | None:
    """The box around whatever is drawn besides the words in `boxes`, ruled lines and plain shading."""
    levels = np.asarray(image.convert("L").reduce(2), np.int16)
    bends = np.abs(np.diff(np.diff(levels, axis=0), axis=1)) > 24  # none along a level or an upright edge
    for left, top, right, bottom in (boxes // 2).tolist():
        bends[top:bottom, left:right] = False
    cells, counts = np.unique(np.argwhere(bends) * 2 // CELL @ (1j, 1), return_counts=True)
    busy = cells[counts >= 18]
    if not len(busy):
        return None
    start = np.maximum((np.array([busy.real.min(), busy.imag.min()]) - 2) * CELL, 0)
    end = np.minimum((np.array([busy.real.max(), busy.imag.max()]) + 3) * CELL, image.size)
    return int(start[0]), int(start[1]), int(end[0]), int(end[1])
