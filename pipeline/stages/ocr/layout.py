"""Puts the pieces of text that an engine found into lines, and the lines into reading order."""

from collections.abc import Iterator, Sequence

import numpy as np

from m4c.pipeline.stages.ocr.columns import split_columns
from m4c.pipeline.stages.ocr.rows import row_links
from m4c.pipeline.stages.ocr.spelling import join_letters, narrow
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip, StripWord
from m4c.pipeline.store.records import Ocr

MOST_AT_ONCE = 500  # pieces that are all compared with each other; a longer page is ordered in bands


def arrange(
    found: Sequence[tuple[Strip, Sequence[StripWord]]], size: tuple[int, int], pixels: np.ndarray | None = None
) -> Ocr:
    """The record of an image of `size`, from strips in any order. Its `pixels` tell separate signs from one page."""
    pieces = [join_letters(Reading(strip, [*map(narrow, words)])) for strip, words in found if words]
    tokens, boxes, confidences, lines = [], [], [], []
    for number, line in enumerate(reading_order(pieces, pixels)):
        for strip, words in line:
            for word in words:
                tokens.append(word.text)
                boxes.append(strip.part(word.start, word.end).box())
                confidences.append(word.confidence)
                lines.append(number)
    return Ocr(
        tokens=tokens,
        boxes=(np.reshape(boxes, (-1, 4)) / (*size, *size)).astype(np.float32).clip(0, 1),
        confidences=np.array(confidences, np.float32),
        lines=np.array(lines, np.int32),
        size=size,
    )


def reading_order(pieces: Sequence[Reading], pixels: np.ndarray | None) -> Iterator[list[Reading]]:
    """The pieces of each line."""
    if not pieces:
        return
    boxes = _upright_boxes([piece.strip for piece in pieces])
    for column in split_columns(boxes, [piece.text for piece in pieces]):
        for band in _bands(column, boxes):
            for line in _lines([pieces[i] for i in band], boxes[band], pixels):
                yield [pieces[band[i]] for i in line]


def _upright_boxes(strips: Sequence[Strip]) -> np.ndarray:
    """[n, 4], on the page turned so that most of its text runs rightwards, if most runs one way."""
    along = np.array([strip.along @ (1, 1j) for strip in strips])
    direction = along.sum()
    agree = np.abs(np.angle(along * direction.conjugate())) < 0.2
    turn = np.exp(-1j * np.angle(along[agree].sum())) if np.abs(along[agree]).sum() > 0.7 * np.abs(along).sum() else 1
    centres, down = (
        np.array([getattr(strip, name) @ (1, 1j) for strip in strips]) * turn for name in ("centre", "down")
    )
    along = np.where(agree & (turn != 1), np.abs(along), along * turn)  # a slight slope must not make a long line high
    middles = np.column_stack([centres.real, centres.imag])
    reach = np.column_stack([abs(along.real) + abs(down.real), abs(along.imag) + abs(down.imag)]) / 2
    return np.hstack([middles - reach, middles + reach])


def _bands(part: list[int], boxes: np.ndarray) -> list[list[int]]:
    if len(part) <= MOST_AT_ONCE:
        return [part]
    middles = boxes[:, 1] + boxes[:, 3]
    part, third = sorted(part, key=lambda i: middles[i]), len(part) // 3
    cut = third + 1 + int(np.diff(middles[part[third:-third]]).argmax())
    return _bands(part[:cut], boxes) + _bands(part[cut:], boxes)


def _lines(pieces: Sequence[Reading], boxes: np.ndarray, pixels: np.ndarray | None) -> list[list[int]]:
    """A block of lines, such as one sign or one table, is finished before the next begins.

    Strips are compared along and across their own direction, so tilted and upside-down text keeps its order.
    """
    strips = [piece.strip for piece in pieces]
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
    for i, j in _continued_arcs(strips):
        beside[i, j] = True

    runs = [sorted(run, key=lambda j: along[run[0], j]) for run in _groups(beside)]
    for i, j in row_links(pieces, [run[-1] for run in runs], [run[0] for run in runs], pixels):
        beside[i, j] = True

    line_of = {i: line for line in _groups(beside) for i in line}
    blocks = []
    for block in _groups(beside | stacked):
        longest = max(block, key=lambda i: lengths[i])
        lines = [sorted(line_of[i], key=lambda j: along[longest, j]) for i in block if line_of[i][0] == i]
        blocks.append(sorted(lines, key=lambda line: across[longest, line].mean()))

    # Blocks go from the top down, and from the left where they begin level with each other.
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    rows: list[list[list[list[int]]]] = []
    bottom = -np.inf
    for lines in sorted(blocks, key=lambda lines: y[lines[0][0]]):
        first = lines[0][0]
        if y[first] > bottom:
            rows.append([])
            bottom = y[first] + heights[first] / 2
        rows[-1].append(lines)
    return [line for row in rows for lines in sorted(row, key=lambda lines: x[lines[0][0]]) for line in lines]


def _continued_arcs(strips: Sequence[Strip]) -> Iterator[tuple[int, int]]:
    """Pairs of bent strips of which the second starts where the first ends."""
    bent = {i: strip for i, strip in enumerate(strips) if isinstance(strip, BentStrip)}
    for i, one in bent.items():
        for j, other in bent.items():
            onwards = (one.spine[-1] - one.spine[-2]) @ (other.spine[1] - other.spine[0]) > 0
            if onwards and np.hypot(*other.spine[0] - one.spine[-1]) < 1.2 * min(one.height, other.height):
                yield i, j


def _groups(linked: np.ndarray) -> list[list[int]]:
    """The connected components of an [n, n] relation. SciPy's takes longer to import than several photos to read."""
    labels = np.arange(len(linked))
    for i, j in np.argwhere(linked):
        labels[labels == labels[j]] = labels[i]
    return [np.flatnonzero(labels == label).tolist() for label in dict.fromkeys(labels.tolist())]
