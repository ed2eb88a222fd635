"""The shapes in which text is found, straight or bent, and what is read in them. All measures are pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Strip:
    """A rectangle at any angle around some text."""

    centre: np.ndarray  # [2] x, y
    along: np.ndarray  # [2] from where the text starts to where it ends
    down: np.ndarray  # [2] from its top to its bottom

    @cached_property
    def length(self) -> float:
        return float(np.hypot(*self.along))

    @cached_property
    def height(self) -> float:
        return float(np.hypot(*self.down))

    def at(self, along: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The [..., 2] points at fractions of the length and of the height."""
        return self.centre + (along[..., None] - 0.5) * self.along + (down[..., None] - 0.5) * self.down

    def path(self, points: int, start: float = 0, end: float = 1) -> np.ndarray:
        """[points, 2], along the middle."""
        return self.at(np.linspace(start, end, points), np.array(0.5))

    def turned(self, quarters: int) -> "Strip":
        """The same place, for text that is turned further clockwise."""
        return Strip(self.centre, self.down, -self.along).turned(quarters - 1) if quarters % 4 else self

    def part(self, start: float, end: float) -> "Strip":
        """The piece between two fractions of the length."""
        return Strip(self.centre + self.along * (start + end - 1) / 2, self.along * (end - start), self.down)

    def box(self) -> np.ndarray:
        """The upright (x1, y1, x2, y2) around it."""
        reach = (np.abs(self.along) + np.abs(self.down)) / 2
        return np.concatenate([self.centre - reach, self.centre + reach])


@dataclass(frozen=True, eq=False)
class BentStrip(Strip):
    """A band that follows a curve. `centre`, `along` and `down` are those of the tangent at its middle."""

    spine: np.ndarray  # [points, 2], evenly spaced from where the text starts to where it ends

    @classmethod
    def through(cls, points: np.ndarray, height: float, beyond: float = 0) -> "BentStrip":
        """The band around a smooth [n, 2] path, going straight on for `beyond` at each end."""
        ends = _unit(points[[0, -1]] - points[[1, -2]]) * beyond + points[[0, -1]]
        points = np.concatenate([ends[:1], points, ends[1:]])
        travelled = np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])
        spine = _interpolate(np.linspace(0, travelled[-1], 33), travelled, points)
        direction = _unit(spine[17] - spine[15])
        return cls(spine[16], direction * travelled[-1], direction[::-1] * (-height, height), spine)

    def at(self, along: np.ndarray, down: np.ndarray) -> np.ndarray:
        knots = np.linspace(0, 1, len(self.spine))
        downwards = _unit(np.gradient(self.spine, axis=0))[:, ::-1] * (-self.height, self.height)
        return _interpolate(along, knots, self.spine) + (down[..., None] - 0.5) * _interpolate(along, knots, downwards)

    def turned(self, quarters: int) -> "BentStrip":
        assert quarters % 2 == 0, "text follows the curve"
        return BentStrip(self.centre, -self.along, -self.down, self.spine[::-1]) if quarters % 4 else self

    def rightwards(self) -> "BentStrip":
        return self if self.along[0] >= 0 else self.turned(2)

    def part(self, start: float, end: float) -> Strip:
        return BentStrip.through(self.path(17, start, end), self.height)

    def box(self) -> np.ndarray:
        edges = self.at(np.linspace(0, 1, 17), np.array([[0], [1]])).reshape(-1, 2)
        return np.concatenate([edges.min(axis=0), edges.max(axis=0)])


@dataclass(frozen=True)
class StripWord:
    text: str
    confidence: float
    start: float  # as fractions of its strip's length
    end: float


class Reading(NamedTuple):
    strip: Strip
    words: Sequence[StripWord]

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def letters(self) -> int:
        return sum(len(word.text) for word in self.words)

    @property
    def confidence(self) -> float:
        """The mean over characters."""
        return sum(word.confidence * len(word.text) for word in self.words) / max(1, self.letters)

    @property
    def evidence(self) -> float:
        """Each sure character counts for a reading, and each doubtful one against it."""
        return (self.confidence - 0.7) * self.letters


def cut_at_gaps(reading: Reading) -> Iterator[Reading]:
    """The detector may have run a line across the gutter between two columns."""
    strip, words = reading
    cuts = [i for i in range(1, len(words)) if (words[i].start - words[i - 1].end) * strip.length > 0.15 * strip.height]
    if not cuts or isinstance(strip, BentStrip) or abs(strip.along[1]) > 0.9 * strip.length:
        yield reading
        return
    for first, after in zip([0, *cuts], [*cuts, len(words)], strict=True):
        start, end = words[first].start, words[after - 1].end
        run = [
            replace(w, start=(w.start - start) / (end - start), end=(w.end - start) / (end - start))
            for w in words[first:after]
        ]
        yield Reading(strip.part(start, end), run)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def _interpolate(at: np.ndarray, knots: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(at, knots, coordinate) for coordinate in points.T], axis=-1)
