"""Joins text across wide gaps where it is one row of a receipt, a form or a table, and not two signs."""

from collections.abc import Sequence

import numpy as np

from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip

SAME_COLOUR = 32  # of 255


def row_links(
    pieces: Sequence[Reading], ends: list[int], starts: list[int], pixels: np.ndarray | None
) -> list[tuple[int, int]]:
    """Pairs of one of `ends` and the one of `starts` that continues its row."""
    level = _level_pairs([piece.strip for piece in pieces], ends, starts)
    plain = [(i, j) for i, j in level if pixels is None or _share_ground(pixels, pieces[i].strip, pieces[j].strip)]
    if len(plain) >= max(5, 0.6 * len(level)):  # a page, on which the rest cross a shadow or a shaded cell
        return level
    if len(plain) >= 3:
        return plain
    return [(i, j) for i, j in plain if pieces[i].text.endswith(":") or _is_number(pieces[j].text)]


def _level_pairs(strips: Sequence[Strip], ends: list[int], starts: list[int]) -> list[tuple[int, int]]:
    centres = np.array([strip.centre @ (1, 1j) for strip in strips])  # as complex numbers, which turn by dividing
    along = np.array([strip.along @ (1, 1j) for strip in strips])
    lengths, heights = np.abs(along), np.array([strip.height for strip in strips])
    straight = np.array([not isinstance(strip, BentStrip) for strip in strips])

    # A short piece's own direction is unsure, and paper curls: the long lines close above and below give the slope.
    offsets = (centres - centres[:, None]) / (along / lengths)[:, None]  # [n, n]
    parallel = np.abs(np.angle(along / along[:, None])) < 0.25
    weights = parallel * lengths**2 * (lengths / heights) / (1 + (offsets.imag / (3 * heights[:, None])) ** 2)
    slopes = weights @ (along / lengths)
    offsets = (centres - centres[:, None]) / (slopes / np.abs(slopes))[:, None]

    drop = np.abs(offsets.imag) / (np.add.outer(heights, heights) / 2)
    gap = offsets.real - np.add.outer(lengths, lengths) / 2
    level = parallel & (drop < 0.55) & (gap > -0.3 * heights) & (offsets.real > 0) & straight & straight[:, None]
    level &= np.maximum.outer(heights, heights) < 2.2 * np.minimum.outer(heights, heights)
    next_to = level & (level.astype(np.float32) @ level.astype(np.float32) == 0)  # with nothing between them
    free_ends, free_starts, pairs = set(ends), set(starts), []
    for i, j in sorted(np.argwhere(next_to).tolist(), key=lambda pair: drop[*pair]):
        if i in free_ends and j in free_starts:
            free_ends.remove(i)
            free_starts.remove(j)
            pairs.append((i, j))
    return pairs


def _share_ground(pixels: np.ndarray, one: Strip, other: Strip) -> bool:
    """Whether nothing wider than a ruled line lies between them but the colours that they are written on."""
    heights = np.linspace(0.1, 0.9, 5)[:, None]
    start, end = one.at(np.array([1.0]), heights), other.at(np.array([0.0]), heights)  # [5, 1, 2]
    steps = 2 + int(8 * np.linalg.norm(end[2] - start[2]) / one.height)
    between = _colours(pixels, start + (end - start) * np.linspace(0, 1, steps)[:, None])  # [5, steps, 3]
    foreign = np.ones(steps, bool)
    for strip in (one, other):
        ground = np.median(_colours(pixels, strip.at(np.linspace(0, 1, 16), np.array([[0.05], [0.95]]))), axis=(0, 1))
        foreign &= (np.abs(between - ground).max(axis=2) > SAME_COLOUR).all(axis=0)
    return not (foreign[2:] & foreign[1:-1] & foreign[:-2]).any()


def _colours(pixels: np.ndarray, points: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(points.clip(0, np.array(pixels.shape[1::-1]) - 1).astype(int), -1, 0)
    return pixels[y, x].astype(int)


def _is_number(text: str) -> bool:
    return sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))
