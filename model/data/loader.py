"""Reads batches from stores and brings them to the device."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from m4c.model.data.examples import Item, read_examples
from m4c.model.networks.batch import B, map_tensors
from m4c.model.networks.network import Batch, Batcher
from m4c.model.training.processes import Processes
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.store.records import Stage

MOST_WORKERS = 8


@dataclass
class Updates(Dataset[list[Batch]]):
    """Item i is this process's micro-batches of update i. It depends on the seed and i alone, so a run can resume."""

    items: Sequence[Item]
    stages: Sequence[Stage]
    batcher: Batcher
    settings: TrainSettings
    processes: Processes

    @property
    def batch_size(self) -> int:
        return min(self.settings.batch_size, len(self.items))

    def __getitem__(self, step: int) -> list[Batch]:
        seed, size = self.settings.seed, len(self.items)
        drawn = range(step * self.batch_size, (step + 1) * self.batch_size)[self.processes.rank :: self.processes.count]
        items = [self.items[_shuffled(seed, index // size, size)[index % size]] for index in drawn]
        parts = -(-len(items) // self.settings.micro_batch)
        return [
            self.batcher(read_examples(items[part::parts], self.stages), np.random.default_rng([seed, step]))
            for part in range(parts)
        ]


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, size]).permutation(size)


def prefetched(updates: Updates, steps: range) -> Iterator[list[Batch]]:
    """A GPU is fed by worker processes, through pinned memory. On a CPU they would only take its cores."""
    device = updates.processes.device
    spare = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 1
    workers = max(0, min(MOST_WORKERS, spare)) if device.type == "cuda" else 0
    loader = DataLoader(
        updates, batch_size=None, sampler=steps, num_workers=workers, pin_memory=bool(workers), collate_fn=_as_it_is
    )
    for batches in loader:
        yield [to_device(batch, device) for batch in batches]


def _as_it_is(batches: Any) -> Any:
    return batches


def to_device(batch: B, device: torch.device) -> B:
    return map_tensors(lambda tensor: tensor.to(device, non_blocking=True), batch)
