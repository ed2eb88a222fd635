import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.stages.ocr.layout import arrange
from m4c.pipeline.stages.ocr.strips import Strip, Word


def piece(text, x, y, *, length=80, height=20, degrees=0):
    """One word centred at (x, y), on a page that is turned about the origin."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    return Strip(turn @ (x, y), turn @ (length, 0), turn @ (0, height)), [Word(text, 1, 0, 1)]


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
    words = [Word("A", 0.9, 0, 0.25), Word("B", 0.8, 0.5, 1)]
    found = arrange([(strip, words)], (100, 50))
    np.testing.assert_allclose(found.boxes, [[0, 0.2, 0.2, 0.6], [0.5, 0.2, 1, 0.6]], atol=1e-6)
    np.testing.assert_allclose(found.confidences, [0.9, 0.8])
    upside_down = arrange([(strip.turned(2), words)], (100, 50))
    np.testing.assert_allclose(upside_down.boxes[:, [0, 2]], [[0.8, 1], [0, 0.5]], atol=1e-6)
