"""What can be done with any network's batch, be it a dict or a dataclass."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


class TypedBatch:
    """The base of a dataclass that is a batch, or a part of one. Its tensors move to the device as a dict's do."""

    padded = False  # whether it has the fixed shape, which is replayed


def map_tensors[B](change: Callable[[Any], Any], batch: B, kind: type = Tensor) -> B:
    """The batch with each value of that `kind` changed, at any depth. Lists are not looked into."""
    value: Any = batch
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, dict):
        value = {name: map_tensors(change, part, kind) for name, part in value.items()}
    elif isinstance(value, TypedBatch):
        value = type(value)(**map_tensors(change, vars(value), kind))
    return value


def tensors_of(batch: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, batch)
    return found


def count_of(batch: Any) -> int:
    """What a training batch's summed loss is divided by. It is 0 if the batch teaches nothing."""
    return batch["count"] if isinstance(batch, dict) else batch.count
