"""Writes answers step by step: each sample's likeliest first words are followed greedily, and the best answer wins."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.vocabulary import END, START, UNKNOWN
from m4c.model.networks.m4c.recipes import AnswerRecipe
from m4c.model.networks.m4c.transformer import HIDDEN
from m4c.model.networks.network import AnswerWord, Prediction
from m4c.pipeline.formats.question import UNANSWERABLE

LEAST_OPENING_SHARE = 0.2  # of the likeliest first word's probability that another must have to be followed


@dataclass(frozen=True)
class Drafts:
    """Answers that are being written."""

    sample: Tensor  # [drafts]: whose answer each is
    choices: Tensor  # [drafts, 1 + steps]: START, the choices so far, and then END
    chances: Tensor  # [drafts, steps]: their probabilities, and then 1
    step: Tensor  # [1]: how many steps are done; a tensor, so that one compiled function serves them all

    @property
    def last(self) -> Tensor:
        """[drafts, 1]"""
        return self.choices.index_select(1, self.step)

    def keep(self, rows: Tensor) -> "Drafts":
        return Drafts(self.sample[rows], self.choices[rows], self.chances[rows], self.step)

    def extend(self, scores: Tensor, writes: Tensor, recipe: AnswerRecipe, width: int) -> "Drafts":
        """Each draft becomes `width` drafts, one choice longer. `scores` is [drafts, vocabulary + most words]."""
        choice = torch.arange(scores.shape[1], device=scores.device)
        scores = scores.masked_fill((choice <= UNKNOWN) & (choice != END), HIDDEN)
        best, chance = recipe.choose(scores, writes, self.last, width)  # [drafts, width]
        going, likely = self.last != END, chance >= LEAST_OPENING_SHARE * chance[:, :1]
        best, chance = torch.where(going & likely, best, END), torch.where(going, chance * likely, 1.0)
        parents = self.keep(torch.arange(len(scores) * width, device=scores.device) // width)
        choices = parents.choices.index_copy(1, self.step + 1, best.view(-1, 1))
        chances = parents.chances.index_copy(1, self.step, chance.view(-1, 1))
        return Drafts(parents.sample, choices, chances, self.step + 1)


def search(
    advance: Callable[[Drafts, int], Drafts],
    keep: Callable[[Tensor], None],
    samples: Tensor,
    recipe: AnswerRecipe,
    prune: bool = True,
) -> tuple[Tensor, Tensor]:
    """The choices and probabilities of each sample's likeliest answer, both [samples, steps].

    `advance` extends drafts by a step, and `keep` is told which of the rows that it last saw go on. With `prune`,
    finished drafts leave. Without it no shape depends on the data, so the host never waits for the device.
    """
    choices = samples.new_full((len(samples), 1 + recipe.steps), END)
    choices[:, 0].fill_(START)
    chances = torch.ones(len(samples), recipe.steps, device=samples.device)
    drafts = advance(Drafts(samples, choices, chances, samples.new_zeros(1)), recipe.openings)
    choices, chances = drafts.choices.clone(), drafts.chances.clone()
    active = torch.arange(len(choices), device=samples.device)
    for step in range(1, recipe.steps):
        going = (drafts.last != END).nonzero()[:, 0] if prune else active
        if not len(going):
            break
        width = recipe.openings if step == 1 else 1
        if width > 1 or 2 * len(going) <= len(active):  # leaving must pay for the copying
            choices[active], chances[active] = drafts.choices, drafts.chances
            active, drafts = active[going], drafts.keep(going)
            keep(going // width)
        drafts = advance(drafts, 1)
    choices[active], chances[active] = drafts.choices, drafts.chances
    winners = samples * recipe.openings + chances.prod(dim=1).view(-1, recipe.openings).argmax(dim=1)
    return choices[winners, 1:], chances[winners]


def spell(
    choices: list[int], confidence: float, vocabulary: Sequence[str], words: Sequence[Candidate], recipe: AnswerRecipe
) -> Prediction:
    written: list[AnswerWord] = []
    first_copy, made = len(vocabulary), itertools.takewhile(lambda choice: choice != END, choices)
    for copied, run in itertools.groupby(made, lambda choice: choice >= first_copy):
        if copied:
            written += recipe.copy([words[choice - first_copy] for choice in run])
        else:
            written += [AnswerWord(vocabulary[choice], "vocabulary") for choice in run]
    if recipe.settings.uncut and AnswerWord(UNANSWERABLE, "vocabulary") in written:
        return Prediction(UNANSWERABLE, confidence, ())
    return Prediction(" ".join(word.text for word in written).replace(" 's", "'s"), confidence, tuple(written))
