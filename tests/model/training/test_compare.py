import json
import statistics
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.writer import write_store
from tests.classifiers import ALL, record
from tests.vectors import tiny_vectors

SMALL = ["model.classifier.width=32", "model.classifier.joint_width=16", "train.batch_size=16", "train.lr=5e-3"]


@pytest.fixture
def compare(run):
    """Each image's colour shows in its regions, and nothing else tells it."""
    rng, records, rows = np.random.default_rng(0), [], []
    for index in range(60):
        records.append((f"{index}.jpg", record(rng, 2 + index % 3, ["stop"])))
        records[-1][1].regions.appearance[:, :6] += 4 * (index % 2)
        answer = ["red", "blue"][index % 2]
        rows.append(
            json.dumps({"image": f"{index}.jpg", "question": "what colour", "answer": answer, "type": "colour"})
        )
    write_store(Path("store"), records, dict.fromkeys(["ocr", "regions", "words"], Recipe(settings={}, identity={})))
    Path("train.jsonl").write_text("\n".join(rows[:40]))
    Path("test.jsonl").write_text("\n".join(rows[40:]))

    def compare(*arguments, fails=False):
        inputs = ["--preset", "clevr-task", "--features", "store", "--train", "train.jsonl", "--out", "out"]
        return run("compare", *inputs, *(f"--set={change}" for change in SMALL), *arguments, fails=fails)

    return compare


def test_compares_on_the_test_questions_and_trains_nothing_twice(compare, monkeypatch):
    entries = ["question-only", "ramen,model.classifier.aggregation=mean,train.milestones=[5,9]"]
    arguments = [*entries, "--set=train.steps=40", "--test=test.jsonl", "--seed=0", "--seed=1"]
    result = compare(*arguments)
    blind, ramen = json.loads(Path(result["details"]).read_text())["networks"]
    assert blind["accuracy"] == 0.5
    assert ramen["accuracy"] == ramen["by_type"]["colour"] > 0.9
    assert ramen["spread"] == statistics.stdev(run["accuracy"] for run in ramen["runs"])
    configs = [json.loads(Path(run["model"], "config.json").read_text()) for run in ramen["runs"]]
    assert [config["training"]["settings"]["seed"] for config in configs] == [0, 1]
    assert configs[0]["model"]["classifier"]["aggregation"] == "mean"
    assert f"| `question-only` | 0.500 | 0.000 | {blind['parameters']:,} |" in Path(result["table"]).read_text()
    with Image.open(result["plot"]) as plot:
        assert plot.width > 500
    monkeypatch.delattr("m4c.model.training.train.Run")
    assert compare(*arguments) == result


def test_every_network_is_saved_and_scores_as_it_validated(compare):
    words = ["--set=model.classifier.random_words=false", f"--set=words.file={tiny_vectors(Path('words.bin'))}"]
    result = compare(*ALL, *words, "--set=train.steps=3", "--set=train.average=0.9", "--seed=0")
    assert [row["network"] for row in result["networks"]] == ALL
    assert all(row["accuracy"] == row["validation_accuracy"] and row["spread"] is None for row in result["networks"])
    assert len({path.read_text() for path in Path("out/models").glob("*/vocabulary.json")}) == 1


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("ramon", "'ramen'"),
        ("ramen,model.classifier.widht=8", "model.classifier.width"),
        ("ramen,model.classifer.width=8", "model.key=value"),
        ("ramen,train.seed=3", "--seed"),
        ("ramen,regions.max_objects=3", "same for all"),
        ("--test=unanswered.csv", "has an answer"),
    ],
)
def test_mistakes_are_named_before_any_training(compare, argument, message):
    Path("unanswered.csv").write_text("image,question\n1.jpg,what\n")
    assert message in compare("updn", argument, fails=True)
    assert not Path("out").exists()
