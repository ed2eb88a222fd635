"""`train`, `evaluate` and saved models, through the command line."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.training.train import train as train_model
from m4c.pipeline.base.files import file_sha256
from m4c.pipeline.base.outputs import claimed
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.writer import write_store
from tests.conftest import ROOT
from tests.model.tiny import QUESTIONS, as_options, tiny_data, tiny_settings

SHORT = ["train.steps=6", "train.validate_every=3"]
TRAINED = 111  # of the tiny data's 120 questions; the others validate


@pytest.fixture
def train(tmp_path):
    """The arguments of `train` on the tiny data, with changes to the settings."""
    store, questions = tiny_data(tmp_path)
    inputs = ["train", "--features", store, "--train", questions]
    return lambda *changes, out="runs/model": [*inputs, "--out", out, *as_options(tiny_settings(tmp_path, *changes))]


def weights(folder="runs/model"):
    return Path(folder, "model.safetensors").read_bytes()


def checkpoints():
    return list(Path(os.environ["M4C_CACHE"]).glob("training/*/checkpoint.safetensors"))


def test_it_learns_to_copy_unseen_words_and_evaluate_agrees(run, train):
    result = run(*train("train.steps=150"))
    assert result["accuracy"] > 0.8 and result["left_out"] == 1
    assert run("evaluate", "--features", "store")["accuracy"] == result["accuracy"]
    curve = Path("runs/model-dvclive/plots/metrics/accuracy.tsv").read_text().splitlines()
    assert [line.split("\t")[0] for line in curve[1:]] == [*map(str, range(20, 150, 20)), "150"]

    scores = run("evaluate", "--features", "store", "--questions", "questions.jsonl", "--metrics", "metrics.json")
    predictions = json.loads(Path("runs/predictions.json").read_text())
    assert [row["question_id"] for row in predictions] == list(range(121))  # the unreadable image's question too
    assert scores["unreadable"] == 1 and scores["coverage"] == pytest.approx(78 / 121)
    assert json.loads(Path("metrics.json").read_text())["model"]["m4c"]["joint_layers"] == 2
    again = run("score", "--questions", "questions.jsonl", "--predictions", "runs/predictions.json")
    assert (again["accuracy"], again["anls"]) == (scores["accuracy"], scores["anls"])


def test_the_seed_decides_the_weights(run, train, monkeypatch, tmp_path):
    run(*train(*SHORT))
    monkeypatch.setenv("M4C_CACHE", str(tmp_path / "empty"))
    run(*train(*SHORT, out="same"))
    run(*train(*SHORT, "train.seed=1", out="other"))
    assert weights() == weights("same") != weights("other")


def test_a_finished_model_is_published_again_and_never_silently_replaced(run, train):
    first, before = run(*train(*SHORT)), weights()
    assert run(*train(*SHORT)) == first  # the seconds too: it was not trained again
    assert "--replace" in run(*train(*SHORT, "train.lr=1e-4"), fails=True)
    assert weights() == before
    Path("runs/model/notes.txt").write_text("mine")
    run(*train(*SHORT, "train.lr=1e-4"), "--replace")
    assert weights() != before and Path("runs/model/notes.txt").read_text() == "mine"
    Path("theirs").mkdir()
    Path("theirs/config.json").write_text("{}")
    assert "not an m4c model's" in run(*train(*SHORT, out="theirs"), "--replace", fails=True)


@pytest.mark.parametrize("while_saving", [False, True])
def test_a_killed_run_resumes_to_the_same_bits(run, spawn, train, monkeypatch, tmp_path, while_saving):
    changes = ["train.steps=120", "train.average=0.9", "train.checkpoint_seconds=0"]
    process = spawn(*train(*changes))
    cache = Path(os.environ["M4C_CACHE"])
    while not checkpoints() or (while_saving and not list(cache.glob("training/*/.*tmp*"))):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.0005)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not Path("runs/model").exists()
    (checkpoint,) = checkpoints()
    saved = checkpoint.read_bytes()
    run(*train(*SHORT, out="unrelated"))
    assert checkpoint.read_bytes() == saved

    assert "Resuming after update" in spawn(*train(*changes)).communicate()[1]
    assert not checkpoints()
    monkeypatch.setenv("M4C_CACHE", str(tmp_path / "empty"))
    run(*train(*changes, out="whole"))
    assert weights() == weights("whole")
    curves = [Path(f"{name}-dvclive/plots/metrics/loss.tsv").read_text() for name in ("runs/model", "whole")]
    assert curves[0] == curves[1]


def test_a_loss_that_is_not_finite_stops_the_run_and_spares_the_checkpoint(run, train):
    changes = [
        "train.schedule=steps",
        "train.warmup=0",
        "train.milestones=[25]",
        "train.decay=1e35",
        "train.checkpoint_seconds=0",
    ]
    assert "finite" in run(*train(*changes), fails=True)
    (checkpoint,) = checkpoints()
    assert all(tensor.isfinite().all() for tensor in load_file(checkpoint).values())
    assert not Path("runs/model").exists()


def test_a_disk_that_takes_no_more_is_named_and_the_rerun_finishes(run, spawn, train):
    arguments = train(*SHORT)
    process = spawn(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    message = process.communicate()[1]
    assert process.returncode == 1 and "too large" in message and "Traceback" not in message
    assert run(*arguments)["steps"] == 6


def test_two_processes_give_one_process_s_result(run, train):
    exact = [*SHORT, "train.precision=fp32", "evaluate.precision=fp32", "model.m4c.dropout=0", "train.batch_size=7"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    torchrun += ["--nproc-per-node=2", ROOT / "cli.py"]

    def together(*arguments):
        done = subprocess.run([*torchrun, *arguments, "--set", "run.device=cpu", "--json"], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    together(*train(*exact, "train.micro_batch=3", out="two"))
    shutil.rmtree(Path(os.environ["M4C_CACHE"], "training"))
    run(*train(*exact, out="one"))
    one, two = (SavedModel.load(Path(name)).training["history"] for name in ("one", "two"))
    assert [row["loss"] for row in two] == pytest.approx([row["loss"] for row in one], rel=1e-4)

    evaluate = ["evaluate", "--model", "two", "--features", "store", "--questions", "questions.jsonl"]
    scores = together(*evaluate, "--set", "evaluate.batch_size=9")
    predictions = Path("runs/predictions.json").read_text()
    assert run(*evaluate) == scores and Path("runs/predictions.json").read_text() == predictions


def test_stores_pair_with_training_files_and_must_agree(run, train, tmp_path):
    more = tiny_data(tmp_path / "more", images=10, seed=1)
    # One row of the second file is also a validation row, and nothing shows that these imported images differ.
    assert run(*train(*SHORT), "--features", more[0], "--train", more[1])["questions"] == TRAINED + 30 - 1
    other = tiny_data(tmp_path / "other", images=10, detector="another")
    assert "detector is 'another', not 'made up'" in run(
        *train(out="x"), "--features", other[0], "--train", other[1], fails=True
    )
    assert "detector is 'another'" in run("evaluate", "--features", other[0], "--questions", other[1], fails=True)
    assert "lacks 30 of the 41 images" in run(
        "evaluate", "--features", more[0], "--questions", "questions.jsonl", fails=True
    )


def test_fine_tuning_starts_from_the_weights_and_learns_new_words(run, train):
    run(*train("train.steps=100"))
    rows = [f"{index}.jpg,is there a sign?,certainly\n" for index in range(1, 40)]
    Path("new.csv").write_text("image,question,answer\n" + "".join(rows))
    changes = as_options(["train.start_from=runs/model", "train.steps=30", "train.lr=3e-3"])
    assert run("train", "--features", "store", "--train", "new.csv", "--out", "tuned", *changes)["accuracy"] == 1
    old, new = (SavedModel.load(Path(name)).network for name in ("runs/model", "tuned"))
    assert new.assets.vocabulary == [*old.assets.vocabulary, "certainly"]
    assert torch.cosine_similarity(old.pointer.key.weight.flatten(), new.pointer.key.weight.flatten(), dim=0) > 0.8


def test_a_model_loads_strictly(run, train):
    run(*train(*SHORT))
    evaluate = ["evaluate", "--features", "store"]
    path, config = Path("runs/model/model.safetensors"), json.loads(Path("runs/model/config.json").read_text())
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    path.write_bytes(weights()[:-100])
    assert "cut short" in run(*evaluate, fails=True)
    del tensors["pointer.key.bias"]
    save_file(tensors, path)
    config["sha256"][path.name] = file_sha256(path)
    Path("runs/model/config.json").write_text(json.dumps(config))
    assert "pointer.key.bias" in run(*evaluate, fails=True)
    Path("runs/model/config.json").write_text(json.dumps(config | {"m4c_format": 99}))
    assert "Upgrade" in run(*evaluate, fails=True)
    assert "no saved model" in run(*evaluate, "--model", "runs/absent", fails=True)


def test_a_model_of_format_1_still_answers(run):
    folder = ROOT / "tests/data/model_v1"
    inputs = ["--model", folder / "model", "--features", folder / "store", "--questions", folder / "questions.jsonl"]
    run("evaluate", *inputs, "--set", "evaluate.precision=fp32")
    assert json.loads(Path("runs/predictions.json").read_text()) == json.loads((folder / "answers.json").read_text())


def test_questions_with_one_two_or_ten_answers_and_150_words(run, train, tmp_path):
    from tests.model.tiny import tiny_record

    old, rng = Store(tmp_path / "store"), np.random.default_rng(0)
    records = [(f"{index}.jpg", tiny_record([f"w{n}" for n in range(200)], rng)) for index in range(3)]
    write_store(tmp_path / "wordy", records, old.recipes)
    rows = [{"image": f"{i}.jpg", "question": "which?", "answers": ["w140"] * n} for i, n in enumerate((1, 2, 10))]
    Path("wordy.json").write_text(json.dumps(rows))
    for loss in ("softmax", "sigmoid"):
        changes = ["model.max_ocr=150", "model.m4c.vocabulary=false", f"model.m4c.loss={loss}", "train.steps=40"]
        inputs = ["--features", "wordy", "--train", "wordy.json", "--val", "wordy.json", "--out", loss]
        assert run("train", *inputs, *as_options(tiny_settings(tmp_path, *changes)))["accuracy"] == 1


def test_training_m4c_imports_no_engine(train):
    code = "import sys; from m4c.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code, *train(*SHORT)],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        check=True,
    )
    unwanted = {
        "m4c.pipeline.stages.words.fasttext",
        "m4c.pipeline.stages.images",
        "openvino",
        "torchvision",
        "transformers",
        "dask",
    }
    assert not unwanted.intersection(done.stdout.decode().split())


def test_a_second_store_of_the_same_photos_does_not_leak_the_validation_slice(run, train):
    shutil.copytree("store", "again")
    assert run(*train(*SHORT), "--features", "again", "--train", "questions.jsonl")["questions"] == 2 * TRAINED


def test_a_small_set_gets_enough_updates_and_an_unlearnable_one_an_error(run, train):
    assert run(*train("train.steps=0", "train.epochs=1", "train.min_steps=30"))["steps"] == 30
    Path("questions.jsonl").write_text(
        json.dumps([{"image": f"{i}.jpg", "question": "?", "answer": f"n{i}"} for i in range(9)])
    )
    assert "answers_min_count" in run(*train(out="other"), fails=True)


def test_commands_find_what_dvc_made(run, train):
    expected = run(*train(*SHORT, out="trained"))["accuracy"]
    Path("store").rename("features")
    assert run("evaluate", "--model", "trained")["accuracy"] == expected
    assert run("evaluate", "--questions", "questions.jsonl")["questions"] == 121


def test_a_model_holds_no_full_path_or_image_name_and_evaluate_still_finds_its_slice(run, train, tmp_path, monkeypatch):
    result = run(*train(*SHORT))
    config = Path("runs/model/config.json").read_text()
    assert str(tmp_path) not in config and ".jpg" not in config
    assert list(SavedModel.load("runs/model").fields) == [QUESTIONS[2], *QUESTIONS[:2]]
    monkeypatch.chdir(tmp_path / "runs")
    scores = run("evaluate", "--model", "model", "--features", tmp_path / "store")
    assert (scores["accuracy"], scores["thresholds"]) == (result["accuracy"], result["thresholds"])
    assert scores["questions"] + result["questions"] == 120


def test_a_second_training_to_one_folder_is_refused_before_it_starts(run, train):
    with ThreadPoolExecutor() as other, claimed(Path("runs/model")):
        assert "Another run is writing" in other.submit(run, *train(*SHORT), fails=True).result()
    assert not list(Path("runs").iterdir()) and not Path(os.environ["M4C_CACHE"], "training").exists()


def test_the_starting_model_is_not_replaced_by_its_own_fine_tuning(run, train):
    run(*train(*SHORT))
    assert "this command reads" in run(*train(*SHORT, "train.start_from=runs/model"), "--replace", fails=True)


def test_train_tells_of_labels_cut_words_thresholds_and_the_next_step(tmp_path, capsys):
    store, questions = tiny_data(tmp_path)
    rows = [json.loads(line) | {"labelled_by": "model", "status": "ok"} for line in questions.read_text().splitlines()]
    for row in rows[4:9]:
        row["status"] = "doubtful"
    questions.write_text(json.dumps(rows))
    params, _ = load_settings(
        Params, "demo", tiny_settings(tmp_path, *SHORT, "model.max_ocr=2", "model.m4c.uncut=false")
    )
    result = train_model(params, features=[store], train=[questions], val=None, out=Path("my model"))
    said = capsys.readouterr().err
    for words in ("model-labelled", "5 doubtful", "Words are cut", "accept above 0.9: ", "--model 'my model' IMAGE"):
        assert words in said
    assert "questions validated, so these scores" in said
    assert (result["model"], result["left_out"], result["set_aside"]) == ("my model", 6, 5)
    assert SavedModel.load("my model").training["model_labelled"] == 115
