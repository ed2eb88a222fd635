"""The recipes for writing an answer. `loss` and `as_printed` choose one, and all that differs between them is here."""

import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.printed import joined, locate
from m4c.model.networks.m4c.batches.targets import (
    Choices,
    Target,
    any_right_target,
    lattice,
    paper_target,
    printed_target,
    stand_ins,
)
from m4c.model.networks.m4c.batches.vocabulary import Phrase, paper_words, unpunctuated, whole_answer
from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.m4c.transformer import HIDDEN
from m4c.model.networks.network import AnswerWord
from m4c.pipeline.base.text import simple_word

REPEAT_PENALTY = 3.0  # taken from the score of the word that was just written: an OCR often reads a word twice
LEAST_COPY_SHARE = 0.01  # of a word's probability that a copy must have for the answer to point to it


class AnswerRecipe(ABC):
    openings = 1  # how many first words are each written out as an answer
    trim = ""  # characters that are taken off the ends of a copied word

    def __init__(self, settings: M4CSettings, least_steps: int = 0) -> None:
        self.settings = settings
        self.steps = max(settings.steps, least_steps) if settings.decoder else 1

    def split(self, text: str) -> Phrase:
        """Cuts an answer, or an OCR word, into what the decoder writes in one step each."""
        return self.words_of(text) if self.settings.decoder else whole_answer(text)

    def copy(self, run: Sequence[Candidate]) -> list[AnswerWord]:
        """What is written for these copies, made one after the other."""
        return [
            AnswerWord(word.text.strip(self.trim) or word.text, "corrected" if word.edits else "ocr", word.token)
            for word in run
        ]

    @abstractmethod
    def words_of(self, text: str) -> Phrase: ...

    @abstractmethod
    def target(self, labels: Sequence[str], choices: Choices, rng: random.Random) -> Target | None:
        """None if no answer can be written."""

    @abstractmethod
    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """Both are [steps, choices]. A step with no right choice is padding, and adds nothing to the sum."""

    @abstractmethod
    def choose(self, scores: Tensor, writes: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The `count` best choices after `last` [drafts, 1], and their probabilities. Both are [drafts, count]."""


class PaperRecipe(AnswerRecipe):
    """`sigmoid`: exact matches, a soft multi-label loss, and greedy decoding."""

    def words_of(self, text: str) -> Phrase:
        return paper_words(text)

    def target(self, labels: Sequence[str], choices: Choices, rng: random.Random) -> Target | None:
        answers = Counter(map(simple_word, labels))
        return paper_target(answers, {answer: lattice(self.split(answer), choices) for answer in answers}, rng)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        losses = F.softplus(scores) - scores * targets  # the binary cross-entropy
        return (losses.sum(dim=1) * targets.any(dim=1)).sum()

    def choose(self, scores: Tensor, writes: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
        top, best = scores.max(dim=1, keepdim=True)
        return best, top.sigmoid()


class SoftmaxRecipe(AnswerRecipe):
    """`softmax`: forgiving matches, a loss that rewards all right choices together, and a search over first words."""

    trim = ":*|~®©™"  # the targets take `TOTAL:` for `total`, and the metrics would not

    def __init__(self, settings: M4CSettings, least_steps: int = 0) -> None:
        super().__init__(settings, least_steps)
        self.openings = settings.openings

    def words_of(self, text: str) -> Phrase:
        return unpunctuated(text)

    def target(self, labels: Sequence[str], choices: Choices, rng: random.Random) -> Target | None:
        answers = Counter(map(simple_word, labels))
        lattices = {answer: lattice(self.split(answer), choices) for answer in answers}
        if self.settings.fuzzy < 1 and not any(lattices.values()):
            for answer in answers:
                near = stand_ins(self.split(answer), choices, self.settings.fuzzy)
                lattices[answer] = lattice(self.split(answer), replace(choices, words=near))
        return any_right_target(answers, lattices, choices, rng)

    def loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        losses = scores.logsumexp(dim=1) - scores.masked_fill(targets == 0, HIDDEN).logsumexp(dim=1)
        return (losses * targets.any(dim=1)).sum()

    def choose(self, scores: Tensor, writes: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The loss rewards the sum over the choices that write a word, so that sum decides."""
        words = writes.shape[1]
        first_copy = scores.shape[1] - words
        texts = torch.cat([torch.arange(first_copy, device=writes.device).expand(len(writes), -1), writes], dim=1)
        scores = scores - REPEAT_PENALTY * (texts == texts.gather(1, last))
        entries, copies = scores.softmax(dim=1).split([first_copy, words], dim=1)
        chance, best = F.pad(entries, (0, words)).scatter_add(1, writes, copies).topk(count)
        top, word = (copies[:, None] * (writes[:, None] == best[:, :, None])).max(dim=2)
        return torch.where(top > LEAST_COPY_SHARE * chance, first_copy + word, best), chance.clamp(max=1)


class PrintedRecipe(SoftmaxRecipe):
    """`as_printed`: an answer is a run of the words' parts. Only one that is not printed uses the vocabulary."""

    def copy(self, run: Sequence[Candidate]) -> list[AnswerWord]:
        return [AnswerWord(text, "ocr", token) for text, token in joined(run)]

    def target(self, labels: Sequence[str], choices: Choices, rng: random.Random) -> Target | None:
        """A misreading comes last, or `paid` would stand for `unpaid`."""

        def copied(forgiving: bool) -> Target | None:
            runs = [run for label in labels for run in locate(label, choices.candidates, forgiving)]
            return printed_target(runs, choices.first_copy, rng) if runs else None

        def written() -> Target | None:
            answers, unread = Counter(map(simple_word, labels)), replace(choices, words=[])
            lattices = {answer: lattice(self.split(answer), unread) for answer in answers}
            return any_right_target(answers, lattices, unread, rng)

        return copied(False) or written() or copied(self.settings.fuzzy < 1)


def choose_recipe(settings: M4CSettings, printed: bool = False, least_steps: int = 0) -> AnswerRecipe:
    kind = PrintedRecipe if printed else SoftmaxRecipe if settings.loss == "softmax" else PaperRecipe
    return kind(settings, least_steps)
