"""M4C at the paper's size against the plain implementation.

On a CPU a batch is 16 and the baseline runs in fp32. On a GPU a batch is 128, and it runs under the same autocast as
the product. The baseline's batches are ready on the device; the product reads its own from a store.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.m4c_inputs import paper_size
from benchmarks.plain_m4c import PlainM4C, padded_sample
from benchmarks.timing import Options, Result, require, side_by_side
from m4c.model.answering.ask import Model, Photo
from m4c.model.data.examples import Item, read_examples
from m4c.model.data.loader import Updates, prefetched, to_device
from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.batches.vocabulary import END
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.start.mmf import from_mmf
from m4c.model.networks.network import Batch
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.evaluate import Answerer
from m4c.model.training.optimiser import Optimiser, autocast
from m4c.model.training.processes import join
from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.base.memory import keep_freed_memory
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.store.records import STAGES

ROUNDS = 3


class Bench:
    """Both sides, with the same weights and the same questions."""

    def __init__(self, options: Options, precision: str, cpu_batches: int) -> None:
        self.processes = join(options.device)
        self.device, gpu = self.processes.device, self.processes.device.type == "cuda"
        self.size, self.batches = options.limit or (128 if gpu else 16), 8 if gpu else cpu_batches
        changes = [f"train.batch_size={self.size}", f"train.precision={precision}", f"evaluate.precision={precision}"]
        self.params, _ = load_settings(Params, "paper", changes)
        self.dtype = choose_dtype(self.params.train.precision, self.device)
        self.baseline_dtype = self.dtype if gpu else torch.float32
        torch.manual_seed(0)
        self.network, self.items = paper_size(options, self.params, self.size * self.batches * (1 if gpu else ROUNDS))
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

    def compare(self, baseline: Callable[[], object], ours: Callable[[], object], repeats: int) -> Result:
        """Seconds for one batch."""

        def repeat(work: Callable[[], object]) -> None:
            for _ in range(repeats):
                work()
            if self.device.type == "cuda":
                torch.cuda.synchronize()

        result = side_by_side(partial(repeat, baseline), partial(repeat, ours), ROUNDS)
        result |= {name: result[name] / repeats for name in ("baseline_seconds", "ours_seconds")}
        return result | {"batch": self.size, "precision": str(self.dtype)}

    def rate(self, work: Callable[[Batch], object], rng: np.random.Generator | None, seconds: float) -> Result:
        """The product's useful GFLOP/s, to set beside `matmul`. Only under autocast can PyTorch count them."""
        batch = to_device(self.network.batcher(read_examples(self.groups[0], STAGES), rng), self.device)
        with FlopCounterMode(display=False) as counter, autocast(self.device, torch.bfloat16):
            work(batch)
        return {"ours_gflops": round(counter.get_total_flops() / seconds / 1e9)}


def train(options: Options, precision: str = "auto") -> Result:
    bench = Bench(options, precision, cpu_batches=2)
    plain, network, device = bench.plain, bench.network, bench.device
    batch = network.batcher(read_examples(bench.groups[0], STAGES), np.random.default_rng(0))
    with torch.no_grad():
        expected = plain.eval().loss(bench.padded[0]).item()
        with autocast(device, bench.dtype):
            found = network.eval()(to_device(batch, device)).item() / batch.count
    require(abs(found / expected - 1) < (1e-4 if bench.dtype == torch.float32 else 1e-2), f"loss {found}, {expected}")

    adam, padded = torch.optim.Adam(plain.train().parameters(), 1e-4), itertools.cycle(bench.padded)

    def baseline() -> None:
        with autocast(device, bench.baseline_dtype):
            loss = plain.loss(next(padded))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.25)
        adam.step()
        adam.zero_grad()

    optimiser = Optimiser(network.train(), bench.params.train, bench.processes)
    updates = prefetched(
        Updates(bench.items, STAGES, network.batcher, bench.params.train, bench.processes), range(9999)
    )

    def ours() -> None:
        optimiser.update(next(updates), 1e-4)

    repeats = 100 if device.type == "cuda" else bench.batches  # far more than the loader can have read ahead
    for _ in range(20 if device.type == "cuda" else 1):
        baseline()
        ours()
    result = bench.compare(baseline, ours, repeats) | {"baseline_loss": expected, "ours_loss": found}
    return result | bench.rate(
        lambda batch: network(batch).backward(), np.random.default_rng(0), result["ours_seconds"]
    )


def decode(options: Options, precision: str = "auto") -> Result:
    """Random weights never write the end token, so the product runs all twelve steps, which it seldom must."""
    bench = Bench(options, precision, cpu_batches=1)
    answerer = Answerer(bench.network, bench.params.evaluate, bench.processes)
    padded, groups, theirs = itertools.cycle(bench.padded), itertools.cycle(bench.groups), []

    @torch.no_grad()
    def baseline() -> None:
        with autocast(bench.device, bench.baseline_dtype):
            theirs.append(bench.plain.eval().decode(next(padded)))

    def ours() -> None:
        answerer.answer(read_examples(next(groups), STAGES))

    with torch.no_grad(), autocast(bench.device, bench.dtype):
        bench.plain.loss(bench.padded[0])
        batches = [bench.network.batcher(read_examples(group, STAGES), None) for group in bench.groups]
        assert isinstance(answerer.network, M4C)
        found = torch.cat([answerer.network.decode(to_device(batch, bench.device))[0] for batch in batches])
    result = bench.compare(baseline, ours, bench.batches)
    # Random weights leave many near ties, and after one goes the other way the later steps have other inputs.
    same = found == torch.cat(theirs)[: len(found)]
    comparable = torch.cat([same[:, :1] | True, same.cumprod(dim=1)[:, :-1].bool() & (found[:, :-1] != END)], dim=1)
    agreement = same[comparable].float().mean().item()
    require(agreement > (0.995 if bench.dtype == torch.float32 else 0.9), f"{agreement:.1%} of the choices are equal")
    return (
        result
        | {"agreement": agreement}
        | bench.rate(torch.no_grad()(bench.network.decode), None, result["ours_seconds"])
    )


train_fp32 = partial(train, precision="fp32")
decode_fp32 = partial(decode, precision="fp32")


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
    """Training batches of 128 from a warm store."""
    params, _ = load_settings(Params, "paper")
    network, items = paper_size(options, params, options.limit or 1536)
    keep_freed_memory()  # as training does
    steps = range(100)
    batches = prefetched(Updates(items, STAGES, network.batcher, params.train, join(options.device)), steps)
    for _ in itertools.islice(batches, 20):
        start = time.perf_counter()
    count = sum(params.train.batch_size for _ in batches)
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
