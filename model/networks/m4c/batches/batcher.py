"""Turns examples into M4C's batch: `plan` says which rows each question needs, and `Gatherer` fetches them."""

import random
import zlib
from collections.abc import Sequence

import numpy as np

from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.batches import shapes
from m4c.model.networks.m4c.batches.batch import M4CBatch, Tables
from m4c.model.networks.m4c.batches.candidates import Candidate, Speller
from m4c.model.networks.m4c.batches.features import Gatherer, Span
from m4c.model.networks.m4c.batches.lessons import Lessons, topic
from m4c.model.networks.m4c.batches.memo import Memo
from m4c.model.networks.m4c.batches.packing import Sample, pack
from m4c.model.networks.m4c.batches.printed import parts_of
from m4c.model.networks.m4c.batches.targets import Choices, Target
from m4c.model.networks.m4c.batches.vocabulary import copy_only, unpunctuated
from m4c.model.networks.m4c.recipes import choose_recipe
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.network import Assets, Example
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.windows import with_words
from m4c.pipeline.formats.question import Question

NO_TARGET = Target([], [])


class M4CBatcher:
    shape_for, pad = staticmethod(shapes.shape_for), staticmethod(shapes.pad)

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        self.settings, self.sizes, self.tokenizer = settings, Sizes(**assets.sizes), assets.tokenizer
        self.recipe = choose_recipe(settings.m4c, self.sizes.printed, self.sizes.steps)
        window = settings.max_ocr if settings.m4c.uncut else None
        self.lessons = Lessons(window=window, printed=self.sizes.printed, topics=self.sizes.topics)
        self.by_image = self.sizes.read_once
        self.gatherer = Gatherer(settings, self.sizes)
        self.hold = self.gatherer.hold
        self.speller = Speller(self.sizes.lexicon, assets.tokenizer, settings.m4c.correct_without_confidence)
        self.first_copy = len(assets.vocabulary)
        self.vocabulary = {word: index for index, word in enumerate(assets.vocabulary) if index >= len(SPECIALS)}
        self.word_pieces = Memo(self._cut_into_pieces)

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> M4CBatch:
        examples, _ = self._lessons(examples, rng)
        tables, spans = self.gather(examples)
        return self.pack(self.plan(examples, spans, rng), tables)

    def refer(self, examples: Sequence[Example], spans: Sequence[Span], rng: np.random.Generator | None) -> M4CBatch:
        examples, shown = self._lessons(examples, rng)
        spans = [
            Span(span.objects, [span.words[word] for word in words if word < len(span.words)])
            for span, words in zip(spans, shown, strict=True)
        ]
        return self.pack(self.plan(examples, spans, rng), Tables())

    def gather(self, examples: Sequence[Example]) -> tuple[Tables, list[Span]]:
        """Tables that hold each image once, and each example's rows in them."""
        records = {id(example.record): example.record for example in examples}
        spans = dict(zip(records, self.gatherer.spans([*records.values()]), strict=True))
        return self.gatherer.tables([*records.values()]), [spans[id(example.record)] for example in examples]

    def plan(self, examples: Sequence[Example], spans: Sequence[Span], rng: np.random.Generator | None) -> list[Sample]:
        """Of each record, this reads only the `ocr` stage."""
        read, limit = [e.record.ocr for e in examples if e.record.ocr], self.settings.max_ocr
        images = [parts_of(ocr, limit) for ocr in read] if self.sizes.printed else self.speller.candidates(read, limit)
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
        return pack(useful, tables, positions=self.sizes.positions, question_layers=own_layers, once=self.by_image)

    def _lessons(
        self, examples: Sequence[Example], rng: np.random.Generator | None
    ) -> tuple[Sequence[Example], list[Sequence[int]]]:
        """For training, each example as this update shows it; and which of its image's words it then has."""
        if rng is None:
            return examples, [range(self.settings.max_ocr)] * len(examples)
        salt = int(rng.spawn(1)[0].integers(1 << 62))
        drawn = [self.lessons.draw(example, _own_draws(example.question, salt)) for example in examples]
        records = {(id(e.record), *words): e.record for e, (_, words) in zip(examples, drawn, strict=True)}
        records = {key: with_words(record, key[1:]) for key, record in records.items()}
        shown = [
            Example(asked, records[id(e.record), *words]) for e, (asked, words) in zip(examples, drawn, strict=True)
        ]
        return shown, [words for _, words in drawn]

    def _target(self, question: Question, words: list[Candidate], salt: int) -> Target:
        words = words if self.settings.m4c.copying else []
        vocabulary = self.vocabulary
        if barred := copy_only(question, self.recipe.split).intersection(vocabulary):
            vocabulary = {word: index for word, index in vocabulary.items() if word not in barred}
        choices = Choices(
            vocabulary=vocabulary,
            first_copy=self.first_copy,
            words=[self.recipe.split(word.text) for word in words],
            candidates=words,
        )
        target = self.recipe.target(question.answers, choices, _own_draws(question, salt))
        return Target(target.choices, target.right[: self.recipe.steps]) if target else NO_TARGET

    def _writes(self, words: list[Candidate]) -> list[int]:
        seen: dict[str, int] = {}
        texts = (" ".join(unpunctuated(word.text)) for word in words)
        return [self.vocabulary.get(text) or seen.setdefault(text, i) for i, text in enumerate(texts, self.first_copy)]

    def _question_pieces(self, text: str) -> list[int]:
        """A question that is cut short keeps its end mark."""
        text = " ".join(topic(text)) if self.sizes.read_once else text
        encoding = self.tokenizer.encode(text)
        ids, limit = encoding.ids or [0], self.settings.max_question
        if self.sizes.printed:  # fields in a script that the tokenizer lacks must differ, so they borrow other pieces
            unknown = getattr(self.tokenizer.model, "unk_token", None)
            for index, (token, (start, end)) in enumerate(zip(encoding.tokens, encoding.offsets, strict=True)):
                if token == unknown:
                    ids[index] = zlib.crc32(text[start:end].encode()) % self.sizes.pieces
        marked = len(ids) > limit and encoding.special_tokens_mask[-1]
        return ids[: limit - 1] + ids[-1:] if marked else ids[:limit]

    def _cut_into_pieces(self, words: list[str]) -> list[list[int]]:
        limit = self.settings.m4c.word_pieces
        return [self.tokenizer.encode(word, add_special_tokens=False).ids[:limit] or [0] for word in words]


def _own_draws(question: Question, salt: int) -> random.Random:
    """They must not depend on which other questions share the micro-batch."""
    return random.Random(f"{salt} {question.id} {question.image}")
