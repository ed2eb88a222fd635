"""Runs the examples of docs/python.md."""

import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, constants
from PIL import Image

from m4c.pipeline.base.errors import UserError

PAGE = Path(__file__).parents[3] / "docs/python.md"


def test_every_example_runs(project, monkeypatch, capsys):
    shutil.copytree(project.model, "runs/model")
    shutil.copytree(project.store, "runs/features")
    shutil.copy(project.questions, "questions.csv")
    Image.open(project.photos / "stop.png").save("photo.jpg")
    # An offline hub cache, whose snapshot is the folder that the examples save.
    repo, commit = Path("hub/models--your-name--sign-reader"), "1" * 40
    (repo / "refs").mkdir(parents=True)
    (repo / "refs/main").write_text(commit)
    (repo / "snapshots").mkdir()
    (repo / "snapshots" / commit).symlink_to(Path("sign-reader").absolute())
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    names, printed = {}, []
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, names)
        printed.append(capsys.readouterr().out)
    by_path, in_detail, _, refused, _, by_id, batches = printed

    assert by_path == by_id == "STOP\n"
    assert "STOP ocr (" in in_detail and "yes vocabulary None" in in_detail
    assert names["answers"][0] == names["shared"].ask(
        "photo.jpg", "What does the sign say?"
    )  # PIL or path, saved or not
    assert Image.open("marked.png").size == (800, 400)
    assert refused.startswith("Cannot read no-such-photo.jpg")
    assert len(re.findall(r"4 torch.Size\(\[4, \d, 300\]\)", batches)) == 3

    card = ModelCard.load("sign-reader/README.md")
    assert card.data.library_name == "m4c" and "Validation accuracy" in card.text
    Path("sign-reader/README.md").write_text("mine")
    with pytest.raises(UserError, match="already holds"):
        names["model"].save("sign-reader")
    names["model"].save("sign-reader", replace=True)
    assert Path("sign-reader/README.md").read_text() == "mine"
