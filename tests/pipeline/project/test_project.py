import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from m4c.model.params import Params
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.project.init import DVC_FILES, dvc_yaml
from m4c.pipeline.project.stamps import FILES, FILES_OR_NAMES, PARTS, write_stamps
from tests import miniatures
from tests.conftest import ROOT
from tests.detectors import as_options, tiny_rcnn
from tests.file_server import file_server
from tests.vectors import tiny_vectors

STAGES = ["inputs", "prepare", "ocr", "regions", "words", "tiles", "train", "evaluate", "report"]
SMALL = {
    "model.m4c.question_from": "scratch",
    "model.m4c.joint_from": "scratch",
    "model.m4c.question_layers": 1,
    "model.m4c.joint_layers": 1,
    "model.m4c.word_pieces": 0,
    "model.m4c.width": 16,
    "model.m4c.heads": 2,
    "train.steps": 2,
    "train.batch_size": 4,
    "train.validate_every": 1,
    "run.workers": 1,
}


@pytest.fixture(autouse=True)
def fresh_account(tmp_path_factory, monkeypatch):
    """git knows no author, and `m4c` is the checkout's command."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "m4c").write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT / "cli.py"}" "$@"\n')
    (folder / "m4c").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")


@pytest.fixture
def start(run, tmp_path, monkeypatch):
    """Make a project with tiny weights, and enter it."""

    def start(preset, changes):
        changes = SMALL | {"words.file": tiny_vectors(tmp_path / "vectors.bin")} | changes
        options = [part for key, value in changes.items() for part in ("--set", f"{key}={value}")]
        run("init", "project", "--preset", preset, *as_options(tiny_rcnn(tmp_path)), *options)
        monkeypatch.chdir("project")

    return start


def dvc(*arguments, fails=False):
    done = subprocess.run(["dvc", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    assert bool(done.returncode) == fails, done.stdout
    return done.stdout


def stages_run(*arguments):
    return re.findall(r"Running stage '(.*)'", dvc(*arguments))


def edit_params(old, new):
    text = Path("params.yaml").read_text()
    assert text.count(old) == 1
    Path("params.yaml").write_text(text.replace(old, new))


def test_the_checkout_has_the_generated_files():
    assert (ROOT / "dvc.yaml").read_text() == dvc_yaml(checkout=True)
    assert {name: (ROOT / name).read_text() for name in DVC_FILES} == DVC_FILES


def test_every_file_setting_is_a_dependency_of_a_stage():
    sections = Params().model_dump()
    files = {f"{section}.{key}" for section in sections for key in sections[section] if key.endswith("file")}
    assert files <= set(FILES)
    assert all(f".inputs/{setting}" in dvc_yaml() for setting in FILES + FILES_OR_NAMES + PARTS)


@pytest.mark.parametrize("setting, file", [("regions.file", "rcnn.yaml"), ("model.m4c.encoder", "encoder/config.json")])
def test_editing_a_local_config_changes_its_stamp(setting, file):
    miniatures.write(".", {"rcnn.pth": b"weights", "rcnn.yaml": b"", "encoder/config.json": b""})
    params = load_settings(Params, "frcnn", ["regions.file=rcnn.pth", "model.m4c.encoder=encoder"])[0]

    def stamps():
        write_stamps(params)
        return {(path.name, path.read_text()) for path in Path(".inputs").iterdir()}

    before = stamps()
    Path(file).write_text("{}")
    assert [name for name, _ in stamps() - before] == [setting]


def test_init_commits_only_its_own_files_and_can_be_repeated(run):
    miniatures.write("project", {"data/photo.jpg": b"mine", ".gitignore": b"*.log"})
    run("init", "project")
    assert run("init", "project")["written"] == []
    status = subprocess.check_output(["git", "status", "--short"], cwd="project", text=True)
    assert status == "?? data/\n"
    assert Path("project/.gitignore").read_text().startswith("*.log\n/")


@pytest.mark.parametrize("name", ["params.yaml", "dvc.yaml", "results/mine.txt", "features/mine.npy"])
def test_init_neither_overwrites_nor_endangers_a_file(run, name):
    miniatures.write("project", {name: b"mine"})
    assert name.split("/")[0] in run("init", "project", fails=True)
    assert [path.read_bytes() for path in Path("project").rglob("*") if path.is_file()] == [b"mine"]


def test_a_project_from_the_demo_to_photos_of_ones_own(start, tmp_path):
    start("demo", {"data.demo_train_images": 2, "data.demo_val_images": 1})
    assert stages_run("repro", "prepare") == STAGES[:2]

    photos = miniatures.write(tmp_path / "my photos", {f"{w}.jpg": miniatures.picture(w) for w in miniatures.WORDS[:3]})
    questions = tmp_path / "questions.csv"
    questions.write_text("image,question,answer\nstop.jpg,What?,stop\nexit.jpg,What?,exit\nopen.jpg,What?,open\n")
    edit_params(' images: ""', f" images: {photos}")
    edit_params(' train: ""', f" train: {questions}")
    assert stages_run("repro") == STAGES
    assert stages_run("repro") == ["inputs"]
    assert all(path.stat().st_nlink > 1 for path in Path("trained").iterdir())
    assert "results/metrics.json" in dvc("metrics", "show")
    assert "dvclive/plots/metrics/loss.tsv" in json.loads(dvc("plots", "show", "--json"))["data"]

    # Queued, it runs in a copy of the project.
    dvc("exp", "run", "--queue", "--name", "slower", "-S", "train.lr=1e-4", "-S", "run.device=cpu")
    assert stages_run("exp", "run", "--run-all") == ["inputs", "train", "evaluate", "report"]
    dvc("exp", "apply", "slower")
    assert load_settings(Params)[0].train.lr == 1e-4

    def stale():
        dvc("repro", "inputs")
        return set(json.loads(dvc("status", "--json"))) - {"inputs"}

    assert stale() == set()
    tiny_vectors(tmp_path / "vectors.bin", seed=1)
    assert stale() == {"words", "train"}
    questions.write_text(questions.read_text() + "sale.jpg,What?,sale\n")
    assert stale() == {"words", "train", "evaluate", "report"}
    miniatures.write(photos, {"sale.jpg": miniatures.picture("sale")})
    assert "computed: 1\nreused: 3" in dvc("repro", "ocr")

    questions.unlink()
    assert "questions.csv" in dvc("repro", fails=True)


@pytest.mark.parametrize(
    "preset, training, questions", [("textvqa", 3, 2), ("textvqa-stvqa", 13, 2), ("stvqa", 10, 2), ("ocrvqa", 6, 2)]
)
def test_a_paper_preset_runs_to_the_end(start, tmp_path, preset, training, questions):
    with file_server() as server:
        miniatures.write(tmp_path / "source", miniatures.textvqa() | miniatures.stvqa() | miniatures.ocrvqa(server))
        ocr = {"data.rosetta": True} if preset == "textvqa" else {"ocr.engine": "rapid"}
        start(preset, {"data.source": tmp_path / "source"} | ocr)
        output = dvc("repro")
    assert re.findall(r"Running stage '(.*)'", output) == STAGES
    assert f"{training} questions, and {questions} to validate" in output
    metrics = json.loads(Path("results/metrics.json").read_text())
    assert metrics["questions"] == questions
    assert metrics["coverage"] == (0.5 if preset == "ocrvqa" else 1)  # no cover spells the answer No
    assert Path("results/report.html").exists()


@pytest.mark.parametrize("queued", [False, True])
def test_training_that_is_killed_under_dvc_resumes_to_the_same_bits(start, run, tmp_path, monkeypatch, queued):
    rows = [{"image": f"{word}.jpg", "tokens": [word]} for word in miniatures.WORDS]
    (tmp_path / "ocr.json").write_text(json.dumps(rows))
    (tmp_path / "q.json").write_text(
        json.dumps([row | {"question": "What?", "answers": row["tokens"]} for row in rows])
    )
    inputs = {"data.ocr_from": tmp_path / "ocr.json", "data.train": tmp_path / "q.json"}
    start("demo", inputs | {"train.steps": 400, "train.validate_every": 200, "train.checkpoint_seconds": 0})
    cache = Path(os.environ["M4C_CACHE"], "training")

    names = iter(["killed", "long"])

    def command():
        if queued:
            dvc("exp", "run", "--queue", "--name", next(names))
        return ["exp", "run", "--run-all"] if queued else ["repro", "train"]

    process = subprocess.Popen(["dvc", *command()], start_new_session=True)
    while not list(cache.glob("*/checkpoint.safetensors")):
        assert process.poll() is None
        time.sleep(0.005)
    if queued:  # the queue's worker is no child of ours
        ours = [p for p in psutil.process_iter(["cmdline"]) if "--logs" in (p.info["cmdline"] or ())]
        next(p for p in ours if p.environ().get("M4C_CACHE") == str(cache.parent)).kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "Resuming after update" in dvc(*command())
    if queued:
        dvc("exp", "apply", "long")

    monkeypatch.setenv("M4C_CACHE", str(tmp_path / "empty"))
    run("train")
    assert Path("runs/model/model.safetensors").read_bytes() == Path("trained/model.safetensors").read_bytes()
