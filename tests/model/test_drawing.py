from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor

from m4c.model.answering.answer import Answer, Word
from m4c.model.drawing import PANEL, SIDE, colour, mark, save_drawing
from m4c.pipeline.base.errors import UserError
from tests.model.tiny import QUESTIONS


def copied(box, question="what?"):
    return Answer(question, "STOP", 0.9, (Word("STOP", "ocr", box),))


def extent(image, index, below=0):
    ys, xs = np.nonzero((np.array(image)[below:] == ImageColor.getrgb(colour(index))).all(-1))
    return xs.min(), xs.max(), ys.max() + below


def test_boxes_are_in_the_upright_photo_and_a_shared_word_shows_both_answers():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (1600, 800), "gray").save("turned.jpg", exif=exif)
    marked = mark(Path("turned.jpg"), [copied((200, 1000, 600, 1200))] * 2)
    assert marked.size == (400, 800)
    assert extent(marked, 0, below=550) == (97, 303, 603)
    assert extent(marked, 1, below=550) == (92, 308, 608)


def test_the_callers_image_is_not_drawn_on():
    image = Image.new("RGB", (SIDE, 100), "gray")
    assert len(mark(image, [copied((10, 10, 50, 50))]).getcolors(10_000)) > 1 == len(image.getcolors())


def test_long_text_stays_in_the_panel():
    Image.new("RGB", (1, 3000), "white").save("thin.png")
    answers = [copied((0, 0, 0, 0), "W" * 10_000), Answer("why\nnot " * 99, "", 0.1, ())]
    save_drawing(Path("thin.png"), answers, Path("out/drawn.PNG"))
    drawn = np.array(Image.open("out/drawn.PNG"))
    assert drawn.shape == (SIDE, 1 + PANEL, 3) and (drawn[:, -20:] == 255).all()
    with pytest.raises(UserError, match=r"\.jpg"):
        save_drawing(Path("thin.png"), answers, Path("drawn.txt"))


def test_ask_draws_the_box_that_it_reports(run, project):
    (answer,) = run("ask", "--model", project.model, project.photos / "stop.png", QUESTIONS[1], "--draw", "out.png")
    x1, y1, x2, y2 = (edge * SIDE / 320 for edge in answer["words"][0]["box"])
    photo = Image.open("out.png").crop((0, 0, SIDE, SIDE // 2))
    assert extent(photo, 0, below=int(y1) + 30) == pytest.approx((x1, x2, y2), abs=4)
