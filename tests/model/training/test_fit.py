"""The loop and the optimiser, below the command line."""

import itertools
import re
from types import SimpleNamespace

import pytest
import torch

from m4c.model.data.loader import Updates
from m4c.model.params import Params
from m4c.model.training import meter, micro_batches
from m4c.model.training.fit import Run
from m4c.model.training.optimiser import Optimiser
from m4c.model.training.processes import Processes
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import load_settings
from tests.model.fixed_paths import STAGES, Trial


def new_run(trial, folder, processes=None):
    updates = Updates(trial.items, STAGES, trial.network.batcher, trial.params.train, processes or trial.processes)
    return Run(trial.network, updates, folder / "checkpoint")


def fit(trial, folder, accuracies=()):
    """Validation gives those accuracies, and then 0. The weights that it saw are kept in `trial.seen`."""
    scores, trial.seen = itertools.chain(accuracies, itertools.repeat(0)), []

    def validate(network):
        trial.seen.append(network.classifier.weight.detach().clone())
        return {"accuracy": next(scores), "anls": 0}

    return new_run(trial, folder).fit(validate, lambda row: None)


def test_patience_stops_the_run_and_keeps_the_best_weights(tmp_path):
    trial = Trial(tmp_path, "default", "cpu", "train.steps=50", "train.validate_every=1", "train.patience=2")
    progress = fit(trial, tmp_path, [0.2, 0.1, 0.5, 0.4, 0.3, 0.9])
    assert (progress.step, progress.best["step"]) == (5, 3)
    assert torch.equal(trial.network.classifier.weight, trial.seen[2]) and not torch.equal(*trial.seen[2:4])


def test_validating_only_at_the_end(tmp_path):
    progress = fit(Trial(tmp_path, "default", "cpu", "train.steps=7", "train.validate_every=end"), tmp_path)
    assert [row["step"] for row in progress.history] == [7]
    with pytest.raises(UserError, match=r"'never' is not a number of updates, or end\.$"):
        load_settings(Params, None, ["train.validate_every=never"])


def test_the_average_of_the_weights(tmp_path):
    changes = ["train.steps=3", "train.validate_every=1"]
    plain, averaged = (Trial(tmp_path, "default", "cpu", *changes, f"train.average={decay}") for decay in (0, 0.15))
    fit(plain, tmp_path)
    fit(averaged, tmp_path)
    first, second, third = plain.seen
    torch.testing.assert_close(averaged.seen[2], 0.15 * (0.1 * first + 0.9 * second) + 0.85 * third, atol=1e-7, rtol=0)


def test_no_clipping(tmp_path):
    none, huge, tight = (Trial(tmp_path, "default", "cpu", f"train.clip={c}").train(4) for c in ("none", "1e9", "0.1"))
    assert torch.equal(none, huge) and not torch.equal(none, tight)


def test_a_network_with_batch_norm_gets_whole_batches(tmp_path, capsys):
    trial = Trial(tmp_path, "default", "cpu", "train.micro_batch=3")
    assert len(next(new_run(trial, tmp_path).feed(range(1)))) == 3
    trial.network.splittable = False
    assert len(next(new_run(trial, tmp_path).feed(range(1)))) == 1 and "whole batches" in capsys.readouterr().err
    with pytest.raises(UserError, match="one process"):
        new_run(trial, tmp_path, Processes(torch.device("cpu"), count=2))


def test_a_cpu_splits_batches_whose_activations_would_be_too_large(tmp_path, monkeypatch):
    trial, kept = Trial(tmp_path, "default", "cpu", "train.batch_size=24"), {}
    (batch,) = next(new_run(trial, tmp_path).feed(range(1)))

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        trial.network(batch)
    assert 0.3 < 4 * trial.network.kept_numbers(batch) / sum(kept.values()) < 1.5
    monkeypatch.setattr(micro_batches, "CPU_BYTES", trial.network.kept_numbers(batch))  # a quarter, in float32
    parts = next(new_run(trial, tmp_path).feed(range(1)))
    assert len(parts) >= 4 and sum(part.count for part in parts) == batch.count


def test_float16_skips_updates_that_overflow_and_saves_its_scale(tmp_path):
    exact, half = (Trial(tmp_path, "default", "cpu", f"train.precision={name}") for name in ("fp32", "fp16"))
    expected, found = exact.train(1), half.train(1, lr=0)
    assert found[0, 0].item() == pytest.approx(expected[0, 0].item(), rel=1e-2)
    half.optimiser.scaler.update(2.0**18)
    before, norms = half.network.classifier.weight.clone(), []
    while torch.equal(before, half.network.classifier.weight):
        norms.append(half.optimiser.update(half.batches[0], 1e-3)[1].item())
    assert norms[0] == 0 and norms[-1] == pytest.approx(expected[0, 1].item(), rel=2e-2)
    resumed = Optimiser(half.network, half.params.train, half.processes)
    resumed.restore(half.optimiser.tensors())
    assert resumed.scaler.get_scale() == 2.0 ** (19 - len(norms))


def test_a_log_gets_a_line_a_minute(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(meter, "time", SimpleNamespace(monotonic=itertools.count(step=20).__next__))
    fit(Trial(tmp_path, "default", "cpu", "train.steps=8", "train.validate_every=end"), tmp_path)
    assert re.findall(r"Update (\d) of 8, about (\S+) left", capsys.readouterr().err) == [
        ("3", "01:40"),
        ("6", "00:40"),
    ]
