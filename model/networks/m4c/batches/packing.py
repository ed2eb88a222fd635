"""Works out every index that the network needs, off the device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from m4c.model.networks.m4c.batches.batch import Candidates, Fields, M4CBatch, Objects, Steps, Tables, Text
from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.features import Span
from m4c.model.networks.m4c.batches.rows import BRANCH, Grid, count_up, lay_out, share_rows
from m4c.model.networks.m4c.batches.targets import Target
from m4c.model.networks.m4c.batches.vocabulary import START


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One question, in the network's terms."""

    question: list[int]  # its pieces
    span: Span
    words: list[Candidate]
    word_pieces: list[list[int]]  # of each word; empty if the network reads none
    writes: list[int]  # for answering: for each word, the first choice that writes the same text
    target: Target | None  # for training


def pack(samples: Sequence[Sample], tables: Tables, *, positions: int, question_layers: bool, once: bool) -> M4CBatch:
    """Either all samples have a target, or none has. With `once`, questions about one page share its tokens."""
    page = _page_numbers(samples) if once else list(range(len(samples)))
    if samples[0].target:  # a page's steps lie together
        page, samples = sorted(page), [samples[index] for index in np.argsort(page, kind="stable")]
    firsts = [samples[index] for index in np.unique(page, return_index=True)[1]]
    pages = [replace(sample, question=sample.question[:1]) for sample in firsts] if once else samples
    pieces, text = _pieces(pages, positions)
    inputs = [text, [len(one.span.objects) for one in pages], [len(one.words) for one in pages]]
    targets = [sample.target for sample in samples if sample.target]
    steps, numbers, rows = [], None, None
    if lengths := [len(target.right) for target in targets]:
        steps = np.bincount(page, lengths).astype(int).tolist()
        numbers = count_up(lengths) + BRANCH * np.repeat(count_up(np.bincount(page)), lengths)
        rows = share_rows(np.sum([*inputs, steps], axis=0).tolist())  # decoding keeps a row for each sample
    return M4CBatch(
        tables=tables,
        text=Text(pieces=pieces, grid=lay_out([text]) if question_layers else None),
        objects=_objects([one.span.objects for one in pages]),
        words=_candidates(pages, answering=not targets),
        steps=_steps(targets) if targets else None,
        joint=lay_out(inputs, steps, rows, numbers=numbers),
        read=lay_out(inputs[2:], steps, rows, numbers=numbers),
        count=sum(steps),
        candidates=[] if targets else [sample.words for sample in samples],
        fields=_fields(samples, page) if once else None,
    )


def _page_numbers(samples: Sequence[Sample]) -> list[int]:
    numbers: dict[tuple[range, tuple[int, ...]], int] = {}
    return [numbers.setdefault((sample.span.objects, tuple(sample.span.words)), len(numbers)) for sample in samples]


def _fields(samples: Sequence[Sample], page: list[int]) -> Fields:
    """A question's first and last pieces only mark its ends."""
    pieces = [sample.question[1:-1] for sample in samples]
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return Fields(page=_indices(page), pieces=_indices([one for own in pieces for one in own]), starts=_indices(starts))


def _pieces(samples: Sequence[Sample], positions: int) -> tuple[Tensor, list[int]]:
    """A word's first piece is added to the word's own token; further pieces follow the question as tokens."""
    text: list[tuple[int, int, int]] = []
    firsts: list[tuple[int, int, int]] = []
    counts = []
    for sample in samples:
        before = len(text)
        text += [(piece, position, 0) for position, piece in enumerate(sample.question)]
        position = len(sample.question)
        for pieces in sample.word_pieces:
            for index, piece in enumerate(pieces):
                (text if index else firsts).append((piece, min(position, positions - 1), 1))
                position += 1
        counts.append(len(text) - before)
    return _indices(text + firsts).T.contiguous(), counts


def _objects(spans: list[range]) -> Objects:
    """An image's objects are embedded once, however many of the questions are about it."""
    rows = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    if len({span for span in spans if span}) == sum(map(bool, spans)):
        return Objects(rows=_indices(rows), repeats=None)
    distinct, repeats = np.unique(rows, return_inverse=True)
    return Objects(rows=_indices(distinct), repeats=_indices(repeats))


def _candidates(samples: Sequence[Sample], answering: bool) -> Candidates:
    grid = lay_out([[len(sample.words) for sample in samples]])
    words = [word for sample in samples for word in sample.words]
    return Candidates(
        rows=_indices([sample.span.words[word.token] for sample in samples for word in sample.words]),
        edits=_indices([word.edits for word in words]),
        breaks=_indices([word.breaks for word in words]),
        grid=grid,
        place=_table(grid, [word.place for word in words], empty=-1),
        writes=_table(grid, [choice for sample in samples for choice in sample.writes]) if answering else None,
    )


def _steps(targets: list[Target]) -> Steps:
    grid = lay_out([[len(target.right) for target in targets]], align=False)
    steps = [right for target in targets for right in target.right]
    previous = [choice for target in targets for choice in [START, *target.choices][: len(target.right)]]
    right = _indices([(step, choice) for step, choices in enumerate(steps) for choice in choices])
    return Steps(
        grid=grid,
        previous=_table(grid, previous),
        right=right.view(-1, 2).T.contiguous(),
        worth=torch.tensor([worth for choices in steps for worth in choices.values()], dtype=torch.float32),
    )


def _table(grid: Grid, values: list[int], empty: int = 0) -> Tensor:
    return torch.full(grid.sample.shape, empty).put_(grid.slots, _indices(values))


def _indices(values: Sequence[int] | Sequence[tuple[int, ...]] | np.ndarray) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.int64))
