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
from tests.model.golden_m4c import tiny_examples, tiny_network, training_batch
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


def test_training_learns_repeats_and_answers_on_a_cpu(tmp_path, monkeypatch, run):
    data, weights = tiny_data(tmp_path), []
    for name in ("one", "two"):
        monkeypatch.setenv("M4C_CACHE", str(tmp_path / name / "cache"))
        folder = tiny_model(tmp_path / name, *data, "train.steps=150", "run.device=cuda")
        weights.append(Path(folder, "model.safetensors").read_bytes())
    assert SavedModel.load(folder).training["accuracy"] > 0.8
    assert run("evaluate", "--model", folder, "--features", data[0], "--set", "run.device=cpu")["accuracy"] > 0.8
    assert weights[0] == weights[1]
