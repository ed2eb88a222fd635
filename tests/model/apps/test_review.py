"""From `predict`'s file, through the review page, to `train`."""

import csv
import random
import shutil
from pathlib import Path

import pytest

from m4c.model.apps.report import review
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table_writer import write_table
from tests.extraction import sign
from tests.lettering import lettered
from tests.markup import FILE_NAME, MARKUP
from tests.model.apps.pages import PAGE, PHONE, is_inside, page_data, scrolls_sideways, write_lines
from tests.model.tiny import QUESTIONS, as_options, tiny_settings

SAYS = QUESTIONS[1]


@pytest.fixture(autouse=True)
def photos(project, monkeypatch):
    """The words are in the cache already, as they are after `predict`."""
    monkeypatch.setenv("M4C_CACHE", str(project.cache))
    shutil.copytree(project.photos, "photos")


def predicted(image, answer, confidence, status="ok", **own):
    row = {"image": image, "question": SAYS, **own, "answer": answer, "confidence": confidence}
    return row | {"status": status, "labelled_by": "model"}


def make_page(run, rows, name="answers.csv"):
    write_table(Path(name), rows, Path(name).suffix)
    return run("report", "--predictions", name, "--images", "photos")


def open_page(run, tab, rows, name="answers.csv"):
    make_page(run, rows, name)
    tab.goto(PAGE.absolute().as_uri())


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def values(tab):
    return tab.locator(".card input").evaluate_all("inputs => inputs.map((input) => input.value)")


def save(tab):
    with tab.expect_download() as download:
        tab.keyboard.press("Control+s")
    download.value.save_as(path := Path(download.value.suggested_filename))
    return path


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.browser
def test_the_round_trip_by_keyboard_alone(run, tab, project):
    rows = [
        predicted("stop.png", "STOP", 0.99, shelf="007"),
        predicted("exit.png", "EXIT", 0.1, "doubtful", shelf="=A1"),
        predicted("open.png", "OPEM", 0.2, "doubtful", shelf='a, "b"\nc'),
        predicted("sale.png", "unanswerable", 0.3, "doubtful"),
        predicted("cafe.png", "Joe", 0.4, "doubtful"),
        predicted("price.png", "100", 0.45, "doubtful"),
        predicted("gone.png", None, None, "missing image"),
    ]
    open_page(run, tab, rows)
    assert values(tab) == ["EXIT", "OPEM", "unanswerable", "Joe", "100", "STOP"]
    assert tab.locator(".mark").count() == 1 and "missing or unreadable" in tab.inner_text("#queue")
    assert tab.inner_text("#doubts") == "5 doubtful left"
    press(tab, "Enter")
    tab.keyboard.type("Open")
    press(tab, "Enter", "Alt+ArrowDown", "Space", "ArrowRight", "Space")
    assert all(is_inside(tab.get_by_role("button", name=word), tab.locator(".mark")) for word in ("SALE", "NOW"))
    press(tab, "Enter", "Shift+Enter", "9", "Escape")
    decided = ["EXIT", "Open", "SALE NOW", "unanswerable", "100", "STOP"]
    assert values(tab) == decided

    make_page(
        run, [*rows, predicted("stop.png", "yes", 1) | {"question": QUESTIONS[2]}]
    )  # made anew, with one row more
    tab.reload()
    assert values(tab) == [*decided, "yes"] and tab.inner_text("#progress") == "4 of 7 checked"
    assert tab.evaluate("document.activeElement.value") == "100"

    saved = save(tab)
    assert "doubtful answers that are unchecked: 1" in tab.inner_text("#saved")
    assert saved.name == "answers-checked.csv" and list(cells(saved)[0]) == [*rows[0], "checked"]
    assert [list(row.values())[3:] for row in cells(saved)[:7]] == [
        ["STOP", "0.99", "ok", "model", "no"],
        ["EXIT", "0.1", "ok", "model", "yes"],
        ["Open", "", "ok", "person", "yes"],
        ["SALE NOW", "", "ok", "person", "yes"],
        ["unanswerable", "", "no answer", "person", "yes"],
        ["100", "0.45", "doubtful", "model", "no"],
        ["", "", "missing image", "model", "no"],
    ]
    questions = read_questions(saved)
    assert [question.row["shelf"] for question in questions[:3]] == ["007", "=A1", 'a, "b"\nc']
    assert [question.answers for question in questions[1:6]] == [
        ("EXIT",),
        ("Open",),
        ("SALE NOW",),
        ("unanswerable",),
        (),
    ]
    run(
        "train",
        "--features",
        project.store,
        "--train",
        saved,
        "--preset",
        "demo",
        *as_options(tiny_settings(".", "train.steps=2")),
    )
    assert Path("runs/model/config.json").exists()


