import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from m4c.model.networks.network import Prediction
from m4c.model.params import Params
from m4c.model.scoring.evaluate import run_evaluation
from m4c.model.scoring.thresholds import describe_thresholds, thresholds
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.writer import write_store
from tests.conftest import ROOT
from tests.model.tiny import tiny_record

EVALUATE = ["evaluate", "--model", "model", "--features", "store"]


@pytest.fixture(autouse=True)
def released_model(tmp_path):
    shutil.copytree(ROOT / "tests/data/model_v1", tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("option", ["--predictions", "--metrics"])
def test_no_input_is_written_over(run, option):
    Path("link.jsonl").symlink_to("questions.jsonl")
    for name in ("questions.jsonl", "link.jsonl", "model/config.json", "store/ocr/manifest.json"):
        before = Path(name).read_bytes()
        assert "Choose another" in run(*EVALUATE, option, name, fails=True)
        assert Path(name).read_bytes() == before
    assert "both name" in run(*EVALUATE, "--predictions", "a.json", "--metrics", "./a.json", fails=True)


def test_the_result_names_the_model_and_a_csv_name_gets_a_table(run):
    result = run(*EVALUATE, "--predictions", "p.csv", "--metrics", "m.json")
    assert result["model"] == json.loads(Path("m.json").read_text())["model"]["name"] == "model"
    assert [row["confidence"] for row in result["thresholds"]] == [0.5, 0.9, 0.99]
    assert Path("p.csv").read_text("utf-8-sig").startswith("question_id,answer")


def test_coverage_counts_only_the_words_that_the_model_is_given(capsys):
    record = tiny_record([f"w{n}" for n in range(80)], np.random.default_rng(0))
    write_store(Path("wordy"), [("a.jpg", record)], Store("store").recipes)
    Path("q.csv").write_text("image,question,answer\na.jpg,which?,w49\na.jpg,and?,w50\n")
    assert run_evaluation(Params(), "model", Path("wordy"), Path("q.csv")).scores["coverage"] == 0.5
    assert "Words are cut: for 2 of 2 questions" in capsys.readouterr().err
    run_evaluation(Params(), "model", Path("store"), None)
    assert "cut" not in capsys.readouterr().err


def test_what_a_threshold_buys():
    given = [("a", 0.95), ("a", 0.9), ("b", 0.92), ("b", 0.6), None]
    questions = [Question(id=n, image="", text="", answers=("a",)) for n in range(5)]
    predictions = [one and Prediction(*one, ()) for one in given]
    unscored = Question(id=5, image="", text="")
    rows = thresholds([*questions, unscored], [*predictions, Prediction("a", 1.0, ())], "auto")
    assert describe_thresholds(rows).splitlines()[1:] == [
        "  accept above 0.5: keeps 80%, 50% wrong",
        "  accept above 0.9: keeps 60%, 33% wrong",
        "  accept above 0.99: keeps none",
    ]


def test_the_metrics_file_holds_no_full_path(run, tmp_path):
    config = Path("model/config.json")
    config.write_text(config.read_text().replace('"encoder": "encoder"', f'"encoder": "{tmp_path}/bert"'))
    run("evaluate", "--model", tmp_path / "model", "--features", "store", "--metrics", "m.json")
    text = Path("m.json").read_text()
    assert str(tmp_path) not in text and '"bert"' in text
