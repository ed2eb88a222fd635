"""Keeps a GPU busy: the features stay on it where they fit, and batches get the one shape that is replayed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from m4c.model.data.examples import Item, read_examples
from m4c.model.data.loader import Updates, prefetched
from m4c.model.networks.fixed_shapes import FixedShapeNetwork, TableBatcher
from m4c.model.networks.network import Batcher, Network, Prediction
from m4c.model.networks.replay import Execution, Replay, compiler
from m4c.model.training.precision import autocast
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Record, Stage

RESIDENT_SHARE = 0.5  # of the GPU's free memory that the features may take
TRAINING_SAMPLE, ANSWERING_SAMPLE = 48, 6  # steps whose batches decide the shape

Make = Callable[[int], list[Any]]  # a step's batches; pickled for the loader's workers


class TrainingFeed:
    """Each update's micro-batches, on the device."""

    def __init__(self, network: Network, updates: Updates, execution: Execution) -> None:
        self.device, self.overlap = updates.processes.device, execution != "plain"
        self.make: Make = updates
        self.tables: Any = None  # of all training images, if they stay on the device
        wanted = updates.settings.resident
        if not isinstance(network, FixedShapeNetwork):
            if wanted is True:
                raise UserError(
                    f"{network.settings.network} cannot keep features on the device. Set train.resident=false."
                )
            return
        if wanted is True:
            self._hold(network.batcher, updates, room=math.inf)
        elif wanted and network.replayable and self.device.type == "cuda":
            self._hold(network.batcher, updates, room=RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0])
        if execution != "plain":
            self.make = _Padded.fitted(self.make, network.batcher, range(TRAINING_SAMPLE))

    def _hold(self, batcher: TableBatcher, updates: Updates, room: float) -> None:
        numbers: dict[Any, int] = {}
        images = [numbers.setdefault((store, question.image), len(numbers)) for question, store in updates.items]
        sources = list(numbers)

        def read(image: int) -> Record:
            store, name = sources[image]
            return store.read(name, updates.stages)

        if held := batcher.hold(read, len(sources), self.device, room):
            self.tables, spans = held
            self.make = _Referring(updates, batcher, [spans[image] for image in images])

    def __call__(self, steps: range) -> Iterator[list[Any]]:
        for batches in prefetched(self.make, steps, self.device, self.overlap):
            yield batches if self.tables is None else [replace(batch, tables=self.tables) for batch in batches]


class ReplayedAnswers:
    """Answers many groups of questions. One pass reads each image once, so the features are streamed."""

    def __init__(self, network: Network, device: torch.device, dtype: torch.dtype, execution: Execution) -> None:
        assert isinstance(network, FixedShapeNetwork)
        self.network, self.device, self.dtype = network, device, dtype
        self.replay = Replay(partial(self._run, network.fixed_decoder(compiler(execution)), device, dtype), device)
        self.shape: Any = None

    def __call__(self, groups: Sequence[Sequence[Item]], stages: Sequence[Stage]) -> Iterator[list[Prediction]]:
        return map(self.answer, self.batches(groups, stages))

    def batches(self, groups: Sequence[Sequence[Item]], stages: Sequence[Stage]) -> Iterator[Any]:
        batcher, steps = self.network.batcher, range(len(groups))
        make = _Groups(groups, stages, batcher)
        self.shape = self.shape or _Padded.fitted(make, batcher, steps[:: 1 + len(steps) // ANSWERING_SAMPLE]).shape
        padded = _Padded(make, batcher, self.shape)
        return (batch for (batch,) in prefetched(padded, steps, self.device, overlap=True))

    def decode(self, batch: Any) -> tuple[Tensor, ...]:
        if batch.padded:
            return self.replay(batch=batch)
        return self._run(self.network.decode, self.device, self.dtype, batch)

    @staticmethod
    def _run(decode: Callable[[Any], Any], device: torch.device, dtype: torch.dtype, batch: Any) -> tuple[Tensor, ...]:
        with torch.no_grad(), autocast(device, dtype):  # inside the graph, or it would read casts that have been freed
            return decode(batch)

    def answer(self, batch: Any) -> list[Prediction]:
        return self.network.predictions(batch, self.decode(batch))


@dataclass(frozen=True)
class _Groups:
    groups: Sequence[Sequence[Item]]
    stages: Sequence[Stage]
    batcher: Batcher

    def __call__(self, step: int) -> list[Any]:
        return [self.batcher(read_examples(self.groups[step], self.stages), None)]


@dataclass(frozen=True)
class _Referring:
    """Batches that are only indices into the resident tables."""

    updates: Updates
    batcher: TableBatcher
    spans: list[Any]  # of each item

    def __call__(self, step: int) -> list[Any]:
        batches = []
        for indices in self.updates.micro_batches(step):
            examples = read_examples([self.updates.items[index] for index in indices], ["ocr"])
            batches.append(self.batcher.refer(examples, [self.spans[i] for i in indices], self.updates.rng(step)))
        return batches


@dataclass(frozen=True)
class _Padded:
    make: Make
    batcher: TableBatcher
    shape: Any

    @classmethod
    def fitted(cls, make: Make, batcher: TableBatcher, sample: range) -> "_Padded":
        return cls(make, batcher, batcher.shape_for(batch for step in sample for batch in make(step)))

    def __call__(self, step: int) -> list[Any]:
        return [self.batcher.pad(batch, self.shape) for batch in self.make(step)]
