"""The fixed answer words."""

from dataclasses import replace

import numpy as np
import pytest

from m4c.model.networks.answers_file import SPECIALS, read_answers
from m4c.model.networks.m4c.batches.vocabulary import build_vocabulary, unpunctuated
from m4c.model.networks.network import Example
from m4c.model.networks.settings import ModelSettings
from tests.model.seeded_m4c import asked, recipe_params, started
from tests.model.tiny import tiny_record


def test_the_vocabulary_ignores_the_questions_order(tmp_path):
    questions = [asked(answer) for answer in ["smucker's", "oxygen?", "it.", "<pad>", "oxygen"]]
    every = ModelSettings(answers_min_count=1)
    assert build_vocabulary(questions, every, unpunctuated) == build_vocabulary(questions[::-1], every, unpunctuated)
    assert build_vocabulary(questions, every, unpunctuated) == [*SPECIALS, "oxygen", "'s", "it", "pad", "smucker"]
    for text in ("yes\nno\n", "\ufeff<pad>\r\n<s>\r\n</s>\r\n<unk>\r\nyes\r\nno"):
        (tmp_path / "list.txt").write_bytes(text.encode())
        assert read_answers(tmp_path / "list.txt") == ["yes", "no"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("-17.30", "-17.30"),
        ("Total: (-$5)", "total -$5"),
        ("coca-cola 7-up 10-12", "coca cola 7 up 10 12"),
        ("- 5 -stop- --6", "5 stop 6"),
    ],
)
def test_only_a_minus_sign_survives_among_the_hyphens(text, words):
    assert unpunctuated(text) == tuple(words.split())


def test_numbers_that_would_lose_their_separators_stay_out_of_the_vocabulary():
    own, every = asked("12,50 euros", "01/02/2019"), ModelSettings(answers_min_count=1)
    assert build_vocabulary([own], every, unpunctuated) == [*SPECIALS, "euros"]
    assert "1250" in build_vocabulary([replace(own, public_dataset="textvqa")], every, unpunctuated)


def test_no_target_drops_a_sign_or_a_separator(tmp_path):
    record = tiny_record(["17.30", "-17.30"], np.random.default_rng(0))
    examples = [Example(asked(answer), record) for answer in ("-17.30", "17.30", "12,50", "1250")]
    batcher = started(recipe_params(tmp_path, "default", "model.answers_min_count=1"), examples).batcher
    samples = batcher.plan(examples, batcher.gather(examples)[1], np.random.default_rng(0))
    first = batcher.first_copy
    expected = [[first + 1], [first], [], [batcher.vocabulary["1250"]]]
    assert [[*sample.target.right[0]] if sample.target.right else [] for sample in samples] == expected
