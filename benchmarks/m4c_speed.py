"""M4C at the paper's size against the plain implementation.

A batch is 16 on a CPU and 128 on a GPU. The baseline's batches are ready on the device; the product reads its own from
a store. The baseline runs in fp32, as MMF does, but under the product's autocast on a GPU and in `train-bf16`.
"""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.m4c_inputs import STAGES, paper_size
from benchmarks.plain_m4c import PlainM4C, padded_sample
from benchmarks.timing import Options, Result, require, side_by_side
from m4c.model.answering.api import Model, Photo
from m4c.model.data.examples import Item, read_examples
from m4c.model.data.feeds import ReplayedAnswers, TrainingFeed
from m4c.model.data.loader import Updates, prefetched, to_device
from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.batches.vocabulary import END
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.start.mmf import from_mmf
from m4c.model.networks.network import Network
from m4c.model.networks.replay import Execution, choose_execution
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.answerer import Answerer
from m4c.model.training.fit import Run
from m4c.model.training.memory import bound_kernel_caches
from m4c.model.training.optimiser import Optimiser
from m4c.model.training.precision import autocast
from m4c.model.training.processes import join
from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.base.settings import load_settings

ROUNDS = 3
GPU_REPEATS = 100  # far more batches than the loader can have read ahead
FASTEST = ["train.execution=auto", "train.resident=auto", "evaluate.execution=auto"]  # a CPU stays plain
Work = Callable[[], object]


class Bench:
    """Both sides, with the same weights and the same questions."""

    def __init__(self, options: Options, precision: str, cpu_batches: int, changes: Sequence[str] = ()) -> None:
        self.processes = join(options.device)
        self.device, self.gpu = self.processes.device, self.processes.device.type == "cuda"
        self.size, self.batches = options.limit or (128 if self.gpu else 16), 8 if self.gpu else cpu_batches
        own = [f"train.batch_size={self.size}", f"train.precision={precision}", f"evaluate.precision={precision}"]
        self.params, _ = load_settings(Params, "paper", [*FASTEST, *own, *changes])
        self.dtype = choose_dtype(self.params.evaluate.precision, self.device)
        self.baseline_dtype = self.dtype if self.gpu or precision == "bf16" else torch.float32
        torch.manual_seed(0)
        count = self.size * self.batches * (1 if self.gpu else ROUNDS)
        self.network, self.items = paper_size(options, self.params, count)
        self.plain = PlainM4C(len(self.network.assets.vocabulary), self.network.text.piece.num_embeddings)
        # Left as they are drawn, the tied weights would write <s> over and over.
        self.plain.get_parameter("mmt.prev_pred_embeddings.ans_layer_norm.weight").data *= 0.05
        self.plain.get_parameter("classifier.module.bias").data[: len(SPECIALS)] = -5
        self.network.load_state_dict(from_mmf(self.plain.state_dict(), self.network))
        self.plain.to(self.device)
        self.network.to(self.device)
        self.groups = [self.items[start : start + self.size] for start in range(0, len(self.items), self.size)]
        self.padded = [self._pad(group) for group in self.groups]

    def _pad(self, items: list[Item]) -> dict[str, torch.Tensor]:
        batcher, examples = self.network.batcher, read_examples(items, STAGES)
        planned = batcher.plan(examples, batcher.gather(examples)[1], np.random.default_rng(0))
        samples = [
            padded_sample(sample.question, example.record, sample.target, batcher.first_copy)
            for example, sample in zip(examples, planned, strict=True)
        ]
        return to_device(default_collate(samples), self.device)

    def batch(self, items: list[Item], rng: np.random.Generator | None = None) -> Any:
        return to_device(self.network.batcher(read_examples(items, STAGES), rng), self.device)

    def repeat(self, work: Work, repeats: int) -> float:
        """Seconds for one batch."""
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if self.gpu:
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    def compare(self, baseline: Work, ours: Work) -> Result:
        """Seconds for one batch."""
        repeats = {"baseline_seconds": self.batches, "ours_seconds": GPU_REPEATS if self.gpu else self.batches}
        sides = (partial(self.repeat, *side) for side in zip((baseline, ours), repeats.values(), strict=True))
        result = side_by_side(next(sides), next(sides), ROUNDS)
        result |= {name: result[name] / count for name, count in repeats.items()}
        ratio = result["baseline_seconds"] / result["ours_seconds"]
        return result | {"ratio": ratio, "batch": self.size, "precision": str(self.dtype)}

    def rate(self, work: Callable[[Any], object], rng: np.random.Generator | None, seconds: float) -> Result:
        """The product's useful GFLOP/s, to set beside `matmul`. Only under autocast can PyTorch count them."""
        batch = self.batch(self.groups[0], rng)
        with FlopCounterMode(display=False) as counter, autocast(self.device, torch.bfloat16):
            work(batch)
        return {"ours_gflops": round(counter.get_total_flops() / seconds / 1e9)}


