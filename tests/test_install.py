"""The package as users get it: built, installed outside the checkout, and run beside their own `model.py`."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from ruamel.yaml import YAML

from tests import miniatures
from tests.conftest import ROOT
from tests.model.tiny import QUESTIONS, as_options, tiny_encoder, tiny_settings
from tests.vectors import tiny_vectors

EXAMPLES = {
    "ocr.engine": "faded_print:FadedPrint",
    "words.features": "word_shapes:WordShapes",
    "model.network": "cosine_pointer:CosineM4C",
}


def install(tmp_path, source):
    """Gives a function that runs a command with the installed copy, in the folder `project`."""
    clone, home, project = tmp_path / "clone", tmp_path / "environment", tmp_path / "project"
    for name in ("pipeline", "model", "m4c"):
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("cli.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    # The new environment borrows this one's dependencies, but not its link to the checkout.
    venv.create(home, symlinks=True)
    next(home.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}

    def call(*command, cwd=project, fails=False):
        done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=clone)
        (package,) = clone.glob("dist/*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "A release"]):
            call("git", "-c", "user.name=m4c", "-c", "user.email=m4c@localhost", *command, cwd=clone)
        package = f"git+{clone.as_uri()}"
    project.mkdir()
    call("python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", package)
    shutil.rmtree(clone)
    for name in ("model.py", "pipeline.py", "cli.py"):
        (project / name).write_text("raise SystemExit('the wrong module was imported')")
    assert Path(call("python", "-c", "import m4c.cli; print(m4c.cli.__file__)").strip()).is_relative_to(home)
    return call


def test_the_three_examples_run_as_experiments_and_answer(tmp_path):
    call, project = install(tmp_path, "wheel"), tmp_path / "project"
    shutil.copytree(ROOT / "examples", project, dirs_exist_ok=True)
    words = miniatures.WORDS[:4]
    miniatures.write(project / "photos", {f"{word}.jpg": miniatures.picture(word) for word in words})
    rows = "".join(f"{word}.jpg,{QUESTIONS[1]},{word}\n" for word in words)
    (project / "questions.csv").write_text("image,question,answer\n" + rows)
    inputs = ["data.images=photos", "data.train=questions.csv", f"words.file={tiny_vectors(tmp_path / 'vectors.bin')}"]
    small = tiny_settings(tmp_path, "regions.detector=none", "run.workers=1", "train.validate_every=end")
    call("m4c", "init", ".", *as_options([*inputs, *small, *(f"{key}={name}" for key, name in EXAMPLES.items())]))

    changes = ["ocr.options.cutoff=2", "words.options.WordShapes.confidence=false", "model.options.sharpness=20"]
    call("dvc", "exp", "run", *(part for change in changes for part in ("-S", change)))
    config = json.loads((project / "trained/config.json").read_text())
    assert config["features"]["ocr"]["identity"][EXAMPLES["ocr.engine"]]["options"] == {"cutoff": 2}
    assert (config["sizes"]["extra"], config["model"]["options"]) == (5, {"sharpness": 20})
    (answer,) = json.loads(call("m4c", "ask", f"photos/{words[0]}.jpg", QUESTIONS[1], "--json"))
    assert (answer["answer"].lower(), answer["model"]) == (words[0], "trained")

    # Away from params.yaml, nothing names the classes.
    refusal = call("m4c", "ask", "--preset", "demo", f"photos/{words[0]}.jpg", QUESTIONS[1], fails=True)
    assert all(f"--part {name}" in refusal for name in EXAMPLES.values())

    for file, old, new in (("faded_print.py", "of your own", "of mine"), ("word_shapes.py", "[A-Z]+", "[A-Z]*")):
        (project / file).write_text((project / file).read_text().replace(old, new))
    call("dvc", "repro", "inputs")
    assert json.loads(call("dvc", "status", "--json")).keys() == {"inputs", "words"}


def test_a_project_made_by_the_first_release_runs(tmp_path):
    call, project = install(tmp_path, "git"), tmp_path / "project"
    call("m4c", "init", ".")
    shutil.copytree(ROOT / "tests/data/project_v1", project, dirs_exist_ok=True)
    params = YAML().load(project / "params.yaml")
    params["data"].update(demo_train_images=2, demo_val_images=1)
    params["regions"]["detector"], params["train"]["steps"], params["run"]["workers"] = "none", 2, 1
    params["words"]["file"] = str(tiny_vectors(tmp_path / "vectors.bin"))
    params["model"]["m4c"]["encoder"] = str(tiny_encoder(tmp_path / "encoder"))
    YAML().dump(params, project / "params.yaml")

    ran = re.findall(r"Running stage '(.*)'", call("dvc", "repro"))
    assert ran == ["inputs@local", "prepare", "ocr", "regions", "words", "train", "evaluate", "report"]
    assert json.loads((project / "results/metrics.json").read_text())["questions"] == 6
    result = json.loads(call("m4c", "extract", "--images", "data/prepared/images", "--json"))
    assert (result["computed"], result["reused"]) == (0, 3)
