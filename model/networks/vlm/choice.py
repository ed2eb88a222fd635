"""Chooses among the candidates, and says how likely the choice is to be right, or the image not to say.

Each is a weighted sum of clues. `python -m benchmarks ready-fit` fits the weights in `weights.json`.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from m4c.model.networks.vlm.candidates import gather
from m4c.model.networks.vlm.clues import Clues, clues_for, doubts
from m4c.model.networks.vlm.passages import Passage, squeezed

WEIGHTS = Path(__file__).with_name("weights.json")
SHARPNESS = 4  # a nearly right answer counts by its likeness to this power

Weights = dict[str, Clues]  # for `choice`, `right` and `absent`


@dataclass(frozen=True)
class Choice:
    answer: str
    right: float  # the probability that it is
    absent: float  # the probability that the image does not say
    doubts: Clues  # what those two come from


@cache
def fitted_weights() -> Weights:
    return json.loads(WEIGHTS.read_bytes())


def choose(written: dict[str, float], question: str, passage: Passage, weights: Weights) -> Choice:
    """`written` holds the decoder's answers and their probabilities."""
    if not (candidates := gather(written, question, passage)):
        return Choice("", 0.0, 1.0, {})
    clues = [clues_for(candidate, candidates, question, passage) for candidate in candidates]
    scores = np.array([_weigh(each, weights["choice"]) for each in clues])
    shares = np.exp(scores - np.logaddexp.reduce(scores))
    texts = [squeezed(candidate.text) for candidate in candidates]
    alike = process.cdist(texts, texts, scorer=Levenshtein.normalized_similarity, score_cutoff=0.5)
    best = int((alike**SHARPNESS @ shares).argmax())  # near twins would otherwise split their vote
    share = float(shares[best])
    found = doubts(candidates[best].text, clues[best], share, candidates, question, passage)
    absent, right_if_present = (float(1 / (1 + np.exp(-_weigh(found, weights[name])))) for name in ("absent", "right"))
    return Choice(candidates[best].text, (1 - absent) * right_if_present, absent, found)


def _weigh(clues: Clues, weights: Clues) -> float:
    return sum(weight * clues[name] for name, weight in weights.items())
