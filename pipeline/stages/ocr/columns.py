"""Finds columns of prose, which are read one after the other. All else is read across."""

import unicodedata
from collections.abc import Sequence

import numpy as np

LEAST_LINES = 3  # of prose, on each side of a gutter


def split_columns(boxes: np.ndarray, texts: Sequence[str]) -> list[list[int]]:
    """The pieces of each part of a page, in reading order. `boxes` is [n, 4], on the page turned upright."""
    phrases = _phrases(boxes, np.array([" " not in text for text in texts]))
    joined = np.array([[*boxes[phrase, :2].min(axis=0), *boxes[phrase, 2:].max(axis=0)] for phrase in phrases])
    prose = np.array([_is_prose(" ".join(texts[i] for i in phrase)) for phrase in phrases])
    runs_on = np.array([not texts[min(phrase, key=lambda i: boxes[i, 0])][0].isupper() for phrase in phrases])
    parts, waiting = [], [np.arange(len(phrases))]
    while waiting:
        part = waiting.pop()
        if (places := _around_gutter(joined[part], prose[part], runs_on[part])) is None:
            parts.append([i for phrase in part for i in phrases[phrase]])
        else:
            waiting += [part[places == place] for place in np.unique(places)[::-1]]
    return parts


def _phrases(boxes: np.ndarray, lone: np.ndarray) -> list[list[int]]:
    """Runs of lone words that are no more than a space apart, since some engines give every word by itself."""
    left, top, right, bottom = boxes.T
    middle, height = (top + bottom) / 2, bottom - top
    first = np.arange(len(boxes))
    for i in np.argsort(left):
        unit = np.minimum(height, height[i])
        before = (
            (np.abs(middle - middle[i]) < 0.4 * unit)
            & (left < left[i])
            & (left[i] - right < 0.6 * unit * (lone & lone[i]))
        )
        if before.any():
            first[i] = first[before.argmax()]
    return [np.flatnonzero(first == i).tolist() for i in np.unique(first)]


def _is_prose(text: str) -> bool:
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in text)  # Chinese has no spaces
    letters = sum(map(str.isalpha, text))
    return letters + wide >= 13 and letters > 0.65 * len(text) and (text.count(" ") >= 2 or wide > 5)


def _around_gutter(boxes: np.ndarray, prose: np.ndarray, runs_on: np.ndarray) -> np.ndarray | None:
    """For the longest gutter, whether each box is above (0), on its left (1), on its right (2) or below (3)."""
    if prose.sum() < 2 * LEAST_LINES:
        return None
    left, top, right, bottom = boxes.T
    middle, unit = (top + bottom) / 2, np.median((bottom - top)[prose])
    best, most = None, 0
    for x in np.unique((left[prose] / unit * 4).round()) * unit / 4:
        crossing = (left < x - 0.3 * unit) & (right > x + 0.1 * unit) & (right - left > unit)
        stretch = np.searchsorted(np.sort(middle[crossing]), middle)  # counts the lines that cross above each box
        on_left = left + right < 2 * x
        for number in np.flatnonzero(np.bincount(stretch[prose & on_left & ~crossing], minlength=1) >= LEAST_LINES):
            inside = (stretch == number) & ~crossing
            start, end = _extent(boxes[inside], prose[inside], unit)
            inside &= (middle > start) & (middle < end)
            sides = [inside & on_left, inside & ~on_left]
            lines = min(int((side & prose).sum()) for side in sides)
            level = lines and min(bottom[side].max() for side in sides) - max(top[side].min() for side in sides) > unit
            if (
                level
                and lines > most
                and all(_is_running_text(boxes[side], prose[side], runs_on[side]) for side in sides)
            ):
                best, most = np.select([*sides, middle < (start + end) / 2], [1, 2, 0], 3), lines
    return best


def _extent(boxes: np.ndarray, prose: np.ndarray, unit: float) -> tuple[float, float]:
    """The top and bottom of the prose, with the short lines next to it, but without page numbers."""
    left, top, _, bottom = boxes.T
    neighbours = (np.abs(left[:, None] - left[prose]) < 0.7 * unit).sum(axis=1)
    body = prose & (neighbours >= min(2, neighbours[prose].max()))  # a centred title is not of it
    flush = _is_flush(boxes, body)
    level = np.abs((top + bottom)[:, None] - (top + bottom)[~flush]) < unit
    flush &= ~level.any(axis=1)  # not the first cell of a table's row
    flush &= (bottom - top < 1.15 * unit) | (top > top[body].min())  # nor a title
    flush |= body
    start, end = top[body].min(), bottom[body].max()
    for _ in range(2):
        near = flush & (bottom > start - 1.3 * unit) & (top < end + 1.3 * unit)
        start, end = top[near].min(), bottom[near].max()
    return start, end


def _is_running_text(boxes: np.ndarray, prose: np.ndarray, runs_on: np.ndarray) -> bool:
    """Unlike the cells of a table, its lines fill their column, and go on in the middle of a sentence."""
    if prose.sum() < max(LEAST_LINES, 0.4 * len(prose)) or _is_flush(boxes, prose).mean() < 0.7:
        return False
    width = (boxes[:, 2] - boxes[:, 0])[prose]
    left, top, _, bottom = boxes[prose].T
    gaps = (boxes[:, 1, None] - bottom) / (bottom - top)  # [boxes, lines]
    below = (gaps > -0.6) & (np.abs(boxes[:, 0, None] - left) < 2 * (bottom - top))
    fullness = width / np.quantile(width, 0.75)
    if runs_on[prose].mean() >= 0.4:
        return bool(((below & (gaps < 1.2)).any(axis=0) & (fullness > 0.7)).mean() >= 0.45)
    return len(width) > 4 and bool(((below & (gaps < 0.4)).any(axis=0) & (fullness > 0.8)).mean() >= 0.7)


def _is_flush(boxes: np.ndarray, prose: np.ndarray) -> np.ndarray:
    """Whether each box starts where some line of prose does."""
    return (np.abs(boxes[:, 0, None] - boxes[prose, 0]) < (boxes[:, 3] - boxes[:, 1])[prose]).any(axis=1)
