"""The search over first words, on scores that can be checked by hand."""

import pytest
import torch

from m4c.model.networks.m4c.batches.vocabulary import END, START
from m4c.model.networks.m4c.recipes import SoftmaxRecipe
from m4c.model.networks.m4c.search import search
from m4c.model.networks.m4c.settings import M4CSettings


def searched(tables, **changes):
    """Each table maps the choices so far to the next ones' probabilities. 4 and 5 are vocabulary; 6 copies 5 too."""

    recipe = SoftmaxRecipe(M4CSettings(steps=3, **changes))

    def advance(drafts, width):
        scores = torch.zeros(len(drafts.sample), 8)
        for row, own, sample in zip(scores, drafts.choices.tolist(), drafts.sample, strict=True):
            assert own[0] == START
            for choice, chance in tables[sample].get(tuple(own[1 : drafts.step + 1]), {END: 1}).items():
                row[choice] = chance
        return drafts.extend(scores.clamp(min=1e-9).log(), torch.tensor([[5, 7]] * len(scores)), recipe, width)

    choices, chances = search(advance, lambda rows: None, torch.arange(len(tables)), recipe)
    return [[choice for choice in own if choice != END] for own in choices.tolist()], chances.prod(dim=1).tolist()


def test_a_less_likely_first_word_wins_if_its_whole_answer_is_likelier():
    doubtful = {(): {4: 0.6, 7: 0.4}, (4,): {END: 0.4, 5: 0.3, 7: 0.3}}
    sure = {(): {4: 0.6, 7: 0.4}}
    assert searched([doubtful, sure]) == ([[7], [4]], pytest.approx([0.4, 0.6]))
    assert searched([doubtful, sure], openings=1) == ([[4], [4]], pytest.approx([0.24, 0.6]))


def test_a_word_is_written_twice_only_when_the_model_is_sure():
    unsure, sure = ({(): {5: 1}, (5,): {6: chance, END: 1 - chance}} for chance in (0.7, 0.99))
    assert searched([unsure, sure])[0] == [[5], [5, 6]]
