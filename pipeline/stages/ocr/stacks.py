"""Reads upright letters that are stacked downwards, as on a hotel's sign, by setting them side by side."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from m4c.pipeline.stages.ocr.reader import Reader, cut_out
from m4c.pipeline.stages.ocr.strips import Reading, Strip, StripWord

WIDTH = 48  # of a stack when it is cut out


def find_stacks(readings: Sequence[Reading]) -> Iterator[Strip]:
    """Upright strips around columns of lone letters, unless they have words beside them, as in a list or a table."""
    boxes = np.array([reading.strip.box() for reading in readings]).reshape(-1, 4)
    left, top, right, bottom = boxes.T
    width, height = right - left, bottom - top
    narrow = np.array([reading.letters <= 1 for reading in readings], bool) & (width < 1.5 * height) | (
        height > 1.5 * width
    )
    wordy = ~narrow & np.array([reading.letters > 1 for reading in readings], bool)
    columns: list[list[int]] = []
    for i in sorted(np.flatnonzero(narrow).tolist(), key=lambda i: top[i]):
        for column in columns:
            unit = max(width[i], width[column].max())
            in_line = abs(left[i] + right[i] - left[column[-1]] - right[column[-1]]) < 0.8 * unit
            if in_line and top[i] - bottom[column].max() < 2 * unit:
                column.append(i)
                break
        else:
            columns.append([i])
    for column in columns:
        start, end = boxes[column, :2].min(axis=0), boxes[column, 2:].max(axis=0)
        wide, high = end - start
        rows = (
            wordy
            & (top + bottom > 2 * start[1])
            & (top + bottom < 2 * end[1])
            & (height > 0.6 * wide)
            & (height < 2 * wide)
        )
        if high > 2 * wide and height[rows].sum() < 0.3 * high:
            yield Strip((start + end) / 2, np.array([1.2 * wide, 0]), np.array([0, high + 0.3 * wide]))


def read_stack(pixels: np.ndarray, stack: Strip, reader: Reader) -> Reading | None:
    """None unless it parts into letters of one size, and each is read as one letter."""
    length = min(4000, round(WIDTH * stack.height / stack.length))
    picture = cut_out(pixels, stack, (WIDTH, length))
    ink = cv2.threshold(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), 0, 1, cv2.THRESH_OTSU)[1].astype(bool)
    ink = ~ink if ink.mean() > 0.5 else ink
    ink[:, ink.mean(axis=0) > 0.95] = False  # the sign's edges
    spans = np.flatnonzero(np.diff(ink.any(axis=1), prepend=False, append=False)).reshape(-1, 2)
    spans = spans[np.diff(spans)[:, 0] > WIDTH / 5]
    heights = np.diff(spans)[:, 0]
    if len(spans) < 3 or heights.max() > 1.6 * heights.min():
        return None
    side_by_side = []
    for first, last in spans:
        x, _, w, _ = cv2.boundingRect(ink[first:last].view(np.uint8))
        size = (w + int(heights.max()) // 5, int(1.3 * heights.max()))
        side_by_side.append(cv2.getRectSubPix(picture, size, (x + w / 2 - 0.5, (first + last) / 2 - 0.5)))
    line = np.hstack(side_by_side)
    high, wide = line.shape[:2]
    read = reader.as_it_lies(
        line, Strip(np.array([wide, high]) / 2, np.array([wide + high / 3, 0]), np.array([0, high]))
    )
    text = read.text.replace(" ", "")
    if len(text) != len(spans) or read.confidence < 0.85 or not text.isalpha():
        return None
    steps = np.diff(spans.mean(axis=1))
    cuts = [0, *np.flatnonzero(steps > 1.35 * np.median(steps)) + 1, len(text)]
    words = [
        StripWord(text[a:b], read.confidence, spans[a, 0] / length, spans[b - 1, 1] / length) for a, b in pairwise(cuts)
    ]
    return Reading(stack.turned(1), words)
