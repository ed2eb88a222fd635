"""Settings, and what every command shares."""

import subprocess
import sys
from pathlib import Path

import pytest

from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import PRESETS, load_settings, to_yaml
from tests.conftest import ROOT


def test_the_checkout_s_params_are_the_demo_preset():
    assert (ROOT / "params.yaml").read_text() == to_yaml(load_settings(Params, "demo")[0])


def test_the_demo_changes_no_extraction_setting():
    demo, _ = load_settings(Params, "demo")
    assert (demo.ocr, demo.regions, demo.words) == (Params().ocr, Params().regions, Params().words)


@pytest.mark.parametrize("preset", sorted(path.stem for path in PRESETS.glob("*.yaml")))
def test_a_preset_survives_being_written(preset):
    params, _ = load_settings(Params, preset)
    Path("params.yaml").write_text(to_yaml(params))
    assert load_settings(Params)[0] == params != Params()


@pytest.mark.parametrize(
    "text",
    [
        b"train:\n  lr: 1e-4\n",
        b'\xef\xbb\xbftrain:\r\n\r\n  lr: "0.0001"\r\n',
        "train:\n  lr: 1E-4\ndata:\n  images:\nocr:\n".encode("utf-16"),
    ],
)
def test_params_as_people_save_them(text):
    Path("params.yaml").write_bytes(text)
    assert load_settings(Params)[0].model_dump() == Params(train={"lr": 1e-4}).model_dump()


def test_a_preset_replaces_params_and_set_comes_last():
    Path("params.yaml").write_text("train: {seed: 5, lr: 1}")
    params, _ = load_settings(Params, "paper", ["train.milestones=[1, 2]", "data.images=007", "model.m4c.phoc=false"])
    assert (params.train.seed, params.train.lr, params.train.milestones) == (0, 1e-4, [1, 2])
    assert (params.data.images, params.model.m4c.phoc, params.model.m4c.joint_layers) == ("007", False, 4)


@pytest.mark.parametrize(
    "change, message",
    [
        ("train.batchsize=4", "Did you mean train.batch_size"),
        ("model.phoc=false", "Did you mean model.m4c.phoc"),
        ("train.lr=fast", "train.lr is 'fast'"),
        ("train.lr=nan", "finite"),
        ("train.lr", "section.key=value"),
        ("model.m4c.heads=7", "multiple of heads"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(UserError, match=message):
        load_settings(Params, None, [change])


def test_a_preset_that_extends_itself_is_named():
    Path("one.yaml").write_text("extends: two.yaml")
    Path("two.yaml").write_text("extends: [demo, one.yaml]")
    with pytest.raises(UserError, match=r"one\.yaml extends itself"):
        load_settings(Params, "one.yaml")


def test_a_mistake_gives_one_message(run):
    Path("params.yaml").write_text("train:\n  lr: 1\n  lr: 2\n")
    assert "line 3" in run("train", fails=True)
    Path("params.yaml").unlink()
    assert "--train" in run("train", fails=True)
    assert "demo" in run("extract", "--preset", "dmeo", fails=True)


def test_help_and_score_load_nothing_heavy():
    Path("q.csv").write_text("image,question,answer\na.jpg,What?,007\n")
    Path("p.json").write_text('[{"question_id": 0, "answer": "007"}]')
    for arguments in (["--help"], ["score", "--questions", "q.csv", "--predictions", "p.json"]):
        done = subprocess.run([sys.executable, "-X", "importtime", ROOT / "cli.py", *arguments], capture_output=True)
        imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
        assert done.returncode == 0 and not imported & {"torch", "dask", "PIL", "dvc"}
    assert b"accuracy: 1.0" in done.stdout
