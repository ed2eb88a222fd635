from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.networks.network import AnswerWord, Prediction
from m4c.model.networks.windows import best_of, windows_of, with_words
from tests.model.tiny import tiny_record


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(st.lists(st.integers(1, 70), min_size=1, max_size=4), st.integers(1, 40))
def test_every_short_run_of_a_page_lies_whole_in_a_window(counts, size):
    pages = np.repeat(np.arange(len(counts)), counts) + 1
    ocr = replace(tiny_record(["word"] * len(pages), np.random.default_rng(0)).ocr, pages=pages)
    windows = windows_of(ocr, size)
    assert all(0 < len(window) <= size and len(set(pages[window])) == 1 for window in windows)
    for first in range(len(pages)):
        last = min(first + size // 4, int(np.flatnonzero(pages == pages[first])[-1]))
        assert any(first in window and last in window for window in windows)


def test_a_word_keeps_its_own_features():
    record = tiny_record(list("abcde"), np.random.default_rng(0))
    part = with_words(record, [1, 4])
    assert part.ocr.tokens == ["b", "e"]
    for stage, name in [("ocr", "boxes"), ("regions", "word_appearance"), ("words", "phoc"), ("words", "fasttext")]:
        assert np.array_equal(getattr(getattr(part, stage), name), getattr(getattr(record, stage), name)[[1, 4]])


def test_the_likeliest_answer_wins_over_any_window_without_one():
    windows = [range(10), range(8, 18), range(16, 26)]
    nothing, weak, strong = (
        Prediction("unanswerable", 0.99, ()),
        *(Prediction(text, chance, (AnswerWord(text, "ocr", 3),)) for text, chance in [("a", 0.4), ("b", 0.8)]),
    )
    assert best_of(windows, [nothing, weak, strong]) == Prediction("b", 0.8, (AnswerWord("b", "ocr", 19),))
    assert best_of(windows[:2], [nothing, replace(nothing, confidence=0.6)]).confidence == 0.6
