import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.model.apps.report import gallery
from m4c.model.apps.report.evaluation import question_types
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Record
from m4c.pipeline.store.writer import write_store
from tests.extraction import sign, write_rows
from tests.markup import FILE_NAME, MARKUP
from tests.model.tiny import QUESTIONS, tiny_data, tiny_model, tiny_record
from tests.vectors import tiny_vectors

PAGE = Path("runs/report.html")


def data():
    return json.loads(re.search(r'type="application/json">(.*?)</script>', PAGE.read_text())[1])


def write_questions(rows):
    Path("q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "q.jsonl"


@pytest.fixture
def awkward(project):
    """The options of a report with every outcome, and markup in a question, a type, a word and a file name."""
    store = Store(project.store)
    records = [(name, store.read(name)) for name in store.names]
    marked = tiny_record([MARKUP], np.random.default_rng(0))
    records.append((FILE_NAME, Record(ocr=marked.ocr, words=marked.words)))
    write_store(Path("store"), records, store.recipes, failures={"broken.png": "cut short"})
    Path("photos").mkdir()
    for name in ("stop.png", FILE_NAME):
        sign("STOP").save(Path("photos", name))
    says, there = QUESTIONS[1:]
    rows = [
        {"image": "stop.png", "question": says, "answer": "stop"},
        {"image": "stop.png", "question": says, "answers": ["stop"] * 2 + ["halt"] * 8},
        {"image": "sale.png", "question": there, "answer": "sale now"},  # read, but it says yes
        {"image": "exit.png", "question": says, "answer": "yes"},  # not read, but in the vocabulary
        {"image": "open.png", "question": says, "answer": "closed"},
        {"image": "broken.png", "question": says, "answer": "stop"},
        {"image": FILE_NAME, "question": MARKUP, "type": MARKUP},
    ]
    return "--model", project.model, "--features", "store", "--questions", write_questions(rows), "--images", "photos"


def test_scores_are_those_of_evaluate_and_errors_are_split_by_cause(run, awkward):
    result = run("report", *awkward)
    assert result["outcomes"] == {"right": 1, "partly": 1, "chose": 2, "unread": 1, "unreadable": 1, "unscored": 1}
    assert result["accuracy"] == pytest.approx(1.6 / 6) == run("evaluate", *awkward[:-2])["accuracy"]
    page = PAGE.read_text()
    assert "26.7%" in page and "Training loss" in page and "<img id" not in page
    assert re.search(r">what does …</th>.*?<td>32.0%</td>.*?>5<", page)
    assert re.search(r">2 words</th>.*?<td>0.0%</td>.*?>1<", page)
    run("report", *awkward)
    assert PAGE.read_text() == page


@pytest.mark.browser
def test_the_gallery_filters_and_shows_markup_as_text(run, awkward, tab):
    run("report", *awkward)
    tab.goto(PAGE.absolute().as_uri())
    cards = tab.locator("#cards article")
    assert cards.count() == 7
    tab.select_option("#outcome", "unread")
    assert cards.count() == 1 and "closed" in cards.inner_text() and "never read" in cards.inner_text()
    assert cards.locator("image").count() == 0 and cards.locator("text").text_content() == "OPEN"

    tab.select_option("#outcome", "right")
    photo, box = (cards.locator(part).bounding_box() for part in ("image", ".copied"))
    for start, length in (("x", "width"), ("y", "height")):  # the word is in the middle of the sign
        assert box[start] + box[length] / 2 == pytest.approx(photo[start] + photo[length] / 2, abs=8)

    tab.select_option("#outcome", "")
    tab.fill("#search", "ONERROR")
    tab.select_option("#type", MARKUP)
    assert cards.locator("h3").inner_text() == MARKUP and FILE_NAME in cards.inner_text()
    assert cards.locator(".found").inner_text().endswith(MARKUP)
    cards.locator(".scene").click()
    assert tab.locator("dialog h3").is_visible()


@pytest.mark.browser
def test_a_store_alone_shows_words_and_objects_a_page_at_a_time(run, tab):
    store, _ = tiny_data("tiny")
    result = run("report", "--features", store)
    records = [Store(store).read(f"{index}.jpg") for index in range(40)]
    assert result["words"] == sum(len(record.ocr.tokens) for record in records)
    assert result["objects"] == sum(len(record.regions.labels) for record in records)
    tab.goto(PAGE.absolute().as_uri())
    assert tab.locator("article").count() == 24
    tab.click("#more")
    assert tab.locator("article").count() == 41 and tab.locator("#more").is_hidden()
    assert tab.locator(".scene .word").count() == result["words"]
    assert tab.locator(".scene .object:visible").count() == result["objects"]
    assert "cut short" in tab.locator("article.unreadable").inner_text()


def test_without_answers_nothing_is_scored(run, project):
    questions = write_questions([{"image": "stop.png", "question": QUESTIONS[1]}])
    result = run("report", "--model", project.model, "--features", project.store, "--questions", questions)
    assert (result["accuracy"], result["photos"], result["outcomes"]) == (None, 0, {"unscored": 1})
    assert data()["cards"][0]["answer"] == "STOP" and "Accuracy by" not in PAGE.read_text()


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
    monkeypatch.setattr(gallery, "TEXT_BYTES", 600)
    result = run("report", "--features", project.store, "--images", project.photos)
    assert result["images"] == 6 > result["shown"] > result["photos"] == 2
    assert f"holds {result['shown']} of 6" in PAGE.read_text()
    assert {card["image"] for card in data()["cards"][:2]} == dict(data()["photos"]).keys()
    monkeypatch.setattr(gallery, "PHOTO_BYTES", 10)
    assert run("report", "--features", project.store, "--images", project.photos)["photos"] == 0


def test_photos_are_turned_as_they_were_for_extraction_and_lose_their_metadata(run):

    Path("photos").mkdir()
    exif = Image.Exif()
    exif[0x010F] = "private"
    sign("UP").save("photos/a.jpg", exif=exif, comment="private")
    Path("turns.json").write_text('{"a.jpg": 90}')
    run("extract", "--images", "photos", "--rotations", "turns.json", *write_rows({"a.jpg": ["UP"]}))
    run("report", "--features", "runs/features", "--images", "photos")
    jpeg = base64.b64decode(data()["photos"][0][1].partition(",")[2])
    assert Image.open(io.BytesIO(jpeg)).size == (160, 320) and b"private" not in jpeg

    Path("photos/a.jpg").write_text("no longer a photo")
    assert run("report", "--features", "runs/features", "--images", "photos")["photos"] == 0


def test_a_detectors_guesses_are_not_shown():
    regions = tiny_record([], np.random.default_rng(0)).regions
    regions.scores[:] = 0.9, 0.3, 0.01
    assert len(gallery.likely_objects(regions)) == 2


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
