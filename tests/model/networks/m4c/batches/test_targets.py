"""How answers are matched to the vocabulary and the image's words."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.targets import Choices, any_right_target, lattice, sequences
from m4c.model.networks.m4c.batches.vocabulary import END
from m4c.model.networks.m4c.recipes import SoftmaxRecipe
from m4c.model.networks.m4c.settings import M4CSettings

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
WORDS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(tuple)


def choices_of(words):
    """Choice 4 is the vocabulary's `a`, and the words begin at 5."""
    read = [Candidate(" ".join(word), place, place) for place, word in enumerate(words)]
    return Choices(vocabulary={"a": 4}, first_copy=5, words=words, candidates=read)


@seeded
@given(WORDS, st.lists(WORDS, max_size=5))
def test_every_way_through_the_lattice_spells_the_answer(answer, words):
    spelled = {4: ("a",)} | dict(enumerate(words, 5))
    ways = list(sequences(lattice(answer, choices_of(words))))
    assert all(sum((spelled[choice] for choice in way), ()) == answer for way in ways)
    assert ways or answer not in words


@seeded
@given(WORDS, st.data(), st.integers(0, 9))
def test_an_answer_whose_words_are_all_there_gets_a_target_that_spells_it(answer, data, seed):
    others = data.draw(st.lists(st.sampled_from("abcd"), max_size=3))
    choices = choices_of([(word,) for word in data.draw(st.permutations([*answer, *others]))])
    fits = lattice(answer, choices)
    target = any_right_target(Counter(["x"]), {"x": fits}, choices, random.Random(seed))
    assert target.choices in list(sequences(fits))
    assert all(choice in right for choice, right in zip([*target.choices, END], target.right, strict=True))
    assert len(set(target.choices)) == len(answer) and min(target.choices) >= 5


@pytest.mark.parametrize(
    ("answer", "read", "fuzzy", "expected"),
    [
        ("heineken", "beer Heinckcn", 0.6, [6]),
        ("heineken", "beer Heinckcn", 0.8, None),
        ("heineken", "beer Heinckcn", 1, None),
        ("heineken", "Heinekem Heineken", 0.6, [6]),
        ("coca cola", "drink CocaCola", 0.6, [6]),
        ("coca cola", "Cola drink Cocas", 0.6, [7, 5]),
        ("stop", "beer", 0.6, None),
    ],
)
def test_a_near_misreading_stands_in_only_for_a_missing_word(answer, read, fuzzy, expected):
    recipe = SoftmaxRecipe(M4CSettings(fuzzy=fuzzy))
    target = recipe.target([answer], choices_of(list(map(recipe.split, read.split()))), random.Random(0))
    assert (target and target.choices) == expected
