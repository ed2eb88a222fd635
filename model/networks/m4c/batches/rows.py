"""Packing: a batch is one [tokens, width] matrix without padding, and a `Grid` says where each token sits in a table.

Only attention and the pointer need such tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from m4c.model.networks.batch import TypedBatch

# Rows are a whole number of vector registers long, so that their length never changes the order of a sum.
ALIGN = 16
BRANCH = 1 << 16  # the steps of a sample's second answer count from here, those of its third from twice that


@dataclass(frozen=True)
class Grid(TypedBatch):
    slots: Tensor  # [tokens]: row * length + column, each one different
    sample: Tensor  # [rows, length]: whose token sits there; -1 for none
    step: Tensor  # [rows, length]: 0 for question, objects and words; t + 1 for decoding step t

    def spread(self, x: Tensor) -> Tensor:
        """[tokens, width] -> [rows, length, width], zero where there is no token"""
        return _spread(x, self.slots, self.sample.numel()).unflatten(0, self.sample.shape)

    def collect(self, table: Tensor) -> Tensor:
        """[rows, length, width] -> [tokens, width]"""
        cells = table.flatten(0, 1)
        return _Collect.apply(cells, self.slots) if cells.requires_grad else cells.index_select(0, self.slots)


def _spread(x: Tensor, slots: Tensor, cells: int) -> Tensor:
    return x.new_zeros(cells, x.shape[1]).index_copy_(0, slots, x)


class _Collect(torch.autograd.Function):
    """No slot repeats, so the gradient is a plain copy. That of `index_select` is a sum, which a GPU does slowly."""

    @staticmethod
    def forward(context: Any, cells: Tensor, slots: Tensor) -> Tensor:
        context.save_for_backward(slots)
        context.cells = len(cells)
        return cells.index_select(0, slots)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _spread(gradient, context.saved_tensors[0], context.cells), None


def aligned(length: int) -> int:
    return max(ALIGN, -(-length // ALIGN) * ALIGN)


def share_rows(lengths: Sequence[int]) -> np.ndarray:
    """A row for each sample: longest first, into the first row that has room."""
    room = np.full(len(lengths), aligned(max(lengths)))
    rows = np.empty(len(lengths), np.int64)
    for sample in np.argsort(lengths, kind="stable")[::-1]:
        rows[sample] = np.argmax(room >= lengths[sample])
        room[rows[sample]] -= lengths[sample]
    return rows


def lay_out(
    inputs: Sequence[Sequence[int]],
    steps: Sequence[int] = (),
    rows: np.ndarray | None = None,
    align: bool = True,
    numbers: np.ndarray | None = None,
) -> Grid:
    """Tokens come kind by kind, `inputs[kind][sample]` of each, and then each sample's decoding `steps`.

    `rows` holds each sample's row. Without it, each has its own. `numbers` are the steps', if not 0, 1, 2 and so on.
    """
    counts = [*inputs, steps] if steps else inputs
    rows = np.arange(len(counts[0])) if rows is None else rows
    sample = np.concatenate([np.repeat(np.arange(len(rows)), count) for count in counts])
    step = np.zeros(len(sample), np.int64)
    if steps:
        step[len(step) - sum(steps) :] = (count_up(steps) if numbers is None else numbers) + 1
    lengths = np.bincount(rows[sample], minlength=rows.max() + 1)
    columns = np.empty(len(sample), np.int64)
    columns[np.argsort(rows[sample], kind="stable")] = count_up(lengths)
    longest = int(lengths.max())
    length = aligned(longest) if align else max(1, longest)
    tables = np.full((2, len(lengths), length), -1, np.int32)
    tables[:, rows[sample], columns] = sample, step
    return Grid(*map(torch.from_numpy, (rows[sample] * length + columns, tables[0], tables[1])))


def count_up(counts: Sequence[int] | np.ndarray) -> np.ndarray:
    """[2, 0, 3] -> [0, 1, 0, 1, 2]"""
    ends = np.cumsum(counts)
    return np.arange(ends[-1]) - np.repeat(ends - counts, counts)
