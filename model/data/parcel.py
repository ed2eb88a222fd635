"""A batch as one block of bytes. Between processes and on the way to a GPU, each tensor costs more than its bytes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from m4c.model.networks.batch import map_tensors

ALIGN = 64  # bytes


@dataclass(frozen=True)
class Place:
    start: int
    stop: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    def view(self, data: Tensor) -> Tensor:
        return data[self.start : self.stop].view(self.dtype).view(self.shape)


@dataclass(frozen=True)
class Parcel:
    layout: Any  # the batch, with a `Place` for each tensor
    data: Tensor | np.ndarray  # between processes, a tensor goes through shared memory and an array through a pipe

    @classmethod
    def of(cls, batch: Any, shared_room: int) -> Self:
        placed: list[tuple[Place, Tensor]] = []

        def place(tensor: Tensor) -> Place:
            start = -(-placed[-1][0].stop // ALIGN) * ALIGN if placed else 0
            placed.append((Place(start, start + tensor.nbytes, tensor.dtype, tuple(tensor.shape)), tensor))
            return placed[-1][0]

        layout = map_tensors(place, batch)
        data = torch.empty(placed[-1][0].stop if placed else 0, dtype=torch.uint8)
        for where, tensor in placed:
            where.view(data).copy_(tensor)
        return cls(layout, data if len(data) <= shared_room else data.numpy())

    def pin_memory(self) -> Self:
        """`DataLoader` calls this in a thread of its own."""
        return replace(self, data=torch.as_tensor(self.data).pin_memory())

    def open(self, device: torch.device, stream: torch.cuda.Stream | None) -> Any:
        """The batch on the device. On a `stream` of its own, the copy overlaps the work on earlier batches."""
        data = torch.as_tensor(self.data)
        if stream is None:
            data = data.to(device, non_blocking=True)
        else:
            with torch.cuda.stream(stream):
                data = data.to(device, non_blocking=True)
            torch.cuda.current_stream(device).wait_stream(stream)
            data.record_stream(torch.cuda.current_stream(device))
        return map_tensors(lambda place: place.view(data), self.layout, Place)
