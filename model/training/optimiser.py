"""One update of the weights: the gradient over all micro-batches and processes, clipping, and the schedule."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from m4c.model.networks.batch import count_of
from m4c.model.networks.network import Batch, Network
from m4c.model.training.processes import Processes
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.base.memory import keep_freed_memory

WARMUP_START = 0.2


def rate(settings: TrainSettings, done: int, total: int, epoch: int) -> float:
    """The learning rate after `done` of `total` updates."""
    if settings.schedule == "table":
        return settings.lr * settings.epoch_factors[min(epoch, len(settings.epoch_factors) - 1)]
    warmup = min(settings.warmup, total // 10) if settings.schedule == "linear" else settings.warmup
    if done < warmup:
        return settings.lr * (WARMUP_START + (1 - WARMUP_START) * done / warmup)
    if settings.schedule == "linear":
        return settings.lr * (total - done) / (total - warmup)
    return settings.lr * settings.decay ** sum(milestone <= done for milestone in settings.milestones)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype != torch.float32)


class Optimiser:
    def __init__(self, network: Network, settings: TrainSettings, processes: Processes) -> None:
        keep_freed_memory()
        self.settings, self.processes = settings, processes
        self.dtype = choose_dtype(settings.precision, processes.device)
        self.parameters = {name: p for name, p in network.named_parameters() if p.requires_grad}
        self.network: nn.Module = network
        if processes.count > 1:
            self.network = nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.parameters.items():
            decay = settings.weight_decay if settings.optimiser == "adamw" and parameter.ndim > 1 else 0.0
            groups.setdefault((network.rate_factor(name), decay), []).append(parameter)
        options = [{"params": own, "factor": factor, "weight_decay": decay} for (factor, decay), own in groups.items()]
        self.torch: torch.optim.Optimizer
        if settings.optimiser == "adamax":
            self.torch = torch.optim.Adamax(options, foreach=True)
        else:
            self.torch = torch.optim.AdamW(options, fused=True)  # without decay it is Adam

    def update(self, batches: Sequence[Batch], lr: float) -> tuple[Tensor, Tensor]:
        """Gives this process's share of the loss, and the gradient's norm. Both stay on the device."""
        device, processes = self.processes.device, self.processes
        count = torch.full((), float(sum(map(count_of, batches))), device=device)
        count = processes.add_up(count).clamp(min=1)
        loss = torch.zeros((), device=device)
        for batch in batches:
            shared = isinstance(self.network, nn.parallel.DistributedDataParallel) and batch is not batches[-1]
            with self.network.no_sync() if shared else nullcontext():  # type: ignore[operator]
                with autocast(device, self.dtype):
                    part = self.network(batch) / count
                (part * processes.count).backward()  # the processes' gradients are averaged
            loss += part.detach()
        norm = nn.utils.clip_grad_norm_(self.parameters.values(), self.settings.clip, foreach=True)
        for group in self.torch.param_groups:
            group["lr"] = lr * group["factor"]
        self.torch.step()
        self.torch.zero_grad()
        return loss, norm

    def tensors(self) -> dict[str, Tensor]:
        state = self.torch.state_dict()["state"]
        return {f"{index}.{name}": tensor for index, own in state.items() for name, tensor in own.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = tensor
        self.torch.load_state_dict(self.torch.state_dict() | {"state": state})
