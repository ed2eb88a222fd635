"""The report's gallery, in a browser."""

import re
from pathlib import Path

import pytest

from m4c.pipeline.store.reader import Store
from tests.extraction import QUICK, sign
from tests.markup import FILE_NAME, MARKUP
from tests.model.apps.pages import PAGE, PHONE, is_inside, scrolls_sideways, write_lines
from tests.model.tiny import QUESTIONS, tiny_data

pytestmark = pytest.mark.browser


@pytest.fixture
def cards(awkward, tab):
    tab.goto(awkward.page.as_uri())
    return tab.locator("#cards article")


def outcomes(cards):
    return cards.evaluate_all("cards => cards.map((card) => card.className)")


def test_cards_show_boxes_sources_and_markup_as_text(tab, cards):
    assert cards.count() == 8 and tab.locator("#objects").count() == 0
    unread, right = tab.locator("article.unread"), tab.locator("article.right")
    assert "closed" in unread.inner_text() and "Not read" in unread.inner_text()
    assert unread.locator("img").count() == 0 and unread.locator(".word").inner_text() == "OPEN"
    photo, box = (right.locator(part).bounding_box() for part in ("img", ".mark"))
    for start, length in (("x", "width"), ("y", "height")):  # the word is in the middle of the sign
        assert box[start] + box[length] / 2 == pytest.approx(photo[start] + photo[length] / 2, abs=8)
    assert re.fullmatch(r"read from the image, \d+% confident", right.locator(".origin").inner_text())
    tab.select_option("#type", MARKUP)
    assert cards.locator("h3").inner_text() == MARKUP and FILE_NAME in cards.inner_text()
    cards.locator(".picture").click()
    assert tab.locator("dialog .all-words").inner_text() == MARKUP


def test_filters_count_with_each_other_and_come_back_applied(tab, cards):
    tab.select_option("#outcome", "errors")
    assert sorted(outcomes(cards)) == ["chose", "judged", "ungiven", "unread", "unreadable"]
    assert tab.locator("#type option", has_text="is …").inner_text() == "is … (2)"
    tab.select_option("#type", "what does …")
    assert tab.locator("#outcome option:checked").inner_text() == "All errors (3)"
    assert tab.locator("option[value=chose]").inner_text().endswith("(0)")
    tab.fill("#search", "closed")
    tab.goto("about:blank")
    tab.go_back()
    assert (tab.input_value("#outcome"), tab.input_value("#search"), outcomes(cards)) == (
        "errors",
        "closed",
        ["unread"],
    )
    tab.get_by_role("link", name="Given, but not chosen").click()
    tab.wait_for_selector("article.chose")
    assert outcomes(cards) == ["chose"]
    tab.select_option("#outcome", "")
    tab.select_option("#order", "sure")
    shares = [int(re.search(r"(\d+)%", text)[1]) for text in tab.locator(".origin").all_inner_texts()]
    assert shares == sorted(shares, reverse=True) and shares[0] > shares[-1]


def test_search_takes_words_in_any_order_and_file_names_last(tab, cards):
    def found(query):
        tab.fill("#search", query)
        return sorted(outcomes(cards))

    assert found("NOW there") == found('"sale now"') == ["chose"]
    assert found("zurich") == found("long 7.png") == ["ungiven"]  # the 601st word
    assert found("exit.png") == ["judged"]
    assert found("png") != found("closed png") == ["unread"]
    assert found("broken") == ["unreadable"] and "unreadable" not in found("ro")  # which is in onerror
    assert found('"now sale there"') == [] and tab.get_by_text("Nothing matches").is_visible()
    tab.get_by_role("button", name="Clear the filters").click()
    assert cards.count() == 8


def test_the_enlarged_view_works_by_keyboard_zooms_and_lets_text_be_selected(tab, cards):
    tab.select_option("#outcome", "ungiven")
    tab.focus("#order")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    dialog, sheet, words = (tab.locator(f"dialog {part}") for part in ("", ".sheet", ".all-words"))
    assert len(words.inner_text().split()) == sheet.locator(".word").count() == 601
    before = sheet.bounding_box()["width"]
    dialog.get_by_label("Zoom in").press("Enter")
    assert sheet.bounding_box()["width"] == pytest.approx(1.5 * before, abs=2)

    text = words.bounding_box()
    tab.mouse.move(text["x"] + 40, text["y"] + 8)
    tab.mouse.down()
    tab.mouse.move(text["x"] + 120, text["y"] + 8)
    assert tab.evaluate("String(getSelection())")
    tab.mouse.move(1279, text["y"] + 8)  # outside the dialog
    tab.mouse.up()
    assert dialog.is_visible()
    dialog.get_by_role("button", name="Close").press("Enter")
    dialog.wait_for(state="detached")
    assert tab.evaluate("document.activeElement.className") == "picture"


def test_on_a_phone_the_filters_scroll_away_and_a_picture_really_grows(tab, cards):
    tab.set_viewport_size(PHONE)
    cards.last.scroll_into_view_if_needed()
    assert tab.locator("#filters").bounding_box()["y"] < -PHONE["height"] and not scrolls_sideways(tab)
    small = tab.locator("article.right .sheet").bounding_box()["width"]
    tab.click("article.right .picture")
    assert tab.locator("dialog .sheet").bounding_box()["width"] > 2 * small
    assert is_inside(tab.get_by_role("button", name="Close"), PHONE)


def test_a_document_shows_the_page_that_was_answered_from(run, project, tab):
    Path("photos").mkdir()
    sign("").save("photos/scan.tif", save_all=True, append_images=[sign("STOP")])
    vectors = f"words.file={project.store.parent / 'vectors.bin'}"
    run("extract", "--images", "photos", "--workers", 1, *QUICK, "--set", vectors)
    questions = write_lines([{"image": "scan.tif", "question": QUESTIONS[1], "answer": "stop"}])
    run(
        "report",
        "--model",
        project.model,
        "--features",
        "runs/features",
        "--questions",
        questions,
        "--images",
        "photos",
    )
    tab.goto(PAGE.absolute().as_uri())
    assert "page 2" in tab.inner_text(".origin") and tab.inner_text(".page-number") == "page 2 of 2"
    tab.click(".picture")
    assert tab.locator("dialog img").count() == tab.locator("dialog .mark").count() == 1
    tab.get_by_label("Previous page").click()
    assert tab.locator("dialog .mark").count() == 0 and tab.inner_text(".all-words") == "— page 2 —\nSTOP"


def test_a_store_shows_its_words_and_objects_a_few_cards_at_a_time(run, tab):
    store, _ = tiny_data("tiny")
    result = run("report", "--features", store)
    records = [Store(store).read(f"{index}.jpg") for index in range(40)]
    assert result["words"] == sum(len(record.ocr.tokens) for record in records)
    assert result["objects"] == sum(len(record.regions.labels) for record in records)
    tab.goto(PAGE.absolute().as_uri())
    cards = tab.locator("article")
    assert cards.count() == 24 and set(outcomes(cards)[:3]) == {"words", "blank", "unreadable"}
    assert "cut short" in tab.locator("article.unreadable").inner_text()
    tab.click("#more")
    assert cards.count() == 41 and tab.locator("#more").is_hidden()
    assert tab.locator(".sheet .word").count() == result["words"]
    assert tab.locator(".sheet .object:visible").count() == result["objects"]

    cards.last.scroll_into_view_if_needed()
    tab.select_option("#outcome", "words")
    assert is_inside(cards.first, tab.viewport_size)
