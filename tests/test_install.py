"""The package as users get it: built, installed outside the checkout, and run beside their own `model.py`."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.detectors import as_options as detector_options
from tests.detectors import tiny_rcnn
from tests.model.tiny import as_options, tiny_settings
from tests.vectors import tiny_vectors


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_project(tmp_path, source):
    clone, home = tmp_path / "clone", tmp_path / "environment"
    for name in ("pipeline", "model"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("cli.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    # The new environment borrows this one's dependencies, but not its link to the checkout.
    venv.create(home, symlinks=True)
    next(home.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    environment = os.environ | {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}

    def call(*command, cwd=tmp_path):
        done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=clone)
        (package,) = clone.glob("dist/*.whl")
    else:
        for command in (["init"], ["add", "."], ["commit", "-m", "A release"]):
            call("git", "-c", "user.name=m4c", "-c", "user.email=m4c@localhost", *command, cwd=clone)
        package = f"git+{clone.as_uri()}"
    call("python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", package)
    shutil.rmtree(clone)

    small = ["data.demo_train_images=2", "data.demo_val_images=1", "train.steps=2", "run.workers=1"]
    small.append(f"words.file={tiny_vectors(tmp_path / 'vectors.bin')}")
    call("m4c", "init", "project", *as_options(tiny_settings(tmp_path, *small)), *detector_options(tiny_rcnn(tmp_path)))
    project = tmp_path / "project"
    for name in ("model.py", "pipeline.py", "cli.py"):
        (project / name).write_text("raise SystemExit('the wrong module was imported')")
    assert Path(call("python", "-c", "import m4c.cli; print(m4c.cli.__file__)", cwd=project)).is_relative_to(home)
    call("dvc", "repro", cwd=project)
    assert json.loads((project / "results/metrics.json").read_text())["questions"] == 6
    result = json.loads(call("m4c", "extract", "--images", "data/prepared/images", "--json", cwd=project))
    assert (result["computed"], result["reused"]) == (0, 3)