def train(options: Options, precision: str = "auto", changes: Sequence[str] = ()) -> Result:
    bound_kernel_caches()
    bench = Bench(options, precision, cpu_batches=2, changes=changes)
    plain, network, device, settings = bench.plain, bench.network, bench.device, bench.params.train
    batch = bench.batch(bench.groups[0], np.random.default_rng(0))
    with torch.no_grad():
        expected = plain.eval().loss(bench.padded[0]).item()
        with autocast(device, bench.dtype):
            found = network.eval()(batch).item() / batch.count
    require(abs(found / expected - 1) < (1e-4 if bench.dtype == torch.float32 else 1e-2), f"loss {found}, {expected}")

    adam, padded = torch.optim.Adam(plain.train().parameters(), 1e-4), itertools.cycle(bench.padded)

    def baseline() -> None:
        with autocast(device, bench.baseline_dtype):
            loss = plain.loss(next(padded))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.25)
        adam.step()
        adam.zero_grad()

    start = time.perf_counter()
    execution = choose_execution(settings.execution, network, device, settings.steps)
    feed = TrainingFeed(network, Updates(bench.items, STAGES, network.batcher, settings, bench.processes), execution)
    optimiser, updates = (
        Optimiser(network.train(), settings, bench.processes, execution, feed.tables),
        feed(range(9999)),
    )

    def ours() -> torch.Tensor:
        return optimiser.update(next(updates), 1e-4)[0]

    first = ours().item()  # of other questions and with dropout, but by the path that is timed
    require(abs(first / expected - 1) < 0.05, f"the first update's loss {first}, {expected}")
    result: Result = {"execution": execution, "first_update_seconds": time.perf_counter() - start}
    bench.repeat(baseline, 10 if bench.gpu else 1)
    result = bench.compare(baseline, ours) | result | {"baseline_loss": expected, "ours_loss": found}
    return result | bench.rate(lambda own: network(own).backward(), np.random.default_rng(0), result["ours_seconds"])


def decode(options: Options, precision: str = "auto", execution: Execution = "graphs") -> Result:
    """Random weights never write the end token, so the product runs all twelve steps, which it seldom must."""
    bench = Bench(options, precision, cpu_batches=1)
    answerer = Answerer(bench.network, bench.params.evaluate, bench.processes)
    padded, theirs = itertools.cycle(bench.padded), []

    @torch.no_grad()
    def baseline() -> None:
        with autocast(bench.device, bench.baseline_dtype):
            theirs.append(bench.plain.eval().decode(next(padded)))

    with torch.no_grad(), autocast(bench.device, bench.dtype):
        bench.plain.loss(bench.padded[0])
    if bench.gpu:
        result, found = _decode_replayed(bench, answerer.network, baseline, execution)
    else:
        assert isinstance(answerer.network, M4C)
        with torch.no_grad(), autocast(bench.device, bench.dtype):
            found = torch.cat([answerer.network.decode(bench.batch(group))[0] for group in bench.groups])
        groups = itertools.cycle(bench.groups)
        result = bench.compare(baseline, lambda: answerer.answer(read_examples(next(groups), STAGES)))
    # Random weights leave many near ties, and after one goes the other way the later steps have other inputs.
    same = found == torch.cat(theirs)[: len(found)]
    comparable = torch.cat([same[:, :1] | True, same.cumprod(dim=1)[:, :-1].bool() & (found[:, :-1] != END)], dim=1)
    agreement = same[comparable].float().mean().item()
    require(agreement > (0.995 if bench.dtype == torch.float32 else 0.9), f"{agreement:.1%} of the choices are equal")
    rate = bench.rate(torch.no_grad()(bench.network.decode), None, result["ours_seconds"])
    return result | {"agreement": agreement} | rate


