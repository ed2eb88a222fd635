"""The default engine on text of every size and shape."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw

from m4c.pipeline.stages.ocr import looks
from m4c.pipeline.stages.ocr.document import read_document
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.pages import Document
from tests.conftest import ROOT
from tests.lettering import badge, lettered, lines_of, placed

FILES = sorted(file for file in ROOT.glob("tests/data/reading/*/*") if file.suffix != ".json")


@pytest.fixture
def pixels_seen(monkeypatch):
    """The area of each picture that the detector is given."""
    areas, heat = [], looks._heat
    monkeypatch.setattr(looks, "_heat", lambda net, picture: areas.append(picture.size // 3) or heat(net, picture))
    return areas


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_reported_cases(engine, file):
    expected = json.loads(file.with_name("expected.json").read_bytes())
    found = read_document(engine, Document(file), OcrSettings())
    words = Counter(" ".join(expected["text"]).split())
    if file.name == "fax.tif":  # its scan lines missed the bars of these two Ts
        words -= Counter(["Timber", "Total"])
    assert (words & Counter(found.tokens)).total() >= 0.95 * words.total()
    assert len(found.tokens) <= 1.2 * words.total() and not found.unread
    if expected.get("ordered"):
        assert lines_of(found) == expected["text"]


def test_a_small_photo_of_a_sign_is_looked_at_once(engine, pixels_seen):
    assert engine.read(lettered(["BUS STOP"], (640, 480))[0]).tokens == ["BUS", "STOP"]
    assert len(pixels_seen) == 1 and pixels_seen[0] < 1024**2


def test_small_print_is_read_once_across_tiles_and_blank_paper_is_not_searched(engine, pixels_seen):
    texts = [("a line over the seam of two tiles", (2048, 1024)), ("far corner", (4900, 2950))]
    image = placed(texts, (5000, 3000), 16)
    ImageDraw.Draw(image).rectangle((40, 40, 4000, 2000), outline="black", width=3)
    found = engine.read(image)
    assert lines_of(found) == [text for text, _ in texts]
    np.testing.assert_allclose(found.boxes[-1, 2:] * image.size, (4935, 2958), atol=10)
    assert sum(pixels_seen) < 0.15 * 5000 * 3000


def test_both_arcs_of_a_badge_are_read_with_each_word_in_its_place(engine):
    found = engine.read(badge("WESTFIELD ROWING CLUB", "SINCE 1904"))
    assert lines_of(found) == ["WESTFIELD ROWING CLUB", "SINCE 1904"]
    x, y = (found.boxes[:, :2] + found.boxes[:, 2:]).T / 2
    assert x[0] < 0.35 and x[2] > 0.7 and y[:3].max() < 0.5 < y[3:].min()


def test_a_word_that_fills_the_photo(engine):
    assert engine.read(placed([("SALE", (500, 350))], (1000, 700), 400)).tokens == ["SALE"]


@pytest.mark.parametrize(("word", "step"), [("TAXI", 80), ("DINER", 60)])
def test_stacked_letters_are_one_word(engine, word, step):
    letters = [(letter, (150, 70 + step * row)) for row, letter in enumerate(word)]
    assert engine.read(placed(letters, (300, 420), 60)).tokens == [word]


@pytest.mark.parametrize("degrees", [0, 180])
def test_a_column_of_letters_in_a_table_is_no_word(engine, degrees):
    rows = [["Butter", "E", "6"], ["Cheese", "A", "9"], ["Pepper", "T", "3"], ["Garlic", "E", "7"]]
    cells = [(cell, (80 + 150 * x, 40 + 32 * y)) for y, row in enumerate(rows) for x, cell in enumerate(row)]
    assert lines_of(engine.read(placed(cells, (460, 180)).rotate(degrees))) == [" ".join(row) for row in rows]


def test_signs_side_by_side_stay_apart_and_the_same_words_on_one_page_form_rows(engine):
    signs = [["No", "parking", "here"], ["Bus", "stop", "only"]]
    texts = [(word, (130 + 300 * x, 60 + 34 * y)) for x, sign in enumerate(signs) for y, word in enumerate(sign)]
    image = placed(texts, (560, 200), 28)
    assert lines_of(engine.read(image)) == ["No Bus", "parking stop", "here only"]
    ImageDraw.Draw(image).rectangle((230, 0, 330, 200), "skyblue")
    assert lines_of(engine.read(image)) == [*signs[0], *signs[1]]


def test_text_in_another_script_is_counted_as_unread(engine):
    found = engine.read(Image.open(ROOT / "tests/data/cyrillic.png").convert("RGB"))
    assert (found.tokens, found.unread) == ([], 2)
