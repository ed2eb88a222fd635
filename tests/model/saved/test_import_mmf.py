import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from PIL import Image

from m4c.model.saved.folder import SavedModel
from m4c.pipeline.stages.recipes import settings_for
from m4c.pipeline.stages.words import sources
from tests import mmf_files
from tests.detectors import as_options, tiny_rcnn
from tests.vectors import tiny_vectors

GOLDEN_ANSWERS = [sample["predicted_answer"] for sample in mmf_files.SAMPLES]


@pytest.fixture
def files(private_folders):
    return mmf_files.write_all()


def evaluate(run, model="runs/mmf", data="runs/mmf", **options):
    inputs = ["--model", f"{model}/model", "--features", f"{data}/features", "--questions", f"{data}/imdb_val.jsonl"]
    return run("evaluate", *inputs, "--set", "evaluate.precision=fp32", **options)


def answers():
    """MMF lowers the case of a copied word, and we keep it."""
    rows = json.loads(Path("runs/predictions.json").read_text())
    assert [row["question_id"] for row in rows] == list(range(100, 107))
    return [row["answer"].lower() for row in rows]


def test_golden_files_give_the_golden_answers(run, files):
    result = run("import", "mmf", *files[0], *files[1])
    assert (result["images"], result["vocabulary"]) == (7, 40)
    assert evaluate(run)["questions"] == 7
    assert answers() == GOLDEN_ANSWERS


@pytest.mark.parametrize("zipped", [True, False])
def test_an_old_training_checkpoint_accepts_a_store_imported_apart(run, files, zipped):
    state = {"module." + name.replace("fc7.lc", "fc7.module.lc"): x for name, x in mmf_files.weights().items()}
    state["module.text_bert.embeddings.position_ids"] = torch.arange(24)[None]
    config = OmegaConf.create({"model": "m4c", "training": {"lr_steps": [14000, 19000], "lr": 1e-4, "seed": None}})
    whole = {"model": state, "config": config, "best_metric_value": np.float64(0.4), "optimizer": {"state": {}}}
    Path("zoo").mkdir()
    Path("zoo/config.yaml").write_text("model: m4c")
    torch.save(whole, "zoo/best.ckpt", _use_new_zipfile_serialization=zipped)
    run("import", "mmf", *files[1], "--checkpoint", "zoo", "--out", "one")
    run("import", "mmf", *files[0], "--out", "other")
    evaluate(run, "one", "other")
    assert answers() == GOLDEN_ANSWERS


def test_without_a_preset_it_is_the_papers_model_and_features(run, files, monkeypatch):
    state = mmf_files.weights()
    state["text_bert.embeddings.word_embeddings.weight"] = torch.zeros(30522, 32)
    state |= {f"{kind}_faster_rcnn_fc7.lc.weight": torch.zeros(48, 2048) for kind in ("obj", "ocr")}
    torch.save(state, "m4c_final.pth")
    asked = []
    monkeypatch.setattr(
        "m4c.pipeline.base.download.cached_download", lambda url: asked.append(url) or Path("vectors.bin")
    )
    run("import", "mmf", *files[1][:4], "--set", "model.m4c.heads=4")
    saved = SavedModel.load("runs/mmf/model")
    settings, regions = saved.network.settings, settings_for(saved.recipes).regions
    assert set(asked) == {sources.WIKI_EN}
    assert (settings.max_question, settings.max_objects, settings.max_ocr, settings.m4c.loss) == (
        20,
        100,
        50,
        "sigmoid",
    )
    assert saved.network.assets.tokenizer.encode("What?").ids == [101, 2054, 1029, 102]
    assert (regions.detector, regions.weights) == ("frcnn", "visual-genome")


def test_it_asks_only_with_a_detector_that_could_have_made_its_features(run, files, tmp_path):
    Image.new("RGB", (64, 48), "white").save("photo.png")
    run("import", "mmf", *files[1], "--out", "unknown")
    assert "imported" in run("ask", "--model", "unknown/model", "photo.png", "23 15", fails=True)
    run("import", "mmf", *files[1], *as_options(tiny_rcnn(tmp_path)))
    (answer,) = run("ask", "--model", "runs/mmf/model", "photo.png", "23 15")
    assert answer["question"] == "23 15" and 0 < answer["confidence"] <= 1


