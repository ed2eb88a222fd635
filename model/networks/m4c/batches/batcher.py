"""Turns examples into M4C's batch: `plan` says which rows each question needs, and `Gatherer` fetches them."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np

from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.batches import shapes
from m4c.model.networks.m4c.batches.batch import M4CBatch, Tables
from m4c.model.networks.m4c.batches.candidates import Candidate, Speller
from m4c.model.networks.m4c.batches.features import Gatherer, Span
from m4c.model.networks.m4c.batches.memo import Memo
from m4c.model.networks.m4c.batches.packing import Sample, pack
from m4c.model.networks.m4c.batches.targets import Choices, Target
from m4c.model.networks.m4c.batches.vocabulary import copy_only, unpunctuated
from m4c.model.networks.m4c.recipes import choose_recipe
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.network import Assets, Example
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.formats.question import Question

NO_TARGET = Target([], [])


class M4CBatcher:
    shape_for, pad = staticmethod(shapes.shape_for), staticmethod(shapes.pad)

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        self.settings, self.sizes, self.tokenizer = settings, Sizes(**assets.sizes), assets.tokenizer
        self.recipe = choose_recipe(settings.m4c)
        self.gatherer = Gatherer(settings, self.sizes)
        self.hold = self.gatherer.hold
        self.speller = Speller(self.sizes.lexicon, assets.tokenizer, settings.m4c.correct_without_confidence)
        self.first_copy = len(assets.vocabulary)
        self.vocabulary = {word: index for index, word in enumerate(assets.vocabulary) if index >= len(SPECIALS)}
        self.word_pieces = Memo(self._cut_into_pieces)

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> M4CBatch:
        tables, spans = self.gather(examples)
        return self.pack(self.plan(examples, spans, rng), tables)

    def refer(self, examples: Sequence[Example], spans: Sequence[Span], rng: np.random.Generator | None) -> M4CBatch:
        return self.pack(self.plan(examples, spans, rng), Tables())

    def gather(self, examples: Sequence[Example]) -> tuple[Tables, list[Span]]:
        """Tables that hold each image once, and each example's rows in them."""
        records = {id(example.record): example.record for example in examples}
        spans = dict(zip(records, self.gatherer.spans([*records.values()]), strict=True))
        return self.gatherer.tables([*records.values()]), [spans[id(example.record)] for example in examples]

    def plan(self, examples: Sequence[Example], spans: Sequence[Span], rng: np.random.Generator | None) -> list[Sample]:
        """Of each record, this reads only the `ocr` stage."""
        images = self.speller.candidates([e.record.ocr for e in examples if e.record.ocr], self.settings.max_ocr)
        pieces = self.word_pieces(word.text for words in images for word in words if self.settings.m4c.word_pieces)
        salt = None if rng is None else int(rng.integers(1 << 62))
        return [
            Sample(
                question=self._question_pieces(example.question.text),
                span=span,
                words=words,
                word_pieces=[pieces[word.text] for word in words] if self.settings.m4c.word_pieces else [],
                writes=self._writes(words) if salt is None else [],
                target=None if salt is None else self._target(example.question, words, salt),
            )
            for example, span, words in zip(examples, spans, images, strict=True)
        ]

    def pack(self, samples: Sequence[Sample], tables: Tables) -> M4CBatch:
        """A question whose answer cannot be written gives no gradient, so it is not computed."""
        useful = [sample for sample in samples if sample.target != NO_TARGET] or samples[:1]
        own_layers = self.settings.m4c.question_layers > 0
        return pack(useful, tables, positions=self.sizes.positions, question_layers=own_layers)

    def _target(self, question: Question, words: list[Candidate], salt: int) -> Target:
        """The draw must not depend on which other questions share the micro-batch."""
        rng = random.Random(f"{salt} {question.id} {question.image}")
        words = words if self.settings.m4c.copying else []
        vocabulary = self.vocabulary
        if barred := copy_only(question, self.recipe.split).intersection(vocabulary):
            vocabulary = {word: index for word, index in vocabulary.items() if word not in barred}
        choices = Choices(
            vocabulary=vocabulary,
            first_copy=self.first_copy,
            words=[self.recipe.split(word.text) for word in words],
            places=[word.place for word in words],
        )
        target = self.recipe.target(Counter(map(simple_word, question.answers)), choices, rng)
        return Target(target.choices, target.right[: self.recipe.steps]) if target else NO_TARGET

    def _writes(self, words: list[Candidate]) -> list[int]:
        seen: dict[str, int] = {}
        texts = (" ".join(unpunctuated(word.text)) for word in words)
        return [self.vocabulary.get(text) or seen.setdefault(text, i) for i, text in enumerate(texts, self.first_copy)]

    def _question_pieces(self, text: str) -> list[int]:
        """A question that is cut short keeps its end mark."""
        encoding = self.tokenizer.encode(text)
        ids, limit = encoding.ids or [0], self.settings.max_question
        marked = len(ids) > limit and encoding.special_tokens_mask[-1]
        return ids[: limit - 1] + ids[-1:] if marked else ids[:limit]

    def _cut_into_pieces(self, words: list[str]) -> list[list[int]]:
        limit = self.settings.m4c.word_pieces
        return [self.tokenizer.encode(word, add_special_tokens=False).ids[:limit] or [0] for word in words]
