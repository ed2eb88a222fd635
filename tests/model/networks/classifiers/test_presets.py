from pathlib import Path

import pytest

from m4c.model.params import Params
from m4c.model.training.optimiser import rate
from m4c.pipeline.base.settings import load_settings
from tests.classifiers import SIX

DATA_SETS = ["vqa1", "vqa2", "tdiuc", "cvqa", "vqacp2", "clevr", "clevr-humans", "clevr-cogent-a", "clevr-cogent-b"]


@pytest.mark.parametrize("name", DATA_SETS)
def test_data_sets_run_no_ocr_and_use_the_papers_regions(name):
    params, _ = load_settings(Params, name)
    assert (params.data.name, params.ocr.engine, params.model.network) == (name, "none", "ramen")
    assert params.regions.max_objects == params.model.max_objects == (15 if "clevr" in name else 36)


@pytest.mark.parametrize("name", SIX)
def test_a_networks_preset_replaces_all_of_the_training_of_a_data_sets(name):
    Path("both.yaml").write_text(f"extends: [clevr, {name}]")
    both, alone = load_settings(Params, "both.yaml")[0], load_settings(Params, name)[0]
    assert (both.train, both.model.network, both.model.max_question) == (alone.train, name, 45)


def test_ramens_schedule():
    train = load_settings(Params, "ramen")[0].train
    rates = [rate(train, 0, 1, epoch) * 1e4 for epoch in range(25)]
    assert rates == pytest.approx([2.5, 5, 7.5, 10] + [5] * 6 + [5 / 4 ** (1 + n // 2) for n in range(15)], rel=1e-3)


@pytest.mark.parametrize(("name", "network"), [("lorra", "lorra"), ("daquar", "ramen"), ("clevr-task", "ramen")])
def test_other_presets_load(name, network):
    assert load_settings(Params, name)[0].model.network == network