def test_an_imported_store_trains(run, files):
    Path("fc7").mkdir()
    Path("fc7/fc7_w.pkl").write_bytes(pickle.dumps(np.eye(48, dtype=np.float32)))
    Path("fc7/fc7_b.pkl").write_bytes(pickle.dumps(np.zeros(48, np.float32)))
    run("import", "mmf", *files[0], *files[1], "--fc7", "fc7")
    options = ["--set", "train.start_from=runs/mmf/model", "--set", "train.steps=1", "--set", "train.precision=fp32"]
    run("train", "--features", "runs/mmf/features", "--train", "runs/mmf/imdb_val.jsonl", *options)
    before, after = (SavedModel.load(folder).network.pointer.key.weight for folder in ("runs/mmf/model", "runs/model"))
    assert 0 < (before - after).abs().max() < 0.01


def test_other_word_vectors_are_refused(run, files):
    assert "wiki.en.bin" in run("import", "mmf", *files[1][:4], "--set", "words.vectors=fitted", fails=True)
    run("import", "mmf", *files[1])
    run("import", "mmf", *files[0], "--set", f"words.file={tiny_vectors('other.bin')}")
    assert "`words` features" in evaluate(run, fails=True)


@pytest.mark.parametrize(
    "name",
    [
        "ocr_ptr_net.key.bias",
        "mmt.encoder.layer.1.output.dense.weight",
        "text_bert.embeddings.token_type_embeddings.weight",
        "classifier.module.weight",
    ],
)
def test_a_missing_tensor_is_named(run, files, name):
    torch.save({key: x for key, x in mmf_files.weights().items() if key != name}, "m4c_final.pth")
    assert f"lacks the tensor {name}." in run("import", "mmf", *files[0], *files[1], fails=True)
    assert not Path("runs/mmf").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mmt.spatial.weight": torch.zeros(2)}, "mmt.spatial.weight"),
        ({"ocr_ptr_net.key.bias": torch.zeros(2)}, "do not fit"),
    ],
)
def test_another_architecture_is_refused(run, files, change, message):
    torch.save(mmf_files.weights() | change, "m4c_final.pth")
    assert message in run("import", "mmf", *files[1], fails=True)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.m4c.phoc=false", "model.m4c.phoc"),
        ("model.network=ramen", "model.network"),
        ("model.m4c.heads=12", "multiple of heads"),
        ("model.max_question=30", "24 positions"),
        ("model.m4c.encoder=google-bert/bert-base-uncased", "120 word pieces"),
    ],
)
def test_settings_that_do_not_fit_are_refused(run, files, setting, message):
    assert message in run("import", "mmf", *files[1], "--set", setting, fails=True)


def test_a_wrong_vocabulary_is_refused(run, files):
    words = mmf_files.EXPECTED["vocabulary"]
    for wrong, message in ((words[:-1], "39 entries, but the checkpoint has 40"), (words[::-1], "must begin with")):
        Path("vocabulary.txt").write_text("\n".join(wrong))
        assert message in run("import", "mmf", *files[1], fails=True)


@pytest.mark.parametrize("name", ["m4c_final.pth", "imdb_val.npy", "objects.lmdb/data.mdb", "ocr.lmdb", "vectors.bin"])
def test_a_truncated_file_is_named(run, files, name):
    os.truncate(name, Path(name).stat().st_size // 2)
    assert name in run("import", "mmf", *files[0], *files[1], fails=True)
    assert not list(Path().glob("runs/mmf/**/*.json*"))


def test_nothing_is_overwritten(run, files):
    run("import", "mmf", *files[0], *files[1])
    before = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    assert "already holds a model" in run("import", "mmf", *files[1], fails=True)
    assert "features is there already" in run("import", "mmf", *files[0], fails=True)
    assert before == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*")}
    Path("imdb_val.jsonl").write_text("mine")
    assert "imdb_val.jsonl is there already" in run("import", "mmf", *files[0], "--out", ".", fails=True)
    assert Path("imdb_val.jsonl").read_text() == "mine"


@pytest.mark.parametrize(
    "options",
    [[], ["--objects", "objects.lmdb"], ["--checkpoint", "m4c_final.pth"], ["--imdb", "imdb_val.npy", "--fc7", "bert"]],
)
def test_incomplete_options_say_what_to_give(run, files, options):
    assert "give --" in run("import", "mmf", *options, fails=True).lower()