def _decode_replayed(
    bench: Bench, network: Network, baseline: Work, execution: Execution
) -> tuple[Result, torch.Tensor]:
    """Also times the same work as the baseline's alone: from a batch that is ready on the device to its choices."""
    start, answers = time.perf_counter(), ReplayedAnswers(network, bench.device, bench.dtype, execution)
    batches = answers.batches(bench.groups * 999, STAGES)
    ready = list(itertools.islice(batches, len(bench.groups)))
    found = torch.cat([answers.decode(batch)[0].clone() for batch in ready])
    first = time.perf_counter() - start
    result = bench.compare(baseline, lambda: answers.answer(next(batches)))
    cycle = itertools.cycle(ready)
    seconds = bench.repeat(lambda: answers.decode(next(cycle)), bench.batches * 5)
    on_device = {"on_device_ratio": result["baseline_seconds"] / seconds, "on_device_seconds": seconds}
    return result | on_device | {"execution": execution, "first_batches_seconds": first}, found


train_fp32 = partial(train, precision="fp32")
train_bf16 = partial(train, precision="bf16")
decode_fp32 = partial(decode, precision="fp32")
decode_compiled = partial(decode, execution="compiled")


def train_paper(options: Options) -> Result:
    """The paper's whole schedule (or `--limit` updates) through the real loop, validating on 5,000 questions."""
    bound_kernel_caches()
    params, _ = load_settings(Params, "paper", FASTEST + ([f"train.steps={options.limit}"] if options.limit else []))
    processes = join(options.device)
    gpu = processes.device.type == "cuda"
    network, items = paper_size(options, params, 4000 if gpu else 4)
    questions, seconds = [question for question, _ in items + items[: len(items) // 4]], []

    def validate(network: Network) -> Result:
        if gpu:
            torch.cuda.synchronize()
        start = time.perf_counter()
        Answerer(network, params.evaluate, processes).answer_all(questions, items[0][1], STAGES)
        seconds.append(time.perf_counter() - start)
        return {"accuracy": 0, "anls": 0}

    start, updates = time.perf_counter(), Updates(items, STAGES, network.batcher, params.train, processes)
    progress = Run(network, updates, options.scratch / "checkpoint").fit(validate, lambda row: None)
    result: Result = {"ours_seconds": time.perf_counter() - start, "validation_seconds": sum(seconds)}
    return result | {"updates": progress.step, "losses": [round(row["loss"], 3) for row in progress.history]}


def ask(options: Options) -> Result:
    """A further question about an image that has been read, through the Python interface."""
    network, items = paper_size(options, load_settings(Params, "paper")[0], options.limit or 30)
    model, seconds = Model(SavedModel(network=network, recipes={}), options.device), []
    for example in read_examples(items, STAGES):
        start = time.perf_counter()
        Photo(model, example.record).ask(example.question.text)
        seconds.append(time.perf_counter() - start)
    return {"ours_seconds": statistics.median(seconds), "slowest_seconds": max(seconds[1:])}


def loader(options: Options) -> Result:
    """Training batches of 128 with their features, from a warm store."""
    params, _ = load_settings(Params, "paper")
    network, items = paper_size(options, params, options.limit or 1536)
    updates = Updates(items, STAGES, network.batcher, params.train, join(options.device))
    batches = prefetched(updates, range(100), updates.processes.device)
    for _ in itertools.islice(batches, 20):
        start = time.perf_counter()
    count = sum(updates.batch_size for _ in batches)
    stored = sum(path.stat().st_size for path in items[0][1].path.rglob("*") if path.is_file())
    return {"samples_a_second": round(count / (time.perf_counter() - start)), "mb_an_image": stored / len(items) / 1e6}


def matmul(options: Options) -> Result:
    """The machine's limit: GFLOP/s of one large matrix product."""
    device, result = join(options.device).device, {}
    size = 8192 if device.type == "cuda" else 2048
    for dtype in (torch.float32, torch.bfloat16):
        matrix, seconds = torch.randn(size, size, dtype=dtype, device=device), []
        for _ in range(10):
            start = time.perf_counter()
            torch.nn.functional.linear(matrix, matrix)[0, 0].item()
            seconds.append(time.perf_counter() - start)
        result[f"{dtype}_gflops".removeprefix("torch.")] = round(2 * size**3 / min(seconds) / 1e9)
    return result
