import json
import statistics
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.writer import write_store
from tests.classifiers import ALL, record
from tests.extraction import sign
from tests.smolvlm import tiny_smolvlm
from tests.vectors import tiny_vectors

NO_RECIPE = Recipe(settings={}, identity={})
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
    write_store(Path("store"), records, dict.fromkeys(["ocr", "regions", "words"], NO_RECIPE))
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
    monkeypatch.delattr("m4c.model.training.learn.Run")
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
        ("ramon", "ramen"),
        ("ramen,model.classifier.widht=8", "model.classifier.width"),
        ("ramen,model.classifer.width=8", "Did you mean model.classifier"),
        ("ramen,train.seed=3", "--seed"),
        ("ramen,regions.max_objects=3", "same for all"),
        ("--test=unanswered.csv", "has an answer"),
    ],
)
def test_mistakes_are_named_before_any_training(compare, argument, message):
    Path("unanswered.csv").write_text("image,question\n1.jpg,what\n")
    assert message in compare("updn", argument, fails=True)
    assert not Path("out").exists()


def test_the_ready_model_is_scored_without_training_once_the_store_has_tiles(run, tmp_path):
    Path("photos").mkdir()
    for word in ("STOP", "EXIT"):
        sign(word).save(f"photos/{word}.png")
    rows = [f"{word}.png,what does it say?,{word}\n" for word in ("STOP", "EXIT")]
    Path("q.csv").write_text("image,question,answer\n" + "".join(rows))
    ocr = [{"image": f"{word}.png", "tokens": [word], "boxes": [[1, 1, 50, 20]]} for word in ("STOP", "EXIT")]
    Path("ocr.jsonl").write_text("\n".join(map(json.dumps, ocr)))
    tiny = ["--set", f"tiles.model={tiny_smolvlm(tmp_path / 'vlm')}"]
    write_store(Path("plain"), [("STOP.png", record(np.random.default_rng(0), 1, ["STOP"]))], {"ocr": NO_RECIPE})
    compare = ["compare", "ready", "--train", "q.csv", "--test", "q.csv", *tiny]
    evaluate = ["evaluate", "--model", "ready", "--questions", "q.csv", *tiny]
    for command in (compare, evaluate):
        assert "--set tiles.store=true" in run(*command, "--features", "plain", fails=True)

    only_tiles = ["--set=tiles.store=true", "--set=regions.detector=none", "--set=words.vectors=none"]
    run("extract", "--images", "photos", "--ocr-from", "ocr.jsonl", "--out", "store", "--workers=1", *tiny, *only_tiles)
    scores, compared = (run(*command, "--features", "store") for command in (evaluate, compare))
    (row,) = json.loads(Path(compared["details"]).read_text())["networks"]
    assert (scores["model"], scores["questions"], scores["coverage"]) == ("ready", 2, 1)
    assert len(row["runs"]) == 1 and row["anls"] == scores["anls"]
    assert "not trained" in Path(compared["table"]).read_text()
    assert str(tmp_path) not in Path(row["runs"][0]["model"], "config.json").read_text()
