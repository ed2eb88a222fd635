"""Turns examples into M4C's packed batch. Every index that the network needs is worked out here, off the device."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.rows import lay_out, places, share_rows, whole
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.targets import Target, any_right_target, lattice, paper_target
from m4c.model.networks.m4c.vocabulary import START, bare, splitter
from m4c.model.networks.m4c.words import Speller, Word, stand_ins
from m4c.model.networks.network import Assets, Batch, Example
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.store.records import Record


class M4CBatcher:
    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        self.settings = settings
        self.sizes = Sizes(**assets.sizes)
        self.tokenizer = assets.tokenizer
        self.speller = Speller(self.sizes.lexicon, assets.tokenizer)
        self.first_word = len(assets.vocabulary)
        self.vocabulary = {word: index for index, word in enumerate(assets.vocabulary) if index >= len(SPECIALS)}
        self.steps = settings.m4c.steps if settings.m4c.decoder else 1
        self.pieces: dict[str, list[int]] = {}  # of each word seen so far
        self.questions: dict[str, list[int]] = {}  # likewise

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> Batch:
        if rng is None:
            return self.build(examples, self.words(examples), None)
        words, targets = self.draw(examples, rng)
        # A question whose answer cannot be written gives no gradient, so it is not computed.
        kept = [index for index, target in enumerate(targets) if target] or [0]
        kept_targets = [targets[index] or Target([], []) for index in kept]
        return self.build([examples[index] for index in kept], [words[index] for index in kept], kept_targets)

    def words(self, examples: Sequence[Example]) -> list[list[Word]]:
        return self.speller.words([e.record.ocr for e in examples if e.record.ocr], self.settings.max_ocr)

    def draw(
        self, examples: Sequence[Example], rng: np.random.Generator
    ) -> tuple[list[list[Word]], list[Target | None]]:
        """Each example's words and target, which must not depend on which others share its micro-batch."""
        salt = rng.integers(1 << 62)
        rngs = [random.Random(f"{salt} {example.question.id} {example.question.image}") for example in examples]
        words = self.words(examples)
        return words, list(map(self.target, examples, words, rngs))

    def target(self, example: Example, words: list[Word], rng: random.Random) -> Target | None:
        settings, vocabulary, first = self.settings, self.vocabulary, self.first_word
        words = words if settings.m4c.copying else []
        split = splitter(settings)
        answers = Counter(map(simple_word, example.question.answers))
        spelled = [split(word.text) for word in words]
        lattices = {answer: lattice(split(answer), vocabulary, spelled, first) for answer in answers}
        if settings.m4c.loss == "sigmoid":
            return paper_target(answers, lattices, rng)
        if settings.m4c.fuzzy < 1 and not any(lattices.values()):
            for answer in answers:
                near = stand_ins(split(answer), spelled, vocabulary, settings.m4c.fuzzy)
                lattices[answer] = lattice(split(answer), vocabulary, near, first)
        return any_right_target(answers, lattices, first, [word.place for word in words], rng)

    def build(self, examples: Sequence[Example], words: list[list[Word]], targets: list[Target] | None) -> Batch:
        records = [example.record for example in examples]
        batch, text_counts = self._text(examples, words)
        batch |= self._word_features(records, words)
        objects, object_counts = self._objects(records)
        word_counts = [len(own) for own in words]
        step_counts = [min(len(target.right), self.steps) for target in targets or []]
        counts = [text_counts, object_counts, word_counts, *([step_counts] if targets else [])]
        # Decoding keeps a row of keys and values for each sample. Training has no such need.
        rows = share_rows(np.sum(counts, axis=0)) if targets else np.arange(len(examples))
        layouts = {"rows": lay_out(counts, rows, bool(targets)), "read": lay_out(counts[2:], rows, bool(targets))}
        if self.settings.m4c.question_layers:
            layouts["question"] = lay_out([text_counts], np.arange(len(examples)))
        for name, fields in layouts.items():
            batch |= {f"{name}_{index}": field for index, field in enumerate(fields)}

        # The pointer scores a [samples, most words] table. `place` is -1 where it has no word.
        place = np.full((len(examples), whole(max(word_counts))), -1)
        owner = np.repeat(np.arange(len(examples)), word_counts)
        place[owner, places(word_counts)] = [word.place for own in words for word in own]
        batch |= objects | {"word_place": place, "word_slot": owner * place.shape[1] + places(word_counts)}
        if targets:
            batch |= self._targets(targets, step_counts)
        else:
            batch |= {"words": words, "word_same": self._same(words, place.shape[1])}
        return {key: torch.from_numpy(x) if isinstance(x, np.ndarray) else x for key, x in batch.items()}

    def _text(self, examples: Sequence[Example], words: list[list[Word]]) -> tuple[dict[str, Any], list[int]]:
        """A word's first piece is added to the word's own token; further pieces follow the question as tokens."""
        text: list[tuple[int, int, int]] = []
        firsts: list[tuple[int, int, int]] = []
        counts = []
        last = self.sizes.positions - 1
        for example, own in zip(examples, words, strict=True):
            before = len(text)
            ids = self.question_ids(example.question.text)
            text += [(piece, position, 0) for position, piece in enumerate(ids)]
            position = len(ids)
            for word in own if self.settings.m4c.word_pieces else []:
                for index, piece in enumerate(self._pieces(word.text)):
                    (text if index else firsts).append((piece, min(position, last), 1))
                    position += 1
            counts.append(len(text) - before)
        pieces = np.array(text + firsts, np.int64).T.copy()
        return {"pieces": pieces, "text_tokens": len(text)}, counts

    def question_ids(self, text: str) -> list[int]:
        """A question that is cut short keeps its end mark."""
        if text not in self.questions:
            encoding = self.tokenizer.encode(text)
            ids, limit = encoding.ids or [0], self.settings.max_question
            marked = len(ids) > limit and encoding.special_tokens_mask[-1]
            self.questions[text] = ids[: limit - 1] + ids[-1:] if marked else ids[:limit]
        return self.questions[text]

    def _pieces(self, text: str) -> list[int]:
        if text not in self.pieces:
            ids = self.tokenizer.encode(text, add_special_tokens=False).ids
            self.pieces[text] = ids[: self.settings.m4c.word_pieces] or [0]
        return self.pieces[text]

    def _word_features(self, records: list[Any], words: list[list[Word]]) -> dict[str, np.ndarray]:
        """A corrected spelling has the features of the word that was read."""
        rows = [np.array([word.place for word in own], int) if self.sizes.lexicon else slice(len(own)) for own in words]

        def gather(arrays: list[np.ndarray]) -> np.ndarray:
            return np.concatenate([array[own] for array, own in zip(arrays, rows, strict=True)])

        batch = {"word_boxes": np.zeros((sum(map(len, words)), 4), np.float32)}
        if self.sizes.lexicon:
            batch["word_edits"] = np.array([word.edits for own in words for word in own], np.int64)
        if self.sizes.boxes:
            if any(record.ocr.boxes is None and record.ocr.tokens for record in records):
                raise UserError("This model uses the words' boxes, but some of these words were imported without any.")
            empty = np.zeros((0, 4), np.float32)
            batch["word_boxes"] = gather([record.ocr.boxes if record.ocr.tokens else empty for record in records])
        if self.sizes.fasttext:
            batch["word_fasttext"] = gather([record.words.fasttext for record in records])
        if self.sizes.phoc:
            batch["word_phoc"] = gather([record.words.phoc for record in records])
        if self.sizes.word_appearance:
            batch["word_appearance"] = gather([record.regions.word_appearance for record in records])
        return batch

    def _objects(self, records: list[Record]) -> tuple[dict[str, np.ndarray], list[int]]:
        """An image's objects are embedded once, however many of the questions are about it."""
        if not self.sizes.objects:
            return {}, [0] * len(records)
        spans: dict[int, np.ndarray] = {}
        boxes, appearance, start = [], [], 0
        for record in records:
            if record.regions and id(record) not in spans:
                boxes.append(record.regions.boxes[: self.settings.max_objects])
                appearance.append(record.regions.appearance[: self.settings.max_objects])
                spans[id(record)] = np.arange(start, start := start + len(boxes[-1]))
        own = [spans[id(record)] for record in records]
        batch = {"object_boxes": np.concatenate(boxes), "object_appearance": np.concatenate(appearance)}
        if len(spans) < len(records):
            batch["object_index"] = np.concatenate(own)
        return batch, [len(span) for span in own]

    def _same(self, words: list[list[Word]], most: int) -> np.ndarray:
        """[samples, most]: for each word, the first choice that writes the same thing."""
        same = np.tile(np.arange(most) + self.first_word, (len(words), 1))
        for row, own in zip(same, words, strict=True):
            seen: dict[str, int] = {}
            for index, word in enumerate(own):
                text = " ".join(bare(word.text))
                row[index] = self.vocabulary.get(text) or seen.setdefault(text, row[index])
        return same

    def _targets(self, targets: list[Target], counts: list[int]) -> dict[str, Any]:
        """Only the right choices are listed: (step in the batch, choice, score)."""
        previous = np.zeros((len(targets), max(*counts, 1)), np.int64)
        for row, target, count in zip(previous, targets, counts, strict=True):
            row[:count] = [START, *target.choices][:count]
        steps = [right for target, count in zip(targets, counts, strict=True) for right in target.right[:count]]
        return {
            "previous": previous,
            "step_slot": np.repeat(np.arange(len(targets)), counts) * previous.shape[1] + places(counts),
            "right_step": np.repeat(np.arange(len(steps)), [len(right) for right in steps]),
            "right_choice": np.array([choice for right in steps for choice in right], np.int64),
            "right_score": np.array([score for right in steps for score in right.values()], np.float32),
            "count": len(steps),
        }
