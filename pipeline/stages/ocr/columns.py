"""Finds columns of prose, which are read one after the other. All else is read across."""

import unicodedata
from collections.abc import Sequence

import numpy as np

LEAST_LINES = 3  # of prose, on each side of a gutter


def split_columns(boxes: np.ndarray, texts: Sequence[str]) -> list[list[int]]:
    """The pieces of each part of a page, in reading order. `boxes` is [n, 4], on the page turned upright."""
    phrases = _phrases(boxes)
    joined = np.array([[*boxes[phrase, :2].min(axis=0), *boxes[phrase, 2:].max(axis=0)] for phrase in phrases])
    prose = np.array([_is_prose(" ".join(texts[i] for i in phrase)) for phrase in phrases])
    parts, waiting = [], [np.arange(len(phrases))]
    while waiting:
        part = waiting.pop()
        if (places := _around_gutter(joined[part], prose[part])) is None:
            parts.append([i for phrase in part for i in phrases[phrase]])
        else:
            waiting += [part[places == place] for place in np.unique(places)[::-1]]
    return parts


def _phrases(boxes: np.ndarray) -> list[list[int]]:
    """Runs of pieces that are no more than a space apart, since some engines give every word by itself."""
    left, top, right, bottom = boxes.T
    middle, height = (top + bottom) / 2, bottom - top
    first = np.arange(len(boxes))
    for i in np.argsort(left):
        unit = np.minimum(height, height[i])
        before = (np.abs(middle - middle[i]) < 0.4 * unit) & (left < left[i]) & (left[i] - right < 0.45 * unit)
        if before.any():
            first[i] = first[before.argmax()]
    return [np.flatnonzero(first == i).tolist() for i in np.unique(first)]


def _is_prose(text: str) -> bool:
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in text)  # Chinese has no spaces
    letters = sum(map(str.isalpha, text))
    return (
        letters + wide >= 15 and letters > 0.65 * len(text) and (text.count(" ") >= 2 or wide > 5) and text[-1] != ":"
    )


def _around_gutter(boxes: np.ndarray, prose: np.ndarray) -> np.ndarray | None:
    """For the longest gutter, whether each box is above (0), on its left (1), on its right (2) or below (3)."""
    if prose.sum() < 2 * LEAST_LINES:
        return None
    left, top, right, bottom = boxes.T
    middle, unit = (top + bottom) / 2, np.median((bottom - top)[prose])
    best, most = None, 0
    for x in np.unique((left[prose] / unit * 4).round()) * unit / 4 - 0.2 * unit:
        crossing = (left < x - 0.1 * unit) & (right > x)
        stretch = np.searchsorted(np.sort(middle[crossing]), middle)  # counts the lines that cross above each box
        on_left = right <= x
        for number in np.flatnonzero(np.bincount(stretch[prose & on_left]) >= LEAST_LINES):
            inside = (stretch == number) & ~crossing
            start, end = _extent(top[inside], bottom[inside], prose[inside], unit)
            inside &= (middle > start) & (middle < end)
            sides = [inside & on_left, inside & ~on_left]
            lines = min(int((side & prose).sum()) for side in sides)
            if lines > most and all(_is_running_text(boxes[side], prose[side]) for side in sides):
                best, most = np.select([*sides, middle < (start + end) / 2], [1, 2, 0], 3), lines
    return best


def _extent(top: np.ndarray, bottom: np.ndarray, prose: np.ndarray, unit: float) -> tuple[float, float]:
    """From the first line of prose to the last, with a heading and a short last line, but without page numbers."""
    start, end = top[prose].min(), bottom[prose].max()
    return top[bottom > start - unit].min(), bottom[top < end + 0.6 * unit].max()


def _is_running_text(boxes: np.ndarray, prose: np.ndarray) -> bool:
    """Unlike the cells of a table, most of its lines are equally long and follow closely on each other."""
    if prose.sum() < max(LEAST_LINES, 0.6 * len(prose)):
        return False
    left, top, right, bottom = boxes[prose].T
    height, width = bottom - top, right - left
    follows = np.abs(top[:, None] - bottom) < 0.6 * height
    follows &= (np.abs(left[:, None] - left) < 2 * height) & (width > 0.8 * np.quantile(width, 0.75))
    return bool(follows.any(axis=0).sum() >= 0.5 * len(left))
