import json
import subprocess
from pathlib import Path

import pytest

from m4c.model.training.curves import curve_logger
from m4c.pipeline.base.errors import UserError


def log_steps(folder, *steps):
    with curve_logger(Path(folder)) as log:
        for step in steps:
            log({"step": step, "loss": 1.5, "accuracy": 0.5, "anls": 0.25})


def test_the_user_s_files_in_the_logs_folder_survive():
    mine = [Path("mine", name) for name in ("plots/metrics/mine.tsv", "plots/images/a.png", "params.yaml", "report.md")]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    log_steps("mine", 1, 2, 3)
    log_steps("mine", 5)
    assert Path("mine/plots/metrics/loss.tsv").read_text() == "step\tloss\n5\t1.5\n"
    assert json.loads(Path("mine/metrics.json").read_text()) == {"loss": 1.5, "accuracy": 0.5, "anls": 0.25, "step": 5}
    assert all(path.read_text() == "mine" for path in mine)


def test_another_program_s_curves_are_refused_at_once_and_m4c_s_own_need_no_receipt():
    log_steps("logs", 1)
    Path("logs/.m4c-curves.json").unlink()
    log_steps("logs", 2)
    Path("logs/metrics.json").write_text('{"loss": 0.1, "step": 3}')
    with pytest.raises(UserError, match=r"metrics\.json would be overwritten.*--logs"):
        log_steps("logs")


def test_git_is_left_alone_with_or_without_dvc():
    subprocess.run(["git", "init", "-q"], check=True)
    log_steps("logs", 1)
    assert not Path(".dvc").exists()
    Path(".dvc").mkdir()  # a DVC project with no commit
    log_steps("logs", 2)
    assert list(Path(".dvc").iterdir()) == []
