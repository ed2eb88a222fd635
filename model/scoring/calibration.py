"""Turns a network's own probability into the chance that its answer is right, as measured on validation questions.

A network is sure of what it copies, however badly the OCR read it. So the OCR's confidence and the answer's length
count too.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from m4c.model.networks.network import Prediction
from m4c.pipeline.store.records import Ocr

UNCHANGED = np.array([1.0, 0, 0, 0, 0])  # the weights that leave the network's own probability as it is
SHRINK = np.array([3.0, 0.3, 1.0, 1.0, 1.0])  # how firmly each is held there, since the questions may be few
NEARLY = 1e-4  # how near a probability is taken to come to 0 or 1


def clues(prediction: Prediction, ocr: Ocr | None) -> np.ndarray:
    read = [float(ocr.confidences[word.token]) for word in prediction.words if ocr and word.token is not None]
    known = [share if share <= 1 else min(1, share / 100) for share in read if share > 0]  # imported: none, or per cent
    doubt = len(known) - sum(known)
    chance = min(max(prediction.confidence, NEARLY), 1 - NEARLY)
    length = math.log(max(1, len(prediction.words)))
    return np.array([math.log(chance / (1 - chance)), 1, math.log1p(100 * doubt), length, prediction.status != "ok"])


def calibrated(prediction: Prediction, ocr: Ocr | None, weights: Sequence[float]) -> Prediction:
    if not weights:
        return prediction
    return replace(prediction, confidence=float(_chance(clues(prediction, ocr) @ weights)))


def fit_calibration(table: np.ndarray, marks: Sequence[float]) -> list[float]:
    """Logistic regression of the answers' accuracies on their `clues`, [answers, clues]."""
    from scipy.optimize import minimize

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores, away = table @ weights, weights - UNCHANGED
        total = (np.logaddexp(0, scores) - scores * marks).sum() + SHRINK @ away**2 / 2
        return total, (_chance(scores) - marks) @ table + SHRINK * away

    bounds = [(0.01, None)] + [(None, None)] * (len(UNCHANGED) - 1)  # a surer network never makes a less sure answer
    return minimize(loss, UNCHANGED, jac=True, bounds=bounds).x.round(4).tolist()


def _chance(scores: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -scores))
