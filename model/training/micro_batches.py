"""Chooses how many questions are computed at a time. The gradient is the same for any number, but the memory is not."""

from dataclasses import replace

from m4c.model.data.loader import Updates
from m4c.model.networks.network import Network
from m4c.model.training.precision import training_dtype
from m4c.pipeline.base.errors import UserError, say

CPU_BYTES = 150_000_000  # of activations at a time, beside as many as the trained weights have
SAMPLE = 5  # updates whose batches are measured


def with_micro_batch(updates: Updates, network: Network) -> Updates:
    size = _within_memory(updates, network) if network.splittable else _whole(updates, network.settings.network)
    return replace(updates, settings=updates.settings.model_copy(update={"micro_batch": size}))


def _within_memory(updates: Updates, network: Network) -> int:
    settings, device = updates.settings, updates.processes.device
    if device.type != "cpu":
        return settings.micro_batch
    numbers = max(network.kept_numbers(batch) for step in range(SAMPLE) for batch in updates(step))
    needed = numbers * training_dtype(settings, device).itemsize
    # Each micro-batch costs a pass over the weights, so a larger network gets larger ones.
    room = CPU_BYTES + sum(parameter.nbytes for parameter in network.parameters() if parameter.requires_grad)
    return settings.micro_batch if needed <= room else max(1, len(updates.micro_batches(0)[0]) * room // needed)


def _whole(updates: Updates, name: str) -> int:
    """Batch norm on a part of a batch would give another gradient."""
    if updates.processes.count > 1:
        raise UserError(f"{name} uses batch norm, so its batches cannot be split. Train it with one process.")
    if updates.settings.micro_batch < updates.batch_size:
        say(f"{name} uses batch norm, so it gets whole batches. To save memory, lower train.batch_size.")
    return updates.batch_size
