"""The paths that keep a GPU busy give the plain path's results. `test_gpu.py` repeats this with real graphs."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.data import feeds
from m4c.model.networks.batch import tensors_of
from m4c.model.networks.m4c.batches import features
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.replay import choose_execution
from tests.model.fixed_paths import Trial, assert_same_answers
from tests.model.seeded_m4c import RECIPES


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(feeds, "TRAINING_SAMPLE", 3)


@pytest.mark.parametrize("recipe", RECIPES)
def test_resident_features_and_fixed_shapes(tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(features, "CHUNK", 5)
    plain = Trial(tmp_path, recipe, "cpu")
    expected = plain.train()
    for execution, changes in [
        ("plain", ["train.resident=true"]),
        ("graphs", ["train.resident=true"]),
        ("graphs", ["train.micro_batch=3"]),
    ]:
        trial = Trial(tmp_path, recipe, "cpu", *changes)
        torch.testing.assert_close(trial.train(execution=execution), expected, rtol=1e-4, atol=0)
        batches = [batch for own in trial.batches for batch in own]
        assert ("resident" in changes[0]) == (batches[0].tables is batches[-1].tables)
        if execution == "graphs":
            shapes = [tuple(tensor.shape for tensor in tensors_of(batch)) for batch in batches if batch.padded]
            assert len(set(shapes)) == 1 and len(shapes) > 0.5 * len(batches)
    assert_same_answers(plain.answers("graphs"), plain.answers())


def test_the_update_and_the_decoding_step_each_compile_whole_and_once(tmp_path):
    """A graph break, or a value that the host would wait for, is an error under `fullgraph`."""
    graphs = []

    def count(graph, inputs):
        graphs.append(graph)
        return graph.forward

    plain, trial = (Trial(tmp_path, "default", "cpu", "model.m4c.joint_layers=1", "train.resident=true") for _ in "ab")
    with torch.compiler.set_stance(force_backend=count):
        torch.testing.assert_close(trial.train(execution="compiled"), plain.train(), rtol=1e-4, atol=0)
        assert len(graphs) == 1
        assert_same_answers(trial.answers("compiled"), trial.answers())
    assert len(graphs) == 1 + 3  # encoding, the first step, and all later steps


def test_any_batch_is_padded_without_a_change_in_its_loss_or_left_alone(tmp_path):
    trial, outcomes = Trial(tmp_path, "default", "cpu"), set()
    network, picks = trial.network, st.lists(st.sampled_from(trial.examples), min_size=1, max_size=5)

    @settings(derandomize=True, max_examples=25, deadline=None, database=None)
    @given(picks, picks)
    @torch.no_grad()
    def check(first, second):
        batches = [network.batcher(examples, np.random.default_rng(0)) for examples in (first, second)]
        for sample in (batches, batches[1:]):
            padded = network.batcher.pad(batches[0], network.batcher.shape_for(sample))
            outcomes.add(padded.padded)
            assert network(padded).item() == pytest.approx(network(batches[0]).item(), rel=1e-5)

    check()
    assert outcomes == {True, False}


def test_features_that_do_not_fit_are_not_held(tmp_path):
    trial = Trial(tmp_path, "default", "cpu")
    hold, read, cpu = trial.network.batcher.hold, lambda index: trial.examples[index].record, torch.device("cpu")
    size = sum(tensor.nbytes for tensor in tensors_of(hold(read, 20, cpu, 1e9)[0]))
    assert hold(read, 20, cpu, size) and hold(read, 20, cpu, size - 1) is None


def test_a_subclass_is_replayed_only_if_it_says_that_it_can_be(tmp_path):
    network = Trial(tmp_path, "default", "cpu").network
    bodies = ({}, {"replayable": True})
    own = [type("Own", (M4C,), body)(network.settings, network.assets) for body in bodies]
    assert [choose_execution("auto", each, torch.device("cuda"), 100) for each in own] == ["plain", "graphs"]
    assert choose_execution("auto", network, torch.device("cpu"), 100) == "plain"
