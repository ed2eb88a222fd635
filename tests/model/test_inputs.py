"""Which model, store, questions and settings a command takes when they are not named."""

from pathlib import Path

import pytest

from m4c.model.inputs import evaluation_inputs, training_inputs, training_settings
from m4c.model.params import Params
from m4c.pipeline.base.settings import changed, load_settings, to_yaml
from m4c.pipeline.project.paths import model_to_ask
from tests.model.tiny import as_options, tiny_data, tiny_settings

DEMO = load_settings(Params, "demo")[0]
TRAIN, VAL = Path("data/prepared/train.jsonl"), Path("data/prepared/val.jsonl")


def make(*folders):
    for folder in folders:
        Path(folder).mkdir(parents=True)
        Path(folder, "config.json").write_text("{}")


def test_all_commands_mean_the_same_model_and_a_dvc_stage_means_its_own(monkeypatch):
    assert model_to_ask(None) == "ready"
    make("trained", "features")
    assert evaluation_inputs(DEMO, None, None, None) == (model_to_ask(None), Path("features"), VAL)
    make("runs/model", "runs/features")
    assert evaluation_inputs(DEMO, None, None, None) == (model_to_ask(None), Path("runs/features"), None)
    assert model_to_ask(None) == "runs/model"
    monkeypatch.setenv("DVC_STAGE", "evaluate")
    assert evaluation_inputs(DEMO, None, None, None) == ("trained", Path("features"), VAL)


def test_one_option_leaves_the_other_inputs_on():
    make("trained", "features", "runs/features")
    other, mine = Path("other"), Path("mine.csv")
    assert training_inputs(DEMO, [other], [], None) == {"features": [other], "train": [TRAIN], "val": VAL}
    assert training_inputs(DEMO, [], [], mine) == {"features": [Path("features")], "train": [TRAIN], "val": mine}
    assert training_inputs(DEMO, [], [mine], None) == {
        "features": [Path("runs/features")],
        "train": [mine],
        "val": None,
    }
    assert evaluation_inputs(DEMO, None, other, None) == ("trained", other, VAL)


@pytest.mark.parametrize(
    "train, preset, given, changes, sizes",
    [
        (TRAIN, None, [], [], (2, 4)),
        ("mine.csv", None, [], [], (6, 36)),
        ("mine.csv", "demo", [], [], (2, 4)),
        ("mine.csv", None, ["model.max_objects"], [], (6, 4)),
        ("mine.csv", None, [], ["model.m4c.joint_layers=3"], (3, 36)),
        ("mine.csv", None, [], ["data.name="], (2, 4)),
    ],
)
def test_the_demo_s_sizes_are_for_the_demo(train, preset, given, changes, sizes):
    model = training_settings(changed(DEMO, changes), [Path(train)], preset, given).model
    assert (model.m4c.joint_layers, model.max_objects) == sizes


def test_a_bare_evaluate_finds_what_validated_the_model_and_names_it(run):
    Path("params.yaml").write_text(to_yaml(DEMO))
    make("runs/features", "trained")
    store, questions = tiny_data("elsewhere")
    trained = run("train", "--features", store, "--train", questions, *as_options(tiny_settings(".", "train.steps=2")))
    result = run("evaluate")
    assert (result["model"], result["accuracy"]) == ("runs/model", trained["accuracy"])
    assert '"max_objects": 36' in Path("runs/model/config.json").read_text()
