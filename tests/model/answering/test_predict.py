import csv
import json
import os
import shutil
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from m4c.model.answering.predict import added_columns
from m4c.pipeline.formats.questions import read_questions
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
    names = ["stop.png", "sum.png", "broken.png", "gone.png", "../other/exit.jpg"]
    Path("q.csv").write_text("Shelf;Photo;Question\n" + "".join(f"007é;{name};{SAYS}\n" for name in names))
    # The model's settings count, not the command's.
    result = predict("q.csv", "out.csv", "--set", "ocr.engine=none", "--set", "run.workers=1")
    assert [result[key] for key in ("answered", "unreadable", "missing", "computed", "reused")] == [2, 1, 2, 1, 1]
    rows = read_csv("out.csv")
    assert list(rows[0]) == ["Shelf", "Photo", "Question", "answer", "confidence", "status", "labelled_by"]
    assert [(row["Shelf"], row["Photo"]) for row in rows] == [("007é", name) for name in names]
    assert [row["status"] for row in rows] == ["ok", "ok", "unreadable image", "missing image", "missing image"]
    assert [row["answer"] for row in rows] == ["STOP", "'=SUM(A1)", "", "", ""]
    assert 0 < float(rows[0]["confidence"]) <= 1 and rows[2]["confidence"] == ""
    assert not list(Path(os.environ["M4C_CACHE"]).glob("scratch/*"))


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
    (word,) = written.pop("words")
    assert (word["text"], word["source"], word["page"], len(word["box"])) == ("STOP", "ocr", 1, 4)
    added = {"answer": "STOP", "confidence": written["confidence"], "status": "ok", "labelled_by": "model"}
    assert written == row | added


def test_the_output_can_be_scored(predict, run):
    Path("q.csv").write_text(f"id,image,question,answer\n1,stop.png,{SAYS},stop\n2,exit.png,{SAYS},entrance\n")
    predict("q.csv", "out.csv")
    assert run("score", "--questions", "q.csv", "--predictions", "out.csv")["accuracy"] == 0.5


def test_mistakes_are_refused_and_nothing_is_written(predict):
    Path("q.csv").write_text(text := f"image,question\nelsewhere/none.png,{SAYS}\n")
    Path("link.csv").symlink_to("q.csv")
    assert "overwritten" in predict("q.csv", "q.csv", fails=True)
    assert "overwritten" in predict("link.csv", "q.csv", fails=True)
    assert ".jsonl" in predict("q.csv", "photos/stop.png", fails=True)
    assert "elsewhere/none.png" in predict("q.csv", "out.csv", fails=True)
    assert Path("q.csv").read_text() == text and not Path("out.csv").exists()


def test_other_word_vectors_are_refused(predict, project):
    config = shutil.copytree(project.model, Path("model")) / "config.json"
    values = json.loads(config.read_text())
    values["features"]["words"]["settings"]["file"] = str(tiny_vectors("other.bin", seed=1))
    config.write_text(json.dumps(values))
    assert "`words`" in predict(project.questions, "out.csv", model="model", fails=True)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from(["Answer", "answer ", "Status", "confidence", "prediction", "Predicted Status"])))
def test_new_columns_never_take_an_old_name(columns):
    assert set(added_columns(columns, ["answer", "confidence", "status"])).isdisjoint(map(column_name, columns))


def test_a_name_as_macos_writes_it_finds_its_file(predict):
    Path("photos/stop.png").rename("photos/cafe\u0301.png")
    names = ["caf\u00e9.png", "photos/exit.png", str(Path("photos/open.png").absolute()), "SALE.PNG"]
    Path("q.csv").write_text("image,question\n" + "".join(f"{name},{SAYS}\n" for name in names))
    assert predict("q.csv", "out.csv")["answered"] == 4
    assert [row["image"] for row in read_csv("out.csv")] == names


def test_without_questions_each_image_gets_one_row_which_trains_as_it_is(predict, run, project):
    options = ["predict", "--model", project.model, "--images", "photos", "--out"]
    assert run(*options, "asked.csv", "--ask", SAYS)["columns"][:3] == ["image", SAYS, f"{SAYS} confidence"]
    rows = {row["image"]: row for row in read_csv("asked.csv")}
    assert len(rows) == 6 and rows["stop.png"][SAYS] == "STOP"

    middle = sorted(float(row[f"{SAYS} confidence"]) for row in rows.values())[3]
    result = run(*options, "sure.xlsx", "--ask", SAYS, "--min-confidence", middle)
    labels = read_questions(Path("sure.xlsx"))
    sure = {name: (row[SAYS],) for name, row in rows.items() if float(row[f"{SAYS} confidence"]) >= middle}
    assert 0 < result["doubtful"] == 6 - len(sure)
    assert {q.image: q.answers for q in labels if q.answers} == sure
    assert {q.image for q in labels if q.model_labelled} >= sure.keys()

    assert run(*options, "own.jsonl")["questions"] == 12  # the two questions that it was trained on
    assert len(Path("own.jsonl").read_text().splitlines()) == 6


def test_an_answer_in_a_document_has_its_page(predict, run, project):
    Image.new("RGB", (320, 160), "white").save("photos/two.tiff", save_all=True, append_images=[sign("STOP")])
    Path("q.csv").write_text(f"image,question\ntwo.tiff,{SAYS}\n")
    predict("q.csv", "out.csv")
    assert [(row["answer"], row["page"]) for row in read_csv("out.csv")] == [("STOP", "2")]
    (answer,) = run("ask", "--model", project.model, "photos/two.tiff", SAYS)
    assert (answer["page"], answer["words"][0]["page"], answer["status"]) == (2, 2, "ok")


def test_a_person_s_labels_are_never_replaced(predict):
    Path("q.csv").write_text(f"image,question\nstop.png,{SAYS}\n")
    for text in ("image,total\na.png,5\n", "image,question,answer,confidence,status,checked\na.png,Q,5,1,ok,yes\n"):
        Path("labels.csv").write_text(text)
        assert "person's labels" in predict("q.csv", "labels.csv", fails=True)
        assert Path("labels.csv").read_text() == text
    assert predict("q.csv", "out.csv") == predict("q.csv", "out.csv")


def test_every_answer_is_written_and_reads_back_as_it_was_asked(predict, run, project):
    Path("q.csv").write_text(f"image,field,question,answer\nstop.png,sign,{SAYS},\nstop.png,sign,{QUESTIONS[2]},\n")
    predict("q.csv", "long.csv")
    assert [question.answers for question in read_questions(Path("long.csv"))] == [("STOP",), ("yes",)]
    Path("form.csv").write_text("image,sign,sign status\nstop.png,,\n")
    predict("form.csv", "form-out.csv")
    assert [row["field"] for row in read_csv("form-out.csv")] == ["sign", "sign status"]
    run("predict", "--model", project.model, "--images", "photos", "--ask", "Is it signed", "--out", "asked.csv")
    assert {question.text for question in read_questions(Path("asked.csv"))} == {"Is it signed?"}


def test_a_workbook_s_date_keeps_its_spellings(predict):
    book = openpyxl.Workbook()
    book.active.append(["image", "question", "answer"])
    book.active.append(["stop.png", SAYS, date(2018, 3, 25)])
    book.active["C2"].number_format = "mm-dd-yy"
    book.save("q.xlsx")
    predict("q.xlsx", "out.csv")
    assert "25/03/2018" in read_questions(Path("out.csv"))[0].answers
