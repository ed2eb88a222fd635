"""The ways in which an answer can be written from the vocabulary and an image's words, and the targets they give.

A choice is an index: below the vocabulary's size it is that entry, and from there on it is a word of the image.
"""

import itertools
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.vocabulary import END, Phrase
from m4c.model.scoring.metrics import VOTERS, soft_vote

# For each position in an answer: the choices that fit there, and the position after each. All lead to the end.
Lattice = list[list[tuple[int, int]]]
PAPER_SEQUENCES = 20  # of each answer
RUN_TOGETHER = 0.85  # the least similarity of one OCR word to several of an answer's


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What one answer can be written from."""

    vocabulary: Mapping[str, int]
    first_copy: int  # the choice that copies the image's first word
    words: Sequence[Phrase]  # the image's
    candidates: Sequence[Candidate]  # the same, as they were read


@dataclass(frozen=True)
class Target:
    choices: list[int]  # what the decoder is taken to have written
    right: list[dict[int, float]]  # for each step, the right choices and their scores


def lattice(answer: Phrase, choices: Choices) -> Lattice:
    """Empty if the answer cannot be written. One of the image's words can cover several of the answer's: `joe 's`."""
    fits: Lattice = [[] for _ in answer]
    vocabulary, words = choices.vocabulary, enumerate(choices.words, choices.first_copy)
    candidates = [(index, word) for index, word in words if word and word[0] in answer]
    for start in reversed(range(len(answer))):
        found = [(vocabulary[answer[start]], start + 1)] if answer[start] in vocabulary else []
        for index, word in candidates:
            if word == answer[start : start + len(word)]:
                found.append((index, start + len(word)))
        fits[start] = [(index, end) for index, end in found if end == len(answer) or fits[end]]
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
    answers: Counter[str], lattices: Mapping[str, Lattice], choices: Choices, rng: random.Random
) -> Target | None:
    """One answer is drawn by its votes, and at each step every choice that spells its next word is right.

    The path taken keeps to the reading order where it can.
    """
    pool = [answer for answer in answers.elements() if lattices[answer]]
    if not pool:
        return None
    fits, first, places = lattices[rng.choice(pool)], choices.first_copy, [word.place for word in choices.candidates]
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


def printed_target(runs: Sequence[Sequence[int]], first_copy: int, rng: random.Random) -> Target:
    """The answer may begin at any place where it is printed. One of them is drawn, and followed to its end."""
    drawn = [first_copy + part for part in rng.choice(runs)]
    return Target(drawn, [{first_copy + run[0]: 1.0 for run in runs}, *({index: 1.0} for index in [*drawn[1:], END])])


def stand_ins(answer: Phrase, choices: Choices, least_similarity: float) -> list[Phrase]:
    """The image's words, where the nearest misreadings of the answer's missing words have become those words."""
    words = list(choices.words)
    present = {part for word in words for part in word}
    joined = ["".join(word) for word in words]
    for length in (3, 2, 1):
        for start in range(len(answer) - length + 1):
            wanted = answer[start : start + length]
            if present.issuperset(wanted) or (length == 1 and wanted[0] in choices.vocabulary):
                continue
            cutoff = least_similarity if length == 1 else max(least_similarity, RUN_TOGETHER)
            similarity = Levenshtein.normalized_similarity
            found = process.extractOne("".join(wanted), joined, scorer=similarity, score_cutoff=cutoff)
            if found and not set(words[found[2]]) <= set(answer):
                words[found[2]] = wanted
                present.update(wanted)
    return words
