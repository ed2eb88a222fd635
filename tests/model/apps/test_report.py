import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.model.apps.report import gallery
from m4c.model.apps.report.causes import cause, places
from m4c.model.apps.report.charts import at_thresholds, kept_by_confidence
from m4c.model.apps.report.evaluation import question_types
from m4c.model.apps.scenes import likely_objects, page_picture
from m4c.model.apps.sharing import short_path, without_folders
from m4c.pipeline.formats.question import Question
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.writer import write_store
from tests.extraction import sign, write_rows
from tests.model.apps.pages import PAGE, page_data, photo_in, write_lines
from tests.model.tiny import QUESTIONS, tiny_data, tiny_model, tiny_record
from tests.vectors import tiny_vectors


def test_scores_are_those_of_evaluate_and_errors_are_split_by_cause(run, awkward):
    causes = ["right", "partly", "unread", "ungiven", "chose", "judged", "unreadable", "unscored"]
    assert awkward.result["outcomes"] == dict.fromkeys(causes, 1)
    assert awkward.result["accuracy"] == run("evaluate", *awkward.inputs)["accuracy"] > 1 / 7
    page = awkward.page.read_text()
    assert f"{awkward.result['accuracy']:.1%}" in page and "<img id" not in page
    assert re.search(r">is …</th>.*?<td>0.0%</td>.*?>2<", page)
    assert re.search(r">2 words</th>.*?<td>0.0%</td>.*?>2<", page)
    run("report", *awkward.inputs, "--images", awkward.folder / "photos")
    assert PAGE.read_text() == page


def test_every_share_is_of_the_scored_questions(awkward):
    page = awkward.page.read_text()
    outcomes = page[page.index('id="outcomes"') : page.index("Accuracy by answer length")]
    assert re.findall(r"<td>(.*?)%</td>", outcomes) == ["14.3"] * 7
    assert f"<th>Any</th><td>100.0%</td><td>{awkward.result['accuracy']:.1%}</td>" in page


@pytest.mark.parametrize(
    ("truths", "tokens", "expected"),
    [
        (["total"], [], "unread"),  # however common a word it is
        (["9.50"], ["TOTAL", "19.50"], "unread"),
        (["9.50"], ["TOTAL", "9.50"], "chose"),
        (["9.50"], ["SUB", "TOTAL", "9.50"], "ungiven"),
        (["555-0139"], ["Tel:555-0139"], "chose"),
        (["no"], ["NO", "ENTRY"], "judged"),
        (["unanswerable"], [], "judged"),
        (["stop"] * 9 + ["unanswerable"], ["EXIT"], "unread"),
    ],
)
def test_the_cause_of_an_error(truths, tokens, expected):
    assert cause(truths, tokens, given=range(min(2, len(tokens)))) == expected


def test_an_answer_is_found_wherever_it_is_printed_and_nowhere_else():
    assert list(places("12.50", ["$12.50", "112.50", "12.505", "12", ".50", "-12.50"])) == [range(1), range(3, 5)]
    assert (
        not list(places("50", ["12.50", "50,1"])) and not list(places("art", ["party"])) and not list(places("", ["a"]))
    )
    chance = random.Random(0)
    for _ in range(300):
        tokens = ["".join(chance.choices("aB1.-ß", k=chance.randint(1, 3))) for _ in range(8)]
        start, end = sorted(chance.sample(range(9), 2))
        answer = " ".join(tokens[start:end]).upper()
        found = list(places(answer, tokens))
        assert range(start, end) in found
        assert all(answer.casefold().replace(" ", "") in "".join(tokens[r.start : r.stop]).casefold() for r in found)


def test_accuracy_against_the_share_kept():
    levels = kept_by_confidence([(0.95, 1), (0.6, 1), (0.6, 0), (None, 0)])
    assert [(level["kept"], level["accuracy"]) for level in levels] == [(0.25, 1), (0.75, 2 / 3), (1, 0.5)]
    assert [(row["confidence"], row["kept"]) for row in at_thresholds(levels)] == [
        (0.9, 0.25),
        (0.7, 0.25),
        (0.5, 0.75),
        (0, 1),
    ]


def test_one_validation_gives_no_chart_and_several_do(run, awkward):
    assert "Validation accuracy" not in awkward.page.read_text()
    store, questions = tiny_data("tiny", images=8)
    model = tiny_model("tiny", store, questions, "train.steps=2", "train.validate_every=1")
    run("report", "--model", model, "--features", store, "--questions", questions)
    assert "Training loss" in PAGE.read_text() and "Validation accuracy" in PAGE.read_text()


def test_the_page_names_no_folder_of_its_maker(awkward):
    page = awkward.page.read_text()
    assert awkward.folder.name not in page and str(awkward.folder.parent) not in page
    assert "<b>q.jsonl</b>" in page and "cannot open" in page
    assert [short_path(path) for path in ("runs/model", "owner/name", "~/a/b/", "../me/b", "C:/me/b")] == [
        "runs/model",
        "owner/name",
        *"bbb",
    ]
    assert without_folders("no /home/me/a.png in 1/2 of it") == "no a.png in 1/2 of it"


