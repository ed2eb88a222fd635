"""One training step of RAMEN and of each baseline, at the published widths, against its plain float32 form.

A step is the forward pass, the backward pass, clipping and the update, with dropout on. Inputs are random: 36 regions
of 2,048 numbers and the spatial grid, 14 words, 3,129 answers. `--limit` replaces the batch size.
"""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks import plain_classifiers
from benchmarks.timing import Options, Result, require, side_by_side
from m4c.model.networks import network_class
from m4c.model.networks.classifiers.base import Classifier
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import word_tokenizer
from m4c.pipeline.base.device import choose_device, choose_dtype

REGIONS, APPEARANCE, WORDS, KNOWN_WORDS, ANSWERS = 36, 2048, 14, 1000, 3129


def published_network(name: str) -> Classifier:
    tokenizer = word_tokenizer(map(str, range(KNOWN_WORDS)))
    assets = Assets(vocabulary=list(map(str, range(ANSWERS))), tokenizer=tokenizer, sizes={"appearance": APPEARANCE})
    network = network_class(name)(ModelSettings.model_validate({"network": name}), assets)
    assert isinstance(network, Classifier)
    return network


def random_batch(size: int, device: torch.device) -> Batch:
    corners = torch.rand(size, REGIONS, 2, 2).sort(2).values
    batch = {
        "words": torch.randint(2, KNOWN_WORDS, (size, WORDS)),
        "word_mask": torch.ones(size, WORDS, dtype=torch.bool),
        "appearance": torch.randn(size, REGIONS, APPEARANCE).relu().half(),
        "boxes": corners.flatten(2),
        "region_mask": torch.ones(size, REGIONS, dtype=torch.bool),
        "targets": torch.nn.functional.one_hot(torch.randint(ANSWERS, (size,)), ANSWERS).float(),
    }
    return {key: value.to(device) for key, value in batch.items()}


def training_steps(name: str, size: int, device: torch.device) -> tuple[Callable[[], None], Callable[[], None]]:
    """The plain step and the product's. They train one network, after a check that they compute the same thing."""
    torch.manual_seed(0)
    network, plain = published_network(name).to(device), getattr(plain_classifiers, name)
    few, batch = random_batch(2, device), random_batch(size, device)
    with torch.no_grad():
        expected = plain(network.eval(), few)
        error = (network.logits(few) - expected).abs().max() / expected.abs().max()
    require(bool(error < 1e-2), f"the logits of {name} differ by {error:.2g} of the largest")
    network.train()
    dtype = choose_dtype("auto", device)

    def plain_loss() -> torch.Tensor:
        return network.loss(plain(network, batch), batch["targets"])

    def our_loss() -> torch.Tensor:
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return network(batch)

    def step(loss: Callable[[], torch.Tensor], optimiser: torch.optim.Optimizer) -> None:
        (loss() / size).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 50)
        optimiser.step()
        optimiser.zero_grad()
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    optimiser = (torch.optim.Adam if name in ("qcg", "mac") else torch.optim.Adamax)(network.parameters(), 1e-4)
    return partial(step, plain_loss, optimiser), partial(step, our_loss, optimiser)


def benchmark(name: str, batch_size: int, options: Options) -> Result:
    size, device = options.limit or batch_size, choose_device(options.device)
    steps = training_steps(name, size, device)
    for warm_up in steps:
        warm_up()
    return side_by_side(*steps) | {"batch_size": size, "precision": str(choose_dtype("auto", device))}


ramen = partial(benchmark, "ramen", 64)
updn = partial(benchmark, "updn", 512)
ban = partial(benchmark, "ban", 64)  # published: 256, which makes this four times as long
qcg = partial(benchmark, "qcg", 64)
rn = partial(benchmark, "rn", 32)  # published: 64, at which the plain form's pairs and their gradient take 5 GB
mac = partial(benchmark, "mac", 64)
