from dataclasses import replace

import numpy as np
import pytest

from m4c.model.networks.network import AnswerWord, Prediction
from m4c.model.scoring.calibration import calibrated, clues, fit_calibration
from tests.model.tiny import tiny_record

OCR = replace(tiny_record(["clear", "smudged"], np.random.default_rng(0)).ocr, confidences=np.array([1.0, 0.7]))
CLEAR, SMUDGED = (Prediction(text, 0.999, (AnswerWord(text, "ocr", token),)) for token, text in enumerate(OCR.tokens))


def test_confidence_becomes_the_share_of_such_answers_that_were_right():
    answers, marks = [CLEAR] * 200 + [SMUDGED] * 200, [1] * 190 + [0] * 10 + [1] * 80 + [0] * 120
    weights = fit_calibration(np.array([clues(answer, OCR) for answer in answers]), marks)
    assert [calibrated(one, OCR, weights).confidence for one in (CLEAR, SMUDGED)] == pytest.approx(
        [0.95, 0.4], abs=0.02
    )
    assert calibrated(replace(CLEAR, confidence=0.6), OCR, weights).confidence < 0.9


def test_a_model_without_calibration_keeps_its_own_confidence():
    assert calibrated(SMUDGED, OCR, []) == SMUDGED
