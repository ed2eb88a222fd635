import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.answering.predict import added_columns, as_cell, write_csv
from m4c.pipeline.formats.table import column_name
from tests.extraction import sign
from tests.model.tiny import QUESTIONS
from tests.vectors import tiny_vectors

SAYS = QUESTIONS[1]


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def predict(run, project):
    shutil.copytree(project.photos, "photos")
    shutil.copytree(project.cache / "results", Path(os.environ["M4C_CACHE"], "results"))

    def predict(questions, out, *options, model=project.model, **how):
        return run(
            "predict", "--model", model, "--images", "photos", "--questions", questions, "--out", out, *options, **how
        )

    return predict


def test_a_spreadsheet_keeps_its_columns_and_every_row_gets_a_status(predict):
    sign("=SUM(A1)").save("photos/sum.png")
    sign("NOT ASKED").save("photos/other.png")
    Path("photos/broken.png").write_text("not a picture")
    names = ["stop.png", "sum.png", "broken.png", "gone.png", "../photos/exit.png"]
    Path("q.csv").write_text("Shelf;Photo;Question\n" + "".join(f"007é;{name};{SAYS}\n" for name in names))
    # The model's settings count, not the command's.
    result = predict("q.csv", "out.csv", "--set", "ocr.engine=none", "--set", "run.workers=1")
    assert [result[key] for key in ("answered", "unreadable", "missing", "computed", "reused")] == [2, 1, 2, 1, 1]
    rows = read_csv("out.csv")
    assert list(rows[0]) == ["Shelf", "Photo", "Question", "answer", "confidence", "status"]
    assert [(row["Shelf"], row["Photo"]) for row in rows] == [("007é", name) for name in names]
    assert [row["status"] for row in rows] == ["ok", "ok", "unreadable image", "missing image", "missing image"]
    assert [row["answer"] for row in rows] == ["STOP", "'=SUM(A1)", "", "", ""]
    assert 0 < float(rows[0]["confidence"]) <= 1 and rows[2]["confidence"] == ""
    assert not list(Path(os.environ["M4C_CACHE"]).glob("predict-*"))


def test_the_answers_are_those_of_evaluate_and_the_true_ones_are_kept(predict, run, project):
    assert predict(project.questions, "out.csv")["computed"] == 0
    run("evaluate", "--model", project.model, "--features", project.store, "--questions", project.questions)
    rows, evaluated = read_csv("out.csv"), json.loads(Path("runs/predictions.json").read_text())
    assert [row["prediction"] for row in rows] == [row["answer"] for row in evaluated]
    assert [row["answer"] for row in rows] == [row["answer"] for row in read_csv(project.questions)]


def test_json_lines_keep_their_values(predict):
    row = {"id": 7, "image": "stop.png", "question": SAYS, "tags": ["a", {"b": None}], "note": "=1"}
    Path("q.jsonl").write_text(json.dumps(row))
    predict("q.jsonl", "out.jsonl")
    written = json.loads(Path("out.jsonl").read_text())
    assert written == row | {"answer": "STOP", "confidence": written["confidence"], "status": "ok"}


def test_the_output_can_be_scored(predict, run):
    Path("q.csv").write_text(f"id,image,question,answer\n1,stop.png,{SAYS},stop\n2,exit.png,{SAYS},entrance\n")
    predict("q.csv", "out.csv")
    assert run("score", "--questions", "q.csv", "--predictions", "out.csv")["accuracy"] == 0.5


def test_mistakes_are_refused_and_nothing_is_written(predict):
    Path("q.csv").write_text(text := f"image,question\nelsewhere/stop.png,{SAYS}\n")
    Path("link.csv").symlink_to("q.csv")
    assert "overwritten" in predict("q.csv", "q.csv", fails=True)
    assert "overwritten" in predict("link.csv", "q.csv", fails=True)
    assert ".jsonl" in predict("q.csv", "photos/stop.png", fails=True)
    assert "elsewhere/stop.png" in predict("q.csv", "out.csv", fails=True)
    assert Path("q.csv").read_text() == text and not Path("out.csv").exists()


def test_other_word_vectors_are_refused(predict, project):
    config = shutil.copytree(project.model, Path("model")) / "config.json"
    values = json.loads(config.read_text())
    values["features"]["words"]["settings"]["file"] = str(tiny_vectors("other.bin", seed=1))
    config.write_text(json.dumps(values))
    assert "`words`" in predict(project.questions, "out.csv", model="model", fails=True)


@pytest.mark.parametrize("text", ["=1+1", "+44 20 7946", "-2+3", "@SUM(A1)", " =1", "\t1", "＝1"])
def test_a_formula_stays_text(text):
    assert as_cell(text) == "'" + text


def test_plain_values_are_left_alone():
    assert [as_cell(value) for value in ("-5", "+1.5", "a=b", -3, None, ["é"])] == [
        "-5",
        "+1.5",
        "a=b",
        "-3",
        "",
        '["é"]',
    ]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Answer", "answer ", "Status", "confidence", "prediction", "Predicted Status"])))
def test_new_columns_never_take_an_old_name(columns):
    assert set(added_columns(columns)).isdisjoint(map(column_name, columns))


def test_line_breaks_and_quotes_survive():
    rows = [{"a": 'say "hi",\nthen go', "b": "東京"}]
    write_csv(Path("t.csv"), ["a", "b"], rows)
    assert read_csv("t.csv") == rows
