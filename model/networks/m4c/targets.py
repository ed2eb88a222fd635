"""The ways in which an answer can be written from the vocabulary and an image's words, and the targets they give.

A choice is an index: below the vocabulary's size it is that entry, and from there on it is a word of the image.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from m4c.model.networks.m4c.vocabulary import END, Words
from m4c.model.scoring.metrics import VOTERS, soft_vote

# For each position in an answer: the choices that fit there, and the position after each. All lead to the end.
Lattice = list[list[tuple[int, int]]]
PAPER_SEQUENCES = 20  # of each answer


@dataclass(frozen=True)
class Target:
    choices: list[int]  # what the decoder is taken to have written
    right: list[dict[int, float]]  # for each step, the right choices and their scores


def lattice(answer: Words, vocabulary: Mapping[str, int], words: Sequence[Words], first: int) -> Lattice:
    """Empty if the answer cannot be written. One of the image's words can cover several of the answer's: `joe 's`."""
    fits: Lattice = [[] for _ in answer]
    candidates = [(index, word) for index, word in enumerate(words, first) if word and word[0] in answer]
    for start in reversed(range(len(answer))):
        choices = [(vocabulary[answer[start]], start + 1)] if answer[start] in vocabulary else []
        for index, word in candidates:
            if word == answer[start : start + len(word)]:
                choices.append((index, start + len(word)))
        fits[start] = [(index, end) for index, end in choices if end == len(answer) or fits[end]]
    return fits if fits and fits[0] else []


def sequences(fits: Lattice, start: int = 0) -> Iterator[list[int]]:
    """Every way through, the last choice varying fastest."""
    if start == len(fits):
        yield from [[]] if fits else []
        return
    for index, end in fits[start]:
        for rest in sequences(fits, end):
            yield [index, *rest]


def paper_target(answers: Counter[str], lattices: Mapping[str, Lattice], rng: random.Random) -> Target | None:
    """Soft scores for every answer's first choice; after that, only the choices of one drawn sequence are right."""
    first: dict[int, float] = {}
    pool = []
    for answer, votes in answers.items():
        score = soft_vote(max(1, round(votes * VOTERS / answers.total())))  # fewer than ten answers are repeated
        for sequence in itertools.islice(sequences(lattices[answer]), PAPER_SEQUENCES):
            first[sequence[0]] = max(score, first.get(sequence[0], 0.0))
            pool += [sequence] * votes
    if not pool:
        return None
    drawn = rng.choice(pool)
    return Target(drawn, [first] + [{index: 1.0} for index in [*drawn[1:], END]])


def any_right_target(
    answers: Counter[str], lattices: Mapping[str, Lattice], first: int, places: Sequence[int], rng: random.Random
) -> Target | None:
    """One answer is drawn by its votes, and at each step every choice that spells its next word is right.

    The path taken keeps to the reading order where it can. `places` holds each word's place in that order.
    """
    pool = [answer for answer in answers.elements() if lattices[answer]]
    if not pool:
        return None
    fits = lattices[rng.choice(pool)]
    target = Target([], [])
    position = 0
    used: list[int] = []
    while position < len(fits):
        free = [fit for fit in fits[position] if fit[0] < first or places[fit[0] - first] not in used]
        if not free:
            return None
        copies = [fit for fit in free if fit[0] >= first]
        following = [fit for fit in copies if used and places[fit[0] - first] == used[-1] + 1]
        index, position = rng.choice(following or copies or free)
        target.choices.append(index)
        target.right.append({choice: 1.0 for choice, _ in copies or free})
        if index >= first:
            used.append(places[index - first])
    target.right.append({END: 1.0})
    return target
