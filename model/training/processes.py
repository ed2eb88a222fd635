"""The processes that `torchrun` started, or this one alone."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed

from m4c.pipeline.base.device import choose_device, usable_cores


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        """Only the first process writes and prints."""
        return self.rank == 0

    def gather[T](self, value: T) -> list[T]:
        """Every process's value, in rank order. It also waits for all of them."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def add_up(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor


def processes_here() -> int:
    """How many of the processes share this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def own_cores() -> int:
    """This process's share of the cores that the affinity mask and a container's quota allow."""
    return max(1, usable_cores() // processes_here())


def join(device_name: str) -> Processes:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Processes(device)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if not distributed.is_initialized():  # kept until the program ends: `compare` trains many times
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return Processes(device, distributed.get_rank(), distributed.get_world_size())
