import math
import re
from itertools import chain

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from m4c.pipeline.stages.ocr.layout import arrange
from m4c.pipeline.stages.ocr.strips import Strip, StripWord
from tests.lettering import lines_of


def piece(text, x, y, *, length=80, height=20, degrees=0):
    """One word centred at (x, y), on a page that is turned about the origin."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    return Strip(turn @ (x, y), turn @ (length, 0), turn @ (0, height)), [StripWord(text, 1, 0, 1)]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.permutations(range(6)), st.integers(0, 359))
def test_a_sign_keeps_its_order_at_any_angle(shuffled, degrees):
    found = arrange([piece(str(i), 90 * (i % 3), 28 * (i // 3) + i % 2, degrees=degrees) for i in shuffled], (99, 99))
    assert found.tokens == list("012345")
    assert found.lines.tolist() == [0, 0, 0, 1, 1, 1]


def test_each_sign_is_finished_before_the_next():
    left = [piece("NO", 50, 22), piece("PARKING", 50, 48)]
    right = [piece("BUS", 400, 18), piece("STOP", 400, 44)]  # a little higher, yet level
    found = arrange([piece("EXIT", 50, 300), *right, *left], (500, 500))
    assert found.tokens == ["NO", "PARKING", "BUS", "STOP", "EXIT"]
    assert found.lines.tolist() == [0, 1, 2, 3, 4]


def test_boxes_are_upright_fractions_within_the_image():
    strip, _ = piece("", 50, 20, length=120)
    words = [StripWord("A", 0.9, 0, 0.25), StripWord("B", 0.8, 0.5, 1)]
    found = arrange([(strip, words)], (100, 50))
    np.testing.assert_allclose(found.boxes, [[0, 0.2, 0.2, 0.6], [0.5, 0.2, 1, 0.6]], atol=1e-6)
    np.testing.assert_allclose(found.confidences, [0.9, 0.8])
    upside_down = arrange([(strip.turned(2), words)], (100, 50))
    np.testing.assert_allclose(upside_down.boxes[:, [0, 2]], [[0.8, 1], [0, 0.5]], atol=1e-6)


def written(text, left, y, degrees=0):
    """A line of letters 10 wide that starts at `left`."""
    strip, _ = piece("", left + 5 * len(text), y, length=10 * len(text), degrees=degrees)
    return strip, [
        StripWord(word[0], 1, word.start() / len(text), word.end() / len(text)) for word in re.finditer(r"\S+", text)
    ]


def one_by_one(line):
    strip, words = line
    return [(strip.part(word.start, word.end), [StripWord(word.text, 1, 0, 1)]) for word in words]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.randoms(), st.integers(2, 3), st.integers(15, 80), st.integers(0, 359), st.booleans())
def test_columns_of_prose_are_read_in_turn_and_a_table_below_them_across(rng, count, gutter, degrees, by_word):
    title = "A title that is long enough to run over the gutter"
    prose = [[f"line {'abcdef'[row]} runs on in column {'xyz'[column]}" for row in range(6)] for column in range(count)]
    table = [("Coffee", "3.20"), ("Bagel", "4.75"), ("Total", "7.95")]
    lines = [written(title, 100, 0, degrees)]
    for column, texts in enumerate(prose):
        lines += [written(text, column * (260 + gutter), 60 + 24 * row, degrees) for row, text in enumerate(texts)]
    for row, (label, amount) in enumerate(table):
        lines += [written(label, 0, 230 + 30 * row, degrees), written(amount, 480, 230 + 30 * row, degrees)]
    pieces = [word for line in lines for word in one_by_one(line)] if by_word else lines
    rng.shuffle(pieces)
    rows = [" ".join(row) for row in table]
    assert lines_of(arrange(pieces, (999, 999))) == [title, *chain(*prose), *rows]


def test_a_form_whose_labels_and_values_are_long_is_read_across():
    rows = [
        ("Name of the applicant", "Harbour Tools and Hire"),
        ("Place of the business", "Unit Four on Mill Lane"),
        ("Purpose of the licence", "Sale of goods by night"),
    ]
    lines = [written(text, 300 * x, 30 * y) for y, row in enumerate(rows) for x, text in enumerate(row)]
    assert lines_of(arrange(lines, (600, 200))) == [" ".join(row) for row in rows]


def test_a_table_too_long_to_compare_at_once_keeps_its_rows():
    lines = [written(f"{row}.{column}", 200 * column, 25 * row) for row in range(300) for column in range(4)]
    assert lines_of(arrange(lines, (800, 7500))) == [f"{row}.0 {row}.1 {row}.2 {row}.3" for row in range(300)]


ANY_PIECE = st.tuples(
    st.integers(0, 600), st.integers(0, 200), st.integers(1, 400), st.sampled_from([0, 0, 0, 3, 90, 200])
)


@settings(derandomize=True, max_examples=100, deadline=None, phases=[Phase.generate])
@given(st.lists(ANY_PIECE, max_size=25))
def test_every_word_comes_out_once_wherever_it_lies(places):
    texts = [f"some running text {i}" for i in range(len(places))]
    pieces = [
        piece(text, x, y, length=length, degrees=turn) for text, (x, y, length, turn) in zip(texts, places, strict=True)
    ]
    found = arrange(pieces, (600, 200), np.zeros((200, 600, 3), np.uint8))
    assert sorted(found.tokens) == sorted(texts) and set(np.diff(found.lines)) <= {0, 1}


def test_full_width_letters_become_plain_and_chinese_keeps_its_punctuation():
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "Tel:5")
    found = arrange([piece(wide, 50, 20), piece("中文" + wide, 50, 200)], (500, 500))
    assert found.tokens == ["Tel:5", f"中文Tel{wide[3]}5"]
