"""The training loop, for every network: update, validate, keep the best, and save enough to resume."""

import copy
import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from m4c.model.data.feeds import TrainingFeed
from m4c.model.data.loader import Updates
from m4c.model.networks.network import Network
from m4c.model.networks.replay import Execution, choose_execution
from m4c.model.saved.folder import write_tensors
from m4c.model.training.memory import release_freed_memory
from m4c.model.training.meter import Meter
from m4c.model.training.micro_batches import with_micro_batch
from m4c.model.training.optimiser import Optimiser, rate
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.store.pages import Pages

CHECK_EVERY = 20  # updates; reading the loss makes the program wait for the GPU


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # since the last validation
    history: list[dict[str, float]] = field(default_factory=list)  # step, loss, accuracy and anls of each validation

    @property
    def best(self) -> dict[str, float]:
        """Of equal scores, the later."""
        return max(reversed(self.history), key=lambda row: row["accuracy"])


class Run:
    """One training run's state, and its checkpoint file."""

    def __init__(self, network: Network, updates: Updates, checkpoint: Path) -> None:
        updates = with_micro_batch(updates, network)
        self.settings, self.processes = updates.settings, updates.processes
        self.network, self.checkpoint = network.to(self.processes.device), checkpoint
        self.judged = copy.deepcopy(network) if self.settings.average else network  # what is validated and kept
        self.best: dict[str, Tensor] = {}
        self.progress = Progress()
        self.epoch_steps = len(updates.items) / updates.batch_size
        self.total = self.settings.steps
        if not self.total:
            self.epoch_steps = max(self.epoch_steps, self.settings.min_steps / self.settings.epochs)
            self.total = math.ceil(self.settings.epochs * self.epoch_steps)
        execution = self._execution()
        self.feed = TrainingFeed(network, updates, execution)
        self.optimiser = Optimiser(network, self.settings, self.processes, execution, self.feed.tables)
        if checkpoint.exists():
            self._restore()
        if len(set(self.processes.gather(self.progress.step))) > 1:
            raise UserError("Not every process can see the checkpoint. Put M4C_CACHE on a folder that they share.")

    def _execution(self) -> Execution:
        wanted = self.settings.execution
        if self.processes.count > 1:
            if wanted not in ("auto", "plain"):
                raise UserError(f"train.execution={wanted} works with one process only. Set it to auto.")
            return "plain"
        execution = choose_execution(wanted, self.network, self.processes.device, self.total)
        if execution == "compiled":
            say("The first update is compiled, which takes about a minute.")
        return execution

    def fit(self, validate: Callable[[Network], dict[str, Any]], log: Callable[[dict[str, float]], None]) -> Progress:
        """Train to the end. The network is left with its best weights."""
        settings, processes, progress = self.settings, self.processes, self.progress
        for row in progress.history:
            log(row)
        every = settings.validate_every
        interval = self.total if every == "end" else every or math.ceil(self.epoch_steps)
        steps = range(progress.step, progress.step if self._stalled() else self.total)
        saved_at, started = time.monotonic(), time.monotonic() - progress.seconds
        unread = torch.zeros(2, device=processes.device)  # loss and gradient norm, summed since the last check
        self.network.train()
        meter = Meter(steps.start, self.total, shown=processes.first)
        for step, batches in zip(steps, self.feed(steps), strict=True):
            _seed(hash((settings.seed, step, processes.rank)), processes.device)  # dropout then needs no saved state
            lr = rate(settings, step, self.total, int(step / self.epoch_steps))
            unread += torch.stack(self.optimiser.update(batches, lr))
            self._average(step)
            Pages.give_back()  # much more of a store is mapped than is read, and it counts as this process's memory
            meter.advance()
            progress.step = step + 1
            validating = progress.step % interval == 0 or progress.step == self.total
            if not validating and progress.step % CHECK_EVERY:
                continue
            loss, norm = processes.add_up(unread).tolist()
            unread.zero_()
            if not math.isfinite(loss + norm):
                raise UserError(
                    f"The loss stopped being a finite number by update {progress.step}. Lower train.lr, or look for "
                    "broken features. The last good checkpoint is untouched."
                )
            progress.loss_sum += loss
            if validating:
                log(self._validate(validate))
            progress.seconds = time.monotonic() - started
            if self._stalled() or progress.step == self.total:
                break
            if time.monotonic() - saved_at >= settings.checkpoint_seconds and processes.first:
                self._save()
                saved_at = time.monotonic()
        meter.close()
        self.network.load_state_dict(self.best, strict=False)  # frozen weights have not changed
        return progress

    def _validate(self, validate: Callable[[Network], dict[str, Any]]) -> dict[str, float]:
        progress = self.progress
        release_freed_memory()
        scores = validate(self.judged.eval())
        release_freed_memory()
        self.network.train()
        since = progress.step - (progress.history[-1]["step"] if progress.history else 0)
        row = {"step": progress.step, "loss": progress.loss_sum / since}
        row |= {"accuracy": scores["accuracy"], "anls": scores["anls"]}
        progress.history.append(row)
        progress.loss_sum = 0.0
        if progress.best is row:
            self._keep_as_best()
        if self.processes.first:
            say(f"Update {progress.step} of {self.total}: loss {row['loss']:.3f}, accuracy {row['accuracy']:.4f}")
        return row

    def _keep_as_best(self) -> None:
        frozen = {name for name, parameter in self.judged.named_parameters() if not parameter.requires_grad}
        for name, tensor in self.judged.state_dict().items():  # one at a time, so that there are never two copies
            if name not in frozen:
                self.best[name] = tensor.to("cpu", copy=True)

    def _stalled(self) -> bool:
        scores = [row["accuracy"] for row in self.progress.history]
        return bool(scores) and 0 < self.settings.patience < len(scores) - scores.index(max(scores))

    @torch.no_grad()
    def _average(self, step: int) -> None:
        if self.judged is not self.network:
            # `AveragedModel` would make the host wait for the GPU at each update, and average frozen weights too.
            decay = min(self.settings.average, step / (step + 9))  # early on, the starting weights must fade fast
            old, new = ([p for p in net.parameters() if p.requires_grad] for net in (self.judged, self.network))
            get_ema_multi_avg_fn(decay)(old, new, step)
            for kept, buffer in zip(self.judged.buffers(), self.network.buffers(), strict=True):
                kept.copy_(buffer)

    def _save(self) -> None:
        parts = {"network": self.network.state_dict(), "optimiser": self.optimiser.tensors(), "best": self.best}
        if self.judged is not self.network:
            parts["average"] = self.judged.state_dict()
        tensors = {f"{part}/{name}": tensor for part, own in parts.items() for name, tensor in own.items()}
        write_tensors(self.checkpoint, tensors, {"progress": json.dumps(asdict(self.progress))})

    def _restore(self) -> None:
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            with safe_open(self.checkpoint, "pt") as file:
                self.progress = Progress(**json.loads(file.metadata()["progress"]))
                for key in file.keys():  # noqa: SIM118 (not a dict)
                    part, name = key.split("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise UserError(
                f"The checkpoint {self.checkpoint} is damaged ({error}). Delete it to start anew."
            ) from None
        self.network.load_state_dict(parts["network"])
        self.judged.load_state_dict(parts.get("average", parts["network"]))
        self.optimiser.restore(parts["optimiser"])
        self.best = parts["best"]
        if self.processes.first:
            say(f"Resuming after update {self.progress.step}.")


def _seed(seed: int, device: torch.device) -> None:
    generators = torch.cuda.default_generators if device.type == "cuda" else [torch.default_generator]
    generators[device.index or 0].manual_seed(seed % (1 << 63))
