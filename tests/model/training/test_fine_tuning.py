import re
from pathlib import Path

import pytest
import torch

from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.training.fine_tuning import starting_model
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import load_settings, to_yaml
from tests.conftest import ROOT

RELEASED = ROOT / "tests/data/model_v1/model"


def start(*changes, source=RELEASED):
    params, _ = load_settings(Params, None, [f"train.start_from={source}", *changes])
    return starting_model(params, [change.partition("=")[0] for change in changes])


def test_a_setting_is_applied_to_the_same_weights():
    old, new = SavedModel.load(RELEASED).network, start("model.max_ocr=200", "model.m4c.dropout=0.3").network
    assert (new.settings.max_ocr, new.settings.m4c.dropout, new.settings.m4c.joint_layers) == (200, 0.3, 2)
    assert all(torch.equal(tensor, new.state_dict()[name]) for name, tensor in old.state_dict().items())


@pytest.mark.parametrize(
    "change", ["model.m4c.joint_layers=3", "model.m4c.joint_layers=6", "model.network=ramen", "model.m4c.heads=4"]
)
def test_a_setting_that_cannot_be_applied_is_refused(change):
    with pytest.raises(UserError, match=f"cannot apply {change}, because .* without train.start_from"):
        start(change)


@pytest.mark.parametrize("preset", [None, "demo"])
def test_what_init_wrote_is_no_choice_and_an_edit_is(preset, capsys):
    start("model.max_objects=9").save(Path("first"))
    Path("params.yaml").write_text(to_yaml(load_settings(Params, preset)[0]))
    assert start(source="first").network.settings == SavedModel.load("first").network.settings
    assert "first keeps its own model.max_objects=9" in capsys.readouterr().err
    assert start("model.max_objects=36", source="first").network.settings.max_objects == 36
    Path("params.yaml").write_text(re.sub(r"max_ocr: \d+", "max_ocr: 70", Path("params.yaml").read_text()))
    assert start(source="first").network.settings.max_ocr == 70
