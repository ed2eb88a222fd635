"""Puts the pieces of text that an engine found into lines, and the lines into reading order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from m4c.pipeline.store.records import Ocr


@dataclass(frozen=True)
class Strip:
    """A rectangle at any angle around some text, in pixels."""

    centre: np.ndarray  # [2] x, y
    along: np.ndarray  # [2] from where the text starts to where it ends
    down: np.ndarray  # [2] from its top to its bottom

    @property
    def length(self) -> float:
        return float(np.hypot(*self.along))

    @property
    def height(self) -> float:
        return float(np.hypot(*self.down))

    def turned(self, quarters: int) -> "Strip":
        """The same rectangle, for text that is turned further clockwise."""
        return Strip(self.centre, self.down, -self.along).turned(quarters - 1) if quarters % 4 else self

    def part(self, start: float, end: float) -> "Strip":
        """The piece between two fractions of the length."""
        return Strip(self.centre + self.along * (start + end - 1) / 2, self.along * (end - start), self.down)

    def box(self) -> np.ndarray:
        """The upright (x1, y1, x2, y2) around it."""
        reach = (np.abs(self.along) + np.abs(self.down)) / 2
        return np.concatenate([self.centre - reach, self.centre + reach])


@dataclass(frozen=True)
class Word:
    text: str
    confidence: float
    start: float  # as fractions of its strip's length
    end: float


def arrange(found: Sequence[tuple[Strip, list[Word]]], size: tuple[int, int]) -> Ocr:
    """The record of an image of `size`, from strips in any order."""
    found = [(strip, words) for strip, words in found if words]
    tokens, boxes, confidences, lines = [], [], [], []
    for number, line in enumerate(reading_order([strip for strip, _ in found])):
        for strip, words in (found[i] for i in line):
            for word in words:
                tokens.append(word.text)
                boxes.append(strip.part(word.start, word.end).box() / (*size, *size))
                confidences.append(word.confidence)
                lines.append(number)
    return Ocr(
        tokens=tokens,
        boxes=np.array(boxes, np.float32).reshape(-1, 4).clip(0, 1),
        confidences=np.array(confidences, np.float32),
        lines=np.array(lines, np.int32),
        size=size,
    )


def reading_order(strips: Sequence[Strip]) -> list[list[int]]:
    """The strips of each line. A block of lines, such as one sign, is finished before the next begins.

    Strips are compared along and across their own direction, so tilted and upside-down text keeps its order.
    """
    if not strips:
        return []
    centres = np.array([strip.centre for strip in strips])  # [n, 2]
    lengths, heights = np.array([(strip.length, strip.height) for strip in strips]).T  # [n] each
    directions = np.array([strip.along for strip in strips]) / lengths[:, None]  # [n, 2]
    along = directions @ centres.T  # [n, n]: where strip j lies along strip i's direction
    across = (directions[:, ::-1] * (-1, 1)) @ centres.T  # [n, n]

    # A pair is judged from its longer strip, whose direction is the surer, and in heights of its smaller one.
    judges = (lengths[:, None] >= lengths) & (directions @ directions.T > 0.8)
    unit = np.minimum.outer(heights, heights)
    gap = (np.abs(along - along.diagonal()[:, None]) - np.add.outer(lengths, lengths) / 2) / unit
    drop = np.abs(across - across.diagonal()[:, None]) / unit
    beside = judges & (drop < 0.5) & (gap < 1.5)
    stacked = judges & (drop - np.add.outer(heights, heights) / 2 / unit < 1) & (gap < 0)

    line_of = {i: line for line in _groups(beside) for i in line}
    blocks = []
    for block in _groups(beside | stacked):
        longest = max(block, key=lambda i: lengths[i])
        lines = [sorted(line_of[i], key=lambda j: along[longest, j]) for i in block if line_of[i][0] == i]
        blocks.append(sorted(lines, key=lambda line: across[longest, line].mean()))

    # Blocks go from the top down, and from the left where they begin level with each other.
    rows: list[list[list[list[int]]]] = []
    bottom = -np.inf
    for lines in sorted(blocks, key=lambda lines: centres[lines[0][0], 1]):
        first = lines[0][0]
        if centres[first, 1] > bottom:
            rows.append([])
            bottom = centres[first, 1] + heights[first] / 2
        rows[-1].append(lines)
    return [line for row in rows for lines in sorted(row, key=lambda lines: centres[lines[0][0], 0]) for line in lines]


def _groups(linked: np.ndarray) -> list[list[int]]:
    """The connected components of an [n, n] relation. SciPy's takes longer to import than several photos to read."""
    labels = np.arange(len(linked))
    for i, j in np.argwhere(linked):
        labels[labels == labels[j]] = labels[i]
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist())]
