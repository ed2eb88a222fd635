import errno
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from m4c.model.saved.folder import SavedModel
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Recipe
from tests.conftest import ROOT

RELEASED = ROOT / "tests/data/model_v1"


@pytest.fixture
def model():
    return Path(shutil.copytree(RELEASED / "model", "model"))


def change_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_saving_a_released_model_hides_paths_and_names_which_this_machine_remembers(run, model, tmp_path, monkeypatch):
    private = Path(shutil.copytree(RELEASED, tmp_path / "alice"))
    (private / "vectors.bin").touch()

    def make_private(config):
        config["training"]["validation"]["file"] = str(private / "questions.jsonl")
        config["training"]["settings"]["start_from"] = "~/alice/first"
        config["model"]["m4c"]["encoder"] = "../alice/encoder"
        config["features"]["words"]["settings"]["file"] = str(private / "vectors.bin")

    change_config(model, make_private)
    SavedModel.load(model).save(Path("shared"), card=True)
    for content in files("shared").values():
        assert b"alice" not in content and b"6.jpg" not in content
    assert json.loads(Path("shared/config.json").read_text())["m4c_format"] == 2

    Path("shared").rename("moved")
    monkeypatch.setenv("M4C_CACHE", str(tmp_path / "another cache"))
    assert SavedModel.load("moved").recipes["words"].settings["file"] == str(private / "vectors.bin")
    evaluate = ["evaluate", "--model", "moved", "--features", RELEASED / "store"]
    assert run(*evaluate)["questions"] == 3

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    assert SavedModel.load("moved").recipes["words"].settings["file"] == "vectors.bin"
    assert "--questions" in run(*evaluate, fails=True)
    shutil.copy(RELEASED / "questions.jsonl", ".")  # without the slice, the whole file must not pass for it
    assert "--questions" in run(*evaluate, fails=True)


def test_a_full_disk_leaves_the_old_model_and_the_user_s_files(model, monkeypatch):
    (model / "README.md").write_text("mine")
    before, saved = files(model), SavedModel.load(model)

    def full(path, value):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("m4c.model.saved.folder.write_json", full)  # the weights have been written by then
        saved.save(model, replace=True)
    assert files(model) == before
    saved.save(model, replace=True, card=True)
    assert (model / "README.md").read_text() == "mine"


def test_a_card_never_outlives_its_model(model):
    saved = SavedModel.load(model)
    saved.save(Path("out"), card=True)
    replace(saved, training={"accuracy": 0.25, "model_labelled": 7}).save(Path("out"), replace=True, card=True)
    card = Path("out/README.md").read_text()
    assert "0.250" in card and "7 of its training and validation questions were model-labelled" in card
    saved.save(Path("out"), replace=True)
    assert not Path("out/README.md").exists()


@pytest.mark.parametrize("text", ["", '{"m4c_format": 1, "mod', "[]", "{}", "[" * 100_000, "\udcff"])
def test_a_config_that_is_no_config_is_called_damaged(model, text):
    (model / "config.json").write_text(text, errors="surrogateescape")
    with pytest.raises(UserError, match=r"config\.json is damaged"):
        SavedModel.load(model)


def test_any_missing_or_wrong_part_of_a_config_is_a_user_error(model):
    whole = json.loads((model / "config.json").read_text())
    configs = [{key: value for key, value in whole.items() if key != lost} for lost in whole]
    configs += [whole | {key: wrong} for key in whole for wrong in (None, "text", [1])]
    configs += [whole | {key: {"ocr": 1}} for key in ("model", "features", "sha256", "sizes")]
    for config in configs:
        (model / "config.json").write_text(json.dumps(config))
        with pytest.raises(UserError, match=r"config\.json|altered"):
            SavedModel.load(model)


@pytest.mark.parametrize("where", ["network", "engine", "features"])
def test_a_class_that_only_the_file_names_is_not_imported(model, where, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = f"theirs_{where}:Theirs"
    code = "open('ran', 'w').close()\nfrom m4c.model.networks.m4c.network import M4C\nclass Theirs(M4C): ...\n"
    Path(f"theirs_{where}.py").write_text(code)
    if where == "network":
        change_config(model, lambda config: config["model"].update(network=name))
    else:
        stage, value = ("ocr", name) if where == "engine" else ("words", [name])
        saved = SavedModel.load(model)
        replace(saved, recipes={stage: Recipe(settings={where: value}, identity={})}).save(model, replace=True)
    with pytest.raises(UserError, match=f"--part {name}"):
        SavedModel.load(model, parts=["other:Class"])
    assert not Path("ran").exists()
    assert SavedModel.load(model, parts=[name]).parts == [name]