def test_the_store_page_gives_recipes_in_words(run):
    full = Store(tiny_data("tiny", images=2)[0])
    identity = {"weights": {"det": "/home/me/det.onnx", "rec": "a1"}, "languages": ["en", "de"], "flip": True}
    records = [(name, full.read(name, ["ocr"])) for name in full.names]
    write_store(Path("store"), records, {"ocr": Recipe(settings={}, identity=identity)})
    run("report", "--features", Path("store").absolute())
    facts = re.findall(r"<dt>(.*?)</dt><dd.*?>(.*?)</dd>", PAGE.read_text())
    assert dict(facts) == {"weights det": "det.onnx", "weights rec": "a1", "languages": "en, de", "flip": "yes"}
    assert "/home/me" not in PAGE.read_text() and str(Path.cwd()) not in PAGE.read_text()


def test_without_answers_nothing_is_scored(run, project):
    questions = write_lines([{"image": "stop.png", "question": QUESTIONS[1]}])
    result = run("report", "--model", project.model, "--features", project.store, "--questions", questions)
    assert (result["accuracy"], result["photos"], result["outcomes"]) == (None, 0, {"unscored": 1})
    assert page_data()["cards"][0]["answer"] == "STOP" and "Accuracy by" not in PAGE.read_text()


def test_without_ocr_no_error_is_blamed_on_it(run):
    store, questions = tiny_data("tiny", images=8)
    full = Store(store)
    records = [(name, full.read(name, ["regions"])) for name in full.names]
    write_store(Path("objects"), records, {"regions": full.recipes["regions"]}, failures=full.failures)

    small = ["model.classifier.width=16", "model.classifier.joint_width=16", "train.steps=2"]
    model = tiny_model(
        "tiny", "objects", questions, "model.network=ramen", f"words.file={tiny_vectors('v.bin')}", *small
    )
    result = run("report", "--model", model, "--features", "objects", "--questions", questions)
    assert result["outcomes"]["wrong"] > 0 and result["outcomes"].keys() <= {"right", "wrong", "unreadable"}
    assert run("report", "--features", "objects")["words"] == 0


def test_the_size_is_bounded_and_the_page_says_so(run, project, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_PHOTOS", 2)
    monkeypatch.setattr(gallery, "TEXT_BYTES", 700)
    result = run("report", "--features", project.store, "--images", project.photos)
    assert result["images"] == 6 > result["shown"] > result["photos"] == 2
    assert f"holds {result['shown']} of 6" in PAGE.read_text()
    assert ["photo" in scene["pages"][0] for scene in page_data()["scenes"][:3]] == [True, True, False]
    monkeypatch.setattr(gallery, "PHOTO_BYTES", 10)
    assert run("report", "--features", project.store, "--images", project.photos)["photos"] == 0


def test_photos_are_turned_as_for_extraction_lose_their_metadata_and_must_not_have_changed(run):
    Path("photos").mkdir()
    exif = Image.Exif()
    exif[0x010F] = "private"
    sign("UP").save("photos/a.jpg", exif=exif, comment="private")
    Path("turns.json").write_text(json.dumps({"a.jpg": 90}))
    run("extract", "--images", "photos", "--rotations", "turns.json", *write_rows({"a.jpg": ["UP"]}))
    assert run("report", "--features", "runs/features", "--images", "photos")["changed"] == 0
    photo = photo_in(page_data()["scenes"][0]["pages"][0])
    assert photo.size == (160, 320) and b"private" not in photo.fp.getvalue()

    sign("DOWN").save("photos/a.jpg")
    result = run("report", "--features", "runs/features", "--images", "photos")
    assert (result["photos"], result["changed"]) == (0, 1)
    assert (
        "has changed since" in page_data()["scenes"][0]["notice"] and "1 of the photos has changed" in PAGE.read_text()
    )


def test_a_tall_screenshot_and_small_print_keep_their_detail():
    tall, sheet = Document(Image.new("RGB", (400, 6000))), Document(Image.new("RGB", (1500, 2000)))
    assert page_picture(tall, 1, 640).size == (320, 4800)
    assert page_picture(sheet, 1, 640).size == (480, 640)
    assert page_picture(sheet, 1, 640, letters=36 / 2000).size == (750, 1000)


def test_a_detectors_guesses_are_not_shown():
    regions = tiny_record([], np.random.default_rng(0)).regions
    regions.scores[:] = 0.9, 0.3, 0.01
    assert len(likely_objects(regions)) == 2


def test_only_an_html_file_is_written(run, project):
    Path("mine.csv").write_text("kept")
    assert ".html" in run("report", "--features", project.store, "--out", "mine.csv", fails=True)
    assert Path("mine.csv").read_text() == "kept"


def test_questions_without_a_type_are_grouped_by_their_first_words():
    texts = ["What is the brand of it?", "what's the brand?", "How many?", "Is it red?", "Who wrote it?", "?"]
    questions = [Question(id=0, image="", text=text) for text in texts + [f"word{n}" for n in range(20)]]
    types = question_types(questions)
    assert types[:5] == ["what brand …", "what brand …", "how many …", "is …", "who …"]
    assert len(set(types)) == 13 and types[-1] == "all others"
