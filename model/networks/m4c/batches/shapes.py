"""Pads batches to one fixed shape, for compiling and for CUDA graphs.

A batch stays packed, so it is padded to a little over the usual number of tokens, and not to the most that each
sample could have. A padding token sits in a free cell of each grid, where only other free cells see it.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from m4c.model.networks.batch import map_tensors, tensors_of
from m4c.model.networks.m4c.batches.batch import Candidates, Features, M4CBatch, Objects, Steps, Tables, Text
from m4c.model.networks.m4c.batches.rows import Grid, aligned

SPREADS = 3.5  # a total gets room for this many standard deviations above its mean


class Totals(NamedTuple):
    text: int
    objects: int
    words: int
    steps: int
    right_choices: int
    object_table: int
    word_table: int


class Extents(NamedTuple):
    samples: int
    rows: int
    joint_length: int
    read_length: int
    text_length: int
    most_words: int
    most_steps: int


class Shape(NamedTuple):
    totals: Totals
    extents: Extents


def shape_of(batch: M4CBatch) -> Shape:
    objects = len(batch.objects.rows if batch.objects.repeats is None else batch.objects.repeats)
    totals = Totals(
        text=len(batch.joint.slots) - objects - len(batch.read.slots),
        objects=objects,
        words=len(batch.words.rows),
        steps=len(batch.steps.grid.slots) if batch.steps else 0,
        right_choices=len(batch.steps.worth) if batch.steps else 0,
        object_table=_row_count(batch.tables.objects),
        word_table=_row_count(batch.tables.words),
    )
    extents = Extents(
        samples=len(batch.words.place),
        rows=len(batch.joint.sample),
        joint_length=batch.joint.sample.shape[1],
        read_length=batch.read.sample.shape[1],
        text_length=batch.text.grid.sample.shape[1] if batch.text.grid else 0,
        most_words=batch.words.place.shape[1],
        most_steps=batch.steps.previous.shape[1] if batch.steps else 0,
    )
    return Shape(totals, extents)


def shape_for(batches: Iterable[M4CBatch]) -> Shape:
    """Totals vary about their mean. Extents are mostly at a limit of the settings, so they get the largest seen."""
    seen, largest = (np.array(part) for part in zip(*map(shape_of, batches), strict=True))
    room = np.maximum(seen.max(axis=0), seen.mean(axis=0) + SPREADS * seen.std(axis=0))
    totals = Totals(*(aligned(int(total)) if total else 0 for total in room))
    extents = Extents(*largest.max(axis=0).tolist())

    def length(least: int, tokens: int, rows: int) -> int:  # every padding token needs a free cell
        return least and max(least, aligned(-(-tokens // rows)))

    return Shape(
        totals,
        extents._replace(
            joint_length=length(extents.joint_length, sum(totals[:4]), extents.rows),
            read_length=length(extents.read_length, totals.words + totals.steps, extents.rows),
            text_length=length(extents.text_length, totals.text, extents.samples),
            most_words=length(extents.most_words, totals.words, extents.samples),
            most_steps=length(extents.most_steps, totals.steps, extents.samples),
        ),
    )


def pad(batch: M4CBatch, shape: Shape) -> M4CBatch:
    """A batch that does not fit, or whose pages are read once, is given back as it is."""
    (have, own), (room, extents) = shape_of(batch), shape
    if batch.fields or any(size > limit for size, limit in zip((*have, *own), (*room, *extents), strict=True)):
        return batch
    if (room.words and not have.words) or (room.objects and not have.objects):  # padding repeats the table's first row
        return batch
    kinds = list(zip(have[:4], room[:4], strict=True))  # of tokens: how many there are, and how many there must be
    samples, words = extents.samples, (extents.samples, extents.most_words)
    text, first_pieces = batch.text.pieces.split([have.text, batch.text.pieces.shape[1] - have.text], dim=1)
    pieces = [_grow(text, 3, room.text), _grow(first_pieces, 3, room.words if first_pieces.numel() else 0)]
    objects = batch.objects.rows if batch.objects.repeats is None else batch.objects.rows[batch.objects.repeats]
    return replace(
        batch,
        tables=Tables(
            map_tensors(lambda column: _grow(column, room.object_table, column.shape[1]), batch.tables.objects),
            map_tensors(lambda column: _grow(column, room.word_table, column.shape[1]), batch.tables.words),
        ),
        text=Text(
            pieces=torch.cat(pieces, dim=1),
            grid=batch.text.grid and _grid(batch.text.grid, kinds[:1], samples, extents.text_length),
        ),
        objects=Objects(rows=_grow(objects, room.objects), repeats=None),
        words=Candidates(
            rows=_grow(batch.words.rows, room.words),
            edits=_grow(batch.words.edits, room.words),
            breaks=_grow(batch.words.breaks, room.words),
            grid=_grid(batch.words.grid, kinds[2:3], *words),
            place=_grow(batch.words.place, *words, value=-1),
            writes=None if batch.words.writes is None else _grow(batch.words.writes, *words),
        ),
        steps=batch.steps and _steps(batch.steps, kinds[3:], shape),
        joint=_grid(batch.joint, kinds, extents.rows, extents.joint_length),
        read=_grid(batch.read, kinds[2:], extents.rows, extents.read_length),
        padded=True,
    )


def _steps(steps: Steps, kinds: list[tuple[int, int]], shape: Shape) -> Steps:
    """The padding among the right choices gives the first step's PAD a worth of 0, which it has anyway."""
    table, right = (shape.extents.samples, shape.extents.most_steps), shape.totals.right_choices
    return Steps(
        grid=_grid(steps.grid, kinds, *table),
        previous=_grow(steps.previous, *table),
        right=_grow(steps.right, 2, right),
        worth=_grow(steps.worth, right),
    )


def _grid(grid: Grid, kinds: list[tuple[int, int]], rows: int, length: int) -> Grid:
    sample, old_length = _grow(grid.sample, rows, length, value=-1), grid.sample.shape[1]
    real = (grid.slots // old_length * length + grid.slots % old_length).split([have for have, _ in kinds])
    missing = [room - have for have, room in kinds]
    free = (sample.flatten() < 0).nonzero()[: sum(missing), 0].split(missing)
    slots = torch.cat([part for pair in zip(real, free, strict=True) for part in pair])
    return Grid(slots, sample, _grow(grid.step, rows, length, value=-1))


def _grow(x: Tensor, *sizes: int, value: int = 0) -> Tensor:
    after = [size - now for size, now in zip(sizes, x.shape, strict=True)]
    return F.pad(x, [side for count in reversed(after) for side in (0, count)], value=value) if any(after) else x


def _row_count(features: Features) -> int:
    return max(map(len, tensors_of(features)), default=0)
