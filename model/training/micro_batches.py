"""Chooses how many questions are computed at a time. The gradient is the same for any number, but the memory is not."""

from dataclasses import replace

from m4c.model.data.loader import Updates
from m4c.model.networks.network import Network
from m4c.model.training.precision import training_dtype
from m4c.pipeline.base.errors import UserError, say

CPU_BYTES = 150_000_000  # of activations at a time, beside as many as the trained weights have


def with_micro_batch(updates: Updates, network: Network) -> Updates:
    device = updates.processes.device
    if not network.splittable:
        return _whole(updates, network.settings.network)
    if device.type != "cpu":
        return updates
    # Each micro-batch costs a pass over the weights, so a larger network gets larger ones.
    room = CPU_BYTES + sum(parameter.nbytes for parameter in network.parameters() if parameter.requires_grad)
    numbers = room / training_dtype(updates.settings, device).itemsize
    return replace(updates, load=lambda batch: network.kept_numbers(batch) / numbers)


def _whole(updates: Updates, name: str) -> Updates:
    """Batch norm on a part of a batch would give another gradient."""
    if updates.processes.count > 1:
        raise UserError(f"{name} uses batch norm, so its batches cannot be split. Train it with one process.")
    if updates.settings.micro_batch < updates.batch_size:
        say(f"{name} uses batch norm, so it gets whole batches. To save memory, lower train.batch_size.")
    return replace(updates, settings=updates.settings.model_copy(update={"micro_batch": updates.batch_size}))