@pytest.mark.browser
def test_typed_text_is_safe_in_a_spreadsheet_and_reads_back_exactly(run, tab):
    chance = random.Random(0)
    typed = ["=SUM(A1)", "-17.30", "-50%", "'=x", "@nasa", "＝1", '"', "a;b", "[1]", "007", "é😀", MARKUP]
    typed += ["".join(chance.choices("=+-@'\",; a1.", k=5)).replace("  ", " ").strip() for _ in range(25)]
    shutil.copy("photos/stop.png", Path("photos", FILE_NAME))
    rows = [
        predicted(FILE_NAME, MARKUP + "!", 0.5, **{MARKUP: "@own"}) | {"question": f"{MARKUP}{n}"}
        for n in range(len(typed))
    ]
    open_page(run, tab, rows)
    for text in typed:
        tab.keyboard.insert_text(text)
        press(tab, "Enter")
    assert "All of these are checked" in tab.inner_text("#end")
    saved = save(tab)
    assert [question.answers for question in read_questions(saved)] == [(text,) for text in typed]
    risky = [cell for row in cells(saved) for cell in row.values() if cell.startswith(tuple("=+-@＝"))]
    assert risky == ["-17.30"]


@pytest.mark.browser
def test_words_are_clicked_on_a_phone_and_on_any_page_of_a_document(run, tab):
    first, second = (lettered(lines)[0] for lines in (["INVOICE"], ["TAX 2.10", "TOTAL 19.50"]))
    first.save("photos/bill.tif", save_all=True, append_images=[second])
    words = [
        {"text": "2.10", "source": "corrected", "box": [140, 30, 220, 70], "page": 2},
        {"text": "EUR", "source": "generated", "box": None},
    ]
    tab.set_viewport_size(PHONE)
    open_page(
        run,
        tab,
        [predicted("bill.tif", "2.10 EUR", 0.4) | {"words": words}, predicted("stop.png", "STOP", 0.9)],
        "answers.jsonl",
    )
    said = tab.inner_text(".current .said")
    assert "corrected from a doubtful reading and generated by the model, page 2, 40% confident" in said
    assert tab.get_by_label("Page", exact=True).input_value() == "2" and tab.locator(".sheet img").count() == 1
    accept = tab.get_by_role("button", name="Accept")
    assert is_inside(accept, PHONE) and is_inside(tab.locator(".mark"), PHONE) and not scrolls_sideways(tab)

    for word in ("TAX", "19.50", "TAX"):
        tab.get_by_role("button", name=word).click()
    assert values(tab)[0] == "19.50"
    press(tab, "Alt+ArrowDown", "ArrowUp", "ArrowUp", "Space", "Escape")
    assert values(tab)[0] == "19.50 INVOICE"
    tab.get_by_role("button", name="Undo").click()
    assert values(tab)[0] == "2.10 EUR" and tab.inner_text("#progress") == "0 of 2 checked"
    accept.click()
    assert tab.get_by_alt_text("stop.png").is_visible()
    tab.select_option("#order", "sure")
    assert values(tab) == ["STOP", "2.10 EUR"]
    tab.select_option("#show", "unchecked")
    assert values(tab) == ["STOP"] and "words" not in cells(save(tab))[0]


@pytest.mark.browser
@pytest.mark.parametrize("column", ["answer", "answers"])
def test_a_correction_goes_into_the_users_own_answers(run, tab, project, column):
    own = {"stop.png": "halt", "exit.png": None, "open.png": "OPEN"}
    write_lines(
        {"image": image, "question": SAYS, column: truth and ([truth] if column == "answers" else truth)}
        for image, truth in own.items()
    )
    run("predict", "--model", project.model, "--images", "photos", "--questions", "q.jsonl", "--out", "answers.csv")
    run("report", "--predictions", "answers.csv", "--images", "photos")
    tab.goto(PAGE.absolute().as_uri() + "#order=file")
    assert values(tab) == ["halt", "EXIT", "OPEN"] and "The model said STOP" in tab.inner_text(".current")
    tab.keyboard.type("a;b")
    press(tab, "Enter", "Enter")
    questions = read_questions(save(tab))
    assert [(q.answers, q.model_labelled) for q in questions] == [
        (("a;b",), False),
        (("EXIT",), False),
        (("OPEN",), False),
    ]


