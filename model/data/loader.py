"""Reads batches from stores and brings them to the device."""

import math
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from m4c.model.data.examples import Item, read_examples
from m4c.model.data.parcel import Parcel
from m4c.model.networks.batch import map_tensors
from m4c.model.networks.network import Batcher
from m4c.model.training.processes import Processes, own_cores, processes_here
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.errors import say
from m4c.pipeline.store.records import Stage

MOST_WORKERS = 8
READ_AHEAD = 2  # lists of batches, for each worker
SHARED_MEMORY = Path("/dev/shm")


def _no_load(batch: Any) -> float:
    return 0


@dataclass(frozen=True)
class Updates:
    """Which questions this process has in each update. Only the seed and the step decide, so a run can resume."""

    items: Sequence[Item]
    stages: Sequence[Stage]
    batcher: Batcher
    settings: TrainSettings
    processes: Processes
    load: Callable[[Any], float] = field(default=_no_load)  # a batch's share of the memory; one over 1 is split

    @property
    def batch_size(self) -> int:
        return min(self.settings.batch_size, len(self.items))

    def micro_batches(self, step: int) -> list[list[int]]:
        """Indices into `items`."""
        seed, size = self.settings.seed, len(self.items)
        drawn = range(step * self.batch_size, (step + 1) * self.batch_size)[self.processes.rank :: self.processes.count]
        indices = [int(_shuffled(seed, index // size, self._groups)[index % size]) for index in drawn]
        return _split(indices, -(-len(indices) // self.settings.micro_batch))

    @cached_property
    def _groups(self) -> "_Groups":
        """Questions are shuffled one by one, or image by image if the batcher says `by_image`."""
        if not getattr(self.batcher, "by_image", False):
            return _Groups(np.arange(len(self.items)))
        numbers: dict[tuple[int, str], int] = {}
        return _Groups(np.array([numbers.setdefault((id(store), q.image), len(numbers)) for q, store in self.items]))

    def rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, step])

    def __call__(self, step: int) -> list[Any]:
        return [batch for indices in self.micro_batches(step) for batch in self._batches(indices, step)]

    def _batches(self, indices: list[int], step: int) -> list[Any]:
        batch = self.batcher(read_examples([self.items[index] for index in indices], self.stages), self.rng(step))
        parts = min(len(indices), math.ceil(self.load(batch)))
        if parts <= 1:
            return [batch]
        return [batch for part in _split(indices, parts) for batch in self._batches(part, step)]


@dataclass(frozen=True, eq=False)
class _Groups:
    of_item: np.ndarray  # numbered from 0


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, groups: _Groups) -> np.ndarray:
    count = int(groups.of_item.max()) + 1
    turn = np.argsort(np.random.default_rng([seed, epoch, count]).permutation(count))
    return np.argsort(turn[groups.of_item], kind="stable")


def _split(indices: list[int], parts: int) -> list[list[int]]:
    return [part.tolist() for part in np.array_split(indices, parts)]


def prefetched(
    make: Callable[[int], list[Any]], steps: range, device: torch.device, overlap: bool = False
) -> Iterator[list[Any]]:
    """The batches that `make` gives for each step, on the device. With `overlap`, copies run beside its work."""
    workers, gpu = worker_count(device), device.type == "cuda"
    if not workers:
        for step in steps:
            yield [to_device(batch, device) for batch in make(step)]
        return
    # A worker that finds shared memory full is never heard of again, so each list of batches has only its share.
    shared_room = free_shared_memory() // (processes_here() * 2 * (workers * READ_AHEAD + 2))
    loader = DataLoader(
        _Parcels(make, shared_room),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        prefetch_factor=READ_AHEAD,
        pin_memory=gpu,
        collate_fn=list,
        generator=torch.Generator(),  # else it draws from the one that dropout uses
    )
    # With this priority it is never one of the streams that graphs are captured on.
    stream = torch.cuda.Stream(device, priority=-1) if gpu and overlap else None
    for parcels in loader:
        if sum(len(parcel.data) for parcel in parcels) > shared_room:
            _say_once(f"{SHARED_MEMORY} is small, so batches come slowly. In Docker, add --shm-size=4g.")
        yield [parcel.open(device, stream) for parcel in parcels]


def worker_count(device: torch.device) -> int:
    """A GPU is fed by worker processes. On a CPU they would only take its cores."""
    return min(MOST_WORKERS, own_cores() - 1) if device.type == "cuda" else 0


def free_shared_memory() -> int:
    return shutil.disk_usage(SHARED_MEMORY).free if os.access(SHARED_MEMORY, os.W_OK) else 0


@dataclass(frozen=True)
class _Parcels(Dataset[list[Parcel]]):
    make: Callable[[int], list[Any]]
    shared_room: int

    def __getitem__(self, step: int) -> list[Parcel]:
        batches = self.make(step)
        return [Parcel.of(batch, self.shared_room // len(batches)) for batch in batches]


@lru_cache
def _say_once(message: str) -> None:
    say(message)


def to_device[B](batch: B, device: torch.device) -> B:
    return map_tensors(lambda tensor: tensor.to(device, non_blocking=True), batch)
