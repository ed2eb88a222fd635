"""Fits the weights by which the ready model chooses an answer, and judges it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from m4c.model.networks.vlm.candidates import gather
from m4c.model.networks.vlm.choice import SHARPNESS, Weights, choose
from m4c.model.networks.vlm.clues import Clues, clues_for
from m4c.model.networks.vlm.passages import Passage
from m4c.model.scoring.metrics import accuracy, anls, is_unanswerable

SHRINK = 1.0  # how strongly the weights are held to the decoder's own choice, or to zero


@dataclass(frozen=True)
class Case:
    question: str
    truths: Sequence[str]
    passage: Passage
    written: dict[str, float]  # the decoder's answers and their probabilities

    @cached_property
    def options(self) -> tuple[list[Clues], np.ndarray]:
        """Each candidate's clues, and its ANLS."""
        found = gather(self.written, self.question, self.passage)
        clues = [clues_for(candidate, found, self.question, self.passage) for candidate in found]
        return clues, np.array([anls(candidate.text, self.truths) for candidate in found])


def fit_weights(cases: Sequence[Case]) -> Weights:
    weights: Weights = {"choice": _fit_choice(cases), "right": {}, "absent": {}}
    chosen = [(case, choose(case.written, case.question, case.passage, weights)) for case in cases]
    judged = [(case, choice) for case, choice in chosen if choice.answer]
    present = [(case, choice) for case, choice in judged if not is_unanswerable(case.truths)]
    weights["absent"] = _fit_odds([(choice.doubts, is_unanswerable(case.truths)) for case, choice in judged])
    weights["right"] = _fit_odds([(choice.doubts, accuracy(choice.answer, case.truths)) for case, choice in present])
    return weights


def _fit_choice(cases: Sequence[Case]) -> Clues:
    """Make the good candidates as likely as can be, under a softmax of each question's scores."""
    useful = [case.options for case in cases if case.options[1].any() and not is_unanswerable(case.truths)]
    names = list(useful[0][0][0])
    tables = [(_table(clues), (marks / marks.max()) ** SHARPNESS) for clues, marks in useful]
    start = np.array([name == "chance of its parts" for name in names], float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, slope = SHRINK * ((weights - start) ** 2).sum() / 2, SHRINK * (weights - start)
        for table, good in tables:
            scores = table @ weights
            shares = np.exp(scores - logsumexp(scores))
            total -= np.log(shares @ good)
            slope += (shares - shares * good / (shares @ good)) @ table
        return total, slope

    return dict(zip(names, minimize(loss, start, jac=True).x.round(3).tolist(), strict=True))


def _fit_odds(rows: Sequence[tuple[Clues, float]]) -> Clues:
    """Logistic regression."""
    table, truth = _table([clues for clues, _ in rows]), np.array([mark for _, mark in rows], float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = table @ weights
        total = (np.logaddexp(0, scores) - truth * scores).sum() + SHRINK * weights @ weights / 2
        return total, (expit(scores) - truth) @ table + SHRINK * weights

    return dict(zip(rows[0][0], minimize(loss, np.zeros(table.shape[1]), jac=True).x.round(3).tolist(), strict=True))


def _table(rows: Sequence[Clues]) -> np.ndarray:
    return np.array([list(row.values()) for row in rows], float)
