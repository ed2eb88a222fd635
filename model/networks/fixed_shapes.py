"""What a network offers if its features can stay on the GPU and its work can be replayed as CUDA graphs."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from m4c.model.networks.network import Batcher, Example, Network, Prediction
from m4c.pipeline.store.records import Record


class TableBatcher(Batcher, Protocol):
    """Its batches are dataclasses with the features in a field `tables`; all the rest only points into those."""

    def hold(self, read: Callable[[int], Record], images: int, device: torch.device, room: float) -> Any:
        """Tables of all those images on the device, and each image's span in them. None if over `room` bytes."""

    def refer(self, examples: Sequence[Example], spans: Sequence[Any], rng: np.random.Generator | None) -> Any:
        """A batch that points into such tables and has none itself. The records need only their `ocr` stage."""

    def shape_for(self, batches: Iterable[Any]) -> Any:
        """A shape that nearly all batches like these fit."""

    def pad(self, batch: Any, shape: Any) -> Any:
        """The batch in that shape, with `padded` set and the same results. One that does not fit is left as it is."""


class FixedShapeNetwork(Network):
    """On a padded batch, `forward` never waits for the device."""

    batcher: TableBatcher
    # Whether that is used without being asked for. It is not inherited, since a subclass's own code may not allow it.
    replayable = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.replayable = vars(cls).get("replayable", False)

    def answer(self, batch: Any) -> list[Prediction]:
        return self.predictions(batch, self.decode(batch))

    @abstractmethod
    def decode(self, batch: Any) -> tuple[Tensor, ...]:
        """The part of answering that runs on the device."""

    @abstractmethod
    def fixed_decoder(self, prepare: Callable[[Any], Any]) -> Callable[[Any], tuple[Tensor, ...]]:
        """`decode` for padded batches, which never waits. `prepare` is applied to the parts worth compiling."""

    @abstractmethod
    def predictions(self, batch: Any, decoded: tuple[Tensor, ...]) -> list[Prediction]:
        """One for each example."""
