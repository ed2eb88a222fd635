"""Which words are offered a correction."""

from dataclasses import replace

import numpy as np
from tokenizers import Tokenizer, models

from m4c.model.networks.m4c.batches.candidates import Speller
from m4c.model.networks.m4c.settings import M4CSettings
from tests.model.tiny import tiny_record

TOKENS = ["N0KIA", "Nokla", "noria", "NOKIA", "CocaCola", "Zyxel", "Nokio"]


def offers(confidences, without_confidence=False):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(["noria", "zoo"])}))
    ocr = replace(tiny_record(TOKENS, np.random.default_rng(0)).ocr, confidences=np.float32(confidences))
    (words,) = Speller(["nokia", "coca cola"], tokenizer, without_confidence).candidates([ocr], 50)
    assert [word.text for word in words if not word.edits] == TOKENS
    return [(word.place, word.text) for word in words if word.edits]


def test_only_doubtful_words_are_offered_other_spellings():
    assert offers([0.5, 0, 0.5, 0.5, 0.5, 0.5, 0.97]) == [(1, "nokia"), (4, "coca cola")]


def test_words_without_confidences_are_corrected_only_on_request():
    assert offers([0] * 7, M4CSettings().correct_without_confidence) == []
    assert offers([0] * 7, without_confidence=True) == [(1, "nokia"), (4, "coca cola"), (6, "nokia")]
