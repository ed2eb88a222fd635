"""One update of the weights: the gradient over all micro-batches and processes, clipping, and the schedule."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from m4c.model.networks.batch import TypedBatch, count_of
from m4c.model.networks.network import Network
from m4c.model.networks.replay import Execution, Replay, compiler
from m4c.model.training.precision import autocast, training_dtype
from m4c.model.training.processes import Processes
from m4c.model.training.settings import TrainSettings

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


class Optimiser:
    """Padded batches are replayed, as `execution` says. `resident` holds the features that stay on the device."""

    def __init__(
        self,
        network: Network,
        settings: TrainSettings,
        processes: Processes,
        execution: Execution = "plain",
        resident: Any = None,
    ) -> None:
        self.settings, self.processes = settings, processes
        self.dtype = training_dtype(settings, processes.device)
        self.scaler = torch.amp.GradScaler(processes.device.type, enabled=self.dtype == torch.float16)
        self.fixed_network = compiler(execution)(network)
        self.replay = Replay(self._gradients, processes.device, resident)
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

    def update(self, batches: Sequence[Any], lr: float) -> tuple[Tensor, Tensor]:
        """Gives this process's share of the loss, and the gradient's norm. Both stay on the device."""
        device, processes = self.processes.device, self.processes
        count = torch.full((), float(sum(map(count_of, batches))), device=device)
        count = processes.add_up(count).clamp(min=1)
        weight = self.scaler.scale(processes.count / count)  # the processes' gradients are averaged
        loss = torch.zeros((), device=device)
        for batch in batches:
            replayed = isinstance(batch, TypedBatch) and batch.padded
            loss += (self._add_replayed if replayed else self._add)(batch, weight, last=batch is batches[-1]) / count
        return loss, self._step(lr)

    def _add(self, batch: Any, weight: Tensor, last: bool) -> Tensor:
        """Adds the batch's gradient to the parameters', and gives its loss."""
        network = self.network
        shared = isinstance(network, nn.parallel.DistributedDataParallel) and not last
        with network.no_sync() if shared else nullcontext():  # type: ignore[operator]
            return self._backward(network, batch, weight)

    def _add_replayed(self, batch: Any, weight: Tensor, last: bool) -> Tensor:
        loss, gradients = self.replay(batch=batch, weight=weight)
        for parameter, gradient in zip(self.parameters.values(), gradients, strict=True):
            if gradient is not None and parameter.grad is not None:
                parameter.grad += gradient
            elif gradient is not None:
                parameter.grad = gradient if last else gradient.clone()  # the next replay overwrites it
        return loss

    def _gradients(self, batch: Any, weight: Tensor) -> tuple[Tensor, list[Tensor | None]]:
        """What is replayed: the batch's loss and gradients, with the parameters' own left as they were."""
        earlier = self._swap_gradients([None] * len(self.parameters))
        return self._backward(self.fixed_network, batch, weight), self._swap_gradients(earlier)

    def _swap_gradients(self, gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
        earlier = [parameter.grad for parameter in self.parameters.values()]
        for parameter, gradient in zip(self.parameters.values(), gradients, strict=True):
            parameter.grad = gradient
        return earlier

    def _backward(self, network: nn.Module, batch: Any, weight: Tensor) -> Tensor:
        with autocast(self.processes.device, self.dtype):
            loss = network(batch)
        (loss * weight).backward()
        return loss.detach()

    def _step(self, lr: float) -> Tensor:
        self.scaler.unscale_(self.torch)
        gradients = [parameter.grad for parameter in self.parameters.values() if parameter.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if self.settings.clip != "none":
            nn.utils.clip_grads_with_norm_(self.parameters.values(), self.settings.clip, norm, foreach=True)
        for group in self.torch.param_groups:
            group["lr"] = lr * group["factor"]
        self.scaler.step(self.torch)
        self.scaler.update()
        self.torch.zero_grad()
        # In float16 an overflow is routine: the update is skipped, and the loss gets a smaller scale.
        return norm.nan_to_num(0, 0) if self.scaler.is_enabled() else norm

    def tensors(self) -> dict[str, Tensor]:
        state = self.torch.state_dict()["state"]
        tensors = {f"{index}.{name}": tensor for index, own in state.items() for name, tensor in own.items()}
        scaler = self.scaler.state_dict()
        return tensors | {f"scaler.{name}": torch.tensor(value) for name, value in scaler.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, name = key.split(".")
            parts.setdefault(part, {})[name] = tensor
        if scaler := parts.pop("scaler", None):
            self.scaler.load_state_dict({name: tensor.item() for name, tensor in scaler.items()})
        self.torch.load_state_dict(self.torch.state_dict() | {"state": {int(i): own for i, own in parts.items()}})