@pytest.mark.browser
def test_past_its_limit_it_holds_the_most_doubtful_and_saves_every_row(run, tab, monkeypatch):
    monkeypatch.setattr(review, "MOST_PHOTOS", 2)
    names = ["stop", "exit", "open", "sale"]
    open_page(
        run,
        tab,
        [predicted(f"{name}.png", name, share) for name, share in zip(names, (0.9, 0.2, 0.8, 0.1), strict=True)],
    )
    assert values(tab) == ["sale", "exit"] and "the 2 most doubtful of 4" in tab.inner_text("#limit")
    press(tab, "Enter", "Enter")
    saved = save(tab)
    assert [row["checked"] for row in cells(saved)] == ["no", "yes", "no", "yes"]
    run("report", "--predictions", saved, "--images", "photos")
    assert [card["answer"] for card in page_data()["cards"]] == ["open", "stop"]
    monkeypatch.setattr(review, "CARD_BYTES", 1)
    assert run("report", "--predictions", saved, "--images", "photos")["shown"] == 1
    monkeypatch.setattr(review, "TABLE_BYTES", 100)
    assert "several parts" in run("report", "--predictions", saved, "--images", "photos", fails=True)


@pytest.mark.browser
def test_a_table_with_a_column_a_question_is_reviewed_cell_by_cell(run, tab, project):
    first, second = sign("STOP"), sign("SALE NOW")
    first.save("photos/0.tif", save_all=True, append_images=[second])
    asking = "--ask", SAYS, "--ask", QUESTIONS[2], "--min-confidence", 1
    run("predict", "--model", project.model, "--images", "photos", *asking, "--out", "answers.xlsx")
    assert run("report", "--predictions", "answers.xlsx", "--images", "photos")["shown"] == 14
    tab.goto(PAGE.absolute().as_uri() + "#order=file")
    tab.get_by_label("Page", exact=True).select_option("2")
    tab.get_by_role("button", name="NOW").click()
    press(tab, "Enter", "Enter")
    questions = read_questions(save(tab))
    assert [(q.image, q.text, q.field_name) for q in questions[:2]] == [("0.tif", text, text) for text in QUESTIONS[1:]]
    assert (questions[0].answers, questions[0].row["page"], questions[1].model_labelled) == (("NOW",), "2", False)
    assert len(questions) == 14 and questions[1].answers and questions[2].set_aside == "doubtful"


@pytest.mark.browser
def test_a_browser_that_keeps_nothing_says_so(run, tab):
    tab.add_init_script("Storage.prototype.setItem = () => { throw new DOMException('full', 'QuotaExceededError'); }")
    open_page(run, tab, [predicted("stop.png", "STOP", 0.5)])
    press(tab, "Enter")
    assert "cannot keep your work" in tab.get_by_role("alert").inner_text() and cells(save(tab))[0]["checked"] == "yes"


@pytest.mark.browser
def test_a_plain_questions_file_is_filled_in_and_its_own_status_stays(run, tab):
    open_page(run, tab, [{"File name": "stop.png", "Question": SAYS, "Status": "paid"}], "mine.csv")
    press(tab, "Enter")
    assert tab.inner_text("#progress") == "0 of 1 checked"  # there is nothing to accept
    tab.get_by_role("button", name="STOP").click()
    expected = {"File name": "stop.png", "Question": SAYS, "Status": "paid", "answer": "STOP", "checked": "yes"}
    assert cells(save(tab)) == [expected]


def test_names_are_matched_and_no_full_path_is_passed_on(run):
    rows = [predicted(str(Path("photos", name).absolute()), "STOP", "0,5") for name in ("STOP.png", "gone.png")]
    result = make_page(run, rows)
    assert (result["shown"], result["without_image"], page_data()["cards"][0]["confidence"]) == (1, 1, 0.5)
    assert str(Path.cwd()) not in PAGE.read_text()
    write_lines([{"image": "other.jpg", "question": SAYS}])
    assert "None of the images" in run("report", "--predictions", "q.jsonl", "--images", "photos", fails=True)
    assert "--images" in run("report", "--predictions", "q.jsonl", fails=True)
