"""M4C on CUDA. Nothing here is downloaded."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from m4c.model.data.loader import to_device
from m4c.model.saved.folder import SavedModel
from m4c.model.training.optimiser import Optimiser
from m4c.model.training.processes import Processes
from m4c.model.training.settings import TrainSettings
from tests.model.fixed_paths import Trial, assert_same_answers
from tests.model.golden_m4c import tiny_examples, tiny_network, training_batch
from tests.model.seeded_m4c import RECIPES
from tests.model.tiny import tiny_data, tiny_model

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
CUDA = torch.device("cuda")


def test_golden_loss_and_answers(golden):
    network, (examples, targets) = tiny_network(golden).eval(), tiny_examples(golden)
    with torch.no_grad():
        expected = [prediction.answer for prediction in network.answer(network.batcher(examples, None))]
        found = network.to(CUDA).answer(to_device(network.batcher(examples, None), CUDA))
    assert [prediction.answer for prediction in found] == expected
    batch = to_device(training_batch(network, examples, targets), CUDA)
    loss = load_file(golden / "m4c_tiny/expected.safetensors")["loss"].item()
    assert network(batch).item() / batch.count == pytest.approx(loss, abs=1e-4)


def test_an_update_never_waits_for_the_device(golden):
    network, (examples, _) = tiny_network(golden).to(CUDA), tiny_examples(golden)
    batch = to_device(network.batcher(examples, np.random.default_rng(0)), CUDA)
    optimiser = Optimiser(network, TrainSettings(), Processes(CUDA))
    first, _ = optimiser.update([batch], 1e-4)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second, _ = optimiser.update([batch], 1e-4)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert second != first


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("changes", [["train.resident=auto"], ["train.micro_batch=3"]], ids=["resident", "streamed"])
def test_graphs_give_the_cpu_s_losses_and_answers(tmp_path, recipe, changes):
    trial = Trial(tmp_path, recipe, "cuda", *changes)
    torch.testing.assert_close(
        trial.train(execution="graphs"), Trial(tmp_path, recipe, "cpu").train(), rtol=2e-3, atol=0
    )
    assert trial.optimiser.replay.graph
    assert_same_answers(trial.answers("graphs"), trial.answers())


def test_compiled_graphs_give_the_plain_losses_and_answers(tmp_path):
    plain, trial = (
        Trial(tmp_path, "default", "cuda", "model.m4c.joint_layers=1", "train.resident=auto") for _ in range(2)
    )
    torch.testing.assert_close(trial.train(execution="compiled"), plain.train(), rtol=2e-3, atol=0)
    assert_same_answers(trial.answers("compiled"), trial.answers())


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_a_replayed_update_never_waits_and_draws_new_dropout(tmp_path, precision):
    trial = Trial(tmp_path, "default", "cuda", f"train.precision={precision}", "model.m4c.dropout=0.3")
    trial.train(2, "graphs")
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = []
        for seed in (1, 2, 1):
            torch.cuda.manual_seed(seed)
            losses.append(trial.optimiser.update(trial.batches[0], 0)[0])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[0] == losses[2] != losses[1]


@pytest.mark.parametrize(("precision", "execution"), [("bf16", "plain"), ("bf16", "graphs"), ("fp16", "graphs")])
def test_training_learns_repeats_and_answers_on_a_cpu(tmp_path, monkeypatch, run, precision, execution):
    changes = ["train.steps=150", "run.device=cuda", f"train.precision={precision}", f"train.execution={execution}"]
    data, weights = tiny_data(tmp_path), []
    for name in ("one", "two"):
        monkeypatch.setenv("M4C_CACHE", str(tmp_path / name / "cache"))
        folder = tiny_model(tmp_path / name, *data, *changes)
        weights.append(Path(folder, "model.safetensors").read_bytes())
    assert SavedModel.load(folder).training["accuracy"] > 0.8
    evaluate = ["evaluate", "--model", folder, "--features", data[0], "--questions", data[1]]
    on_cpu = run(*evaluate, "--set", "run.device=cpu")["accuracy"]
    assert on_cpu > 0.8
    evaluate += ["--set", "evaluate.batch_size=3", "--set", f"evaluate.execution={execution}"]
    assert run(*evaluate)["accuracy"] == pytest.approx(on_cpu, abs=0.02)
    assert weights[0] == weights[1]
