"""Reads a long page or a document in overlapping windows, each of which the network takes for a whole image."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from m4c.model.networks.network import Example, Prediction
from m4c.pipeline.store.records import Ocr, Record

OVERLAP = 0.25  # of a window; an answer no longer than that lies whole in one
Turn = tuple[int, range | None]  # an example, and one of its windows; None for all of it


def windows_of(ocr: Ocr | None, size: int) -> list[range]:
    """The words of each window. None spans two pages, since a box says where a word is on its own page."""
    count = len(ocr.tokens) if ocr else 0
    turns = [] if ocr is None or ocr.pages is None else (np.flatnonzero(np.diff(ocr.pages)) + 1).tolist()
    windows = []
    for first, stop in itertools.pairwise([0, *turns, count]):
        starts = range(first, stop - size, max(1, size - int(OVERLAP * size)))
        windows += [*(range(start, start + size) for start in starts), range(max(first, stop - size), stop)]
    return windows


def with_words(record: Record, kept: Sequence[int]) -> Record:
    """The record as if only those words had been read."""
    ocr, regions, words = record.ocr, record.regions, record.words
    if ocr is None or len(kept) == len(ocr.tokens):
        return record
    rows = np.asarray(kept, np.int64)

    def chosen(stage: Any, *names: str) -> Any:
        arrays = {name: getattr(stage, name, None) for name in names}
        return stage and replace(stage, **{name: array[rows] for name, array in arrays.items() if array is not None})

    return replace(
        record,
        ocr=replace(chosen(ocr, "boxes", "confidences", "lines", "pages"), tokens=[ocr.tokens[row] for row in kept]),
        regions=chosen(regions, "word_appearance"),
        words=chosen(words, "fasttext", "phoc", "extra"),
    )


def in_turns(windows: Sequence[Sequence[range]]) -> list[Turn]:
    """Every example's first window, then every second one, so that questions about one window are neighbours."""
    ranks = range(max([1, *map(len, windows)]))
    return [
        (i, own[rank] if own else None) for rank in ranks for i, own in enumerate(windows) if rank < max(1, len(own))
    ]


def views(examples: Sequence[Example], turns: Sequence[Turn]) -> Iterator[Example]:
    for (_, window), group in itertools.groupby(turns, lambda turn: (id(examples[turn[0]].record), turn[1])):
        asked = [examples[index] for index, _ in group]
        record = asked[0].record if window is None else with_words(asked[0].record, window)
        yield from (Example(example.question, record) for example in asked)


def best_of(windows: Sequence[range], predictions: Sequence[Prediction]) -> Prediction:
    """The likeliest answer that any window gives. If none gives one, the most doubtful window speaks for all."""
    found = [(window, own) for window, own in zip(windows, predictions, strict=True) if own.status == "ok"]
    if not found:
        return min(predictions, key=lambda own: own.confidence)
    window, best = max(found, key=lambda pair: pair[1].confidence)
    words = tuple(word if word.token is None else replace(word, token=window[word.token]) for word in best.words)
    return replace(best, words=words)
