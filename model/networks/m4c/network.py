"""M4C: a joint transformer over the question, objects and OCR words, which writes its answer with a pointer.

`forward` is the paper's figure. To change a block, subclass `M4C` and replace that attribute in `__init__`.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m4c.model.networks.fixed_shapes import FixedShapeNetwork
from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.batches.batch import M4CBatch
from m4c.model.networks.m4c.batches.batcher import M4CBatcher
from m4c.model.networks.m4c.batches.candidates import MOST_EDITS
from m4c.model.networks.m4c.batches.printed import BREAKS, cut
from m4c.model.networks.m4c.decoder import Pointer, PreviousChoice
from m4c.model.networks.m4c.embeddings import FieldEmbedding, RegionEmbedding, TextEmbedding, compute_dtype, marks
from m4c.model.networks.m4c.search import Drafts, search, spell
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.start.assets import make_assets, widen_assets
from m4c.model.networks.m4c.start.weights import load_starting_weights
from m4c.model.networks.m4c.transformer import Cache, Transformer
from m4c.model.networks.network import Assets, Corpus, Example, Network, Prediction
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.windows import windows_of
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Stage

CPU_NUMBERS = 80_000_000  # in the cache and one layer's attention, for all that a CPU answers at a time
CORRECTION_PENALTY = 2.0  # taken from a correction's score when answering, since an unusual name must survive


@dataclass(frozen=True)
class Encoded:
    """What every decoding step needs of the inputs. From `words` on, each is [questions, most words, ...]."""

    cache: Cache
    fields: Tensor | None
    words: Tensor
    keys: Tensor
    place: Tensor
    writes: Tensor
    penalty: Tensor


class M4C(FixedShapeNetwork):
    batcher: M4CBatcher
    replayable = True
    section = "m4c"
    adjustable = (
        *Network.adjustable,
        *("answers", "answers_min_count", "m4c.dropout", "m4c.attention_dropout", "m4c.pretrained_rate"),
        *("m4c.train_word_table", "m4c.openings", "m4c.fuzzy", "m4c.correct_without_confidence"),
        *("m4c.uncut", "m4c.as_printed", "m4c.read_once"),
    )
    raised = ("max_ocr", "m4c.uncut")

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        own, sizes = settings.m4c, Sizes(**assets.sizes)
        if settings.max_question > sizes.positions:
            raise UserError(f"model.max_question is over the {sizes.positions} positions that the model has. Lower it.")
        width, question_width = sizes.joint[0], sizes.question[0]
        dropouts = {"dropout": own.dropout, "attention_dropout": own.attention_dropout}
        regions: dict[str, Any] = {"fc7": sizes.fc7, "width": width, "standardise": own.standardise}
        spelling: dict[str, Any] = {"fasttext": sizes.fasttext, "phoc": sizes.phoc, "extra": sizes.extra}
        self.width, self.batcher = width, M4CBatcher(settings, assets)
        self.recipe = self.batcher.recipe

        self.text = TextEmbedding(sizes.pieces, sizes.piece_width, sizes.positions, question_width, own.dropout)
        self.text.piece.requires_grad_(own.train_word_table or own.question_from != "encoder")
        self.question = Transformer(own.question_layers, *sizes.question, **dropouts)
        self.text_out = Linear(question_width, width) if question_width != width else nn.Identity()
        self.objects = RegionEmbedding(appearance=sizes.objects, boxes=True, **regions) if sizes.objects else None
        self.words = RegionEmbedding(appearance=sizes.word_appearance, boxes=sizes.boxes, **regions | spelling)
        self.edits = marks(MOST_EDITS + 1, width, 0.05) if sizes.lexicon else None
        self.breaks = marks(BREAKS, width, 0.15) if sizes.printed else None
        self.field = FieldEmbedding(sizes.piece_width, width) if sizes.read_once else None
        self.dropout = Dropout(own.dropout)
        self.previous = PreviousChoice(self.recipe.steps, width, own.dropout)
        self.joint = Transformer(own.joint_layers, *sizes.joint, **dropouts)
        self.classifier = Linear(width, len(assets.vocabulary))
        self.pointer = Pointer(width, own)

    def forward(self, batch: M4CBatch) -> Tensor:
        """The loss over all decoding steps at once, each given the right previous choices."""
        assert batch.steps is not None
        question, objects, words = self.embed(batch)  # each [its tokens, width]
        previous = self.embed_previous(batch, words)  # [steps, width]
        states = self.joint(torch.cat([question, objects, words, previous]), batch.joint, batch.read)
        word_states, step_states = states.split([len(words), len(previous)])
        copies = self.point(batch, step_states, word_states)  # [steps, most words]
        scores = torch.cat([self.classifier(step_states).float(), copies], dim=1)  # [steps, vocabulary + most words]
        return self.recipe.loss(scores, batch.steps.targets(scores))

    def embed(self, batch: M4CBatch) -> tuple[Tensor, Tensor, Tensor]:
        """The question, the objects and the OCR words."""
        text, objects, words = self.embed_text(batch), self.embed_objects(batch), self.embed_words(batch)
        if self.settings.m4c.word_pieces:
            text, first_pieces = text.split([len(text) - len(words), len(words)])
            words = words + first_pieces
        return text, objects, words

    def embed_text(self, batch: M4CBatch) -> Tensor:
        text = self.text(batch.text.pieces)
        return self.text_out(text if batch.text.grid is None else self.question(text, batch.text.grid))

    def embed_objects(self, batch: M4CBatch) -> Tensor:
        rows, repeats = batch.objects.rows, batch.objects.repeats
        if self.objects is None:
            return rows.new_zeros((0, self.width), dtype=compute_dtype(rows))
        objects = self.objects(batch.tables.objects, rows).to(compute_dtype(rows))
        # Plain indexing would add up its gradient in no fixed order.
        return self.dropout(objects if repeats is None else F.embedding(repeats, objects))

    def embed_words(self, batch: M4CBatch) -> Tensor:
        words = self.words(batch.tables.words, batch.words.rows)
        if self.edits is not None:
            words = words + self.edits(batch.words.edits)
        if self.breaks is not None:
            words = words + self.breaks(batch.words.breaks)
        return self.dropout(words.to(compute_dtype(words)))

    def embed_previous(self, batch: M4CBatch, words: Tensor) -> Tensor:
        assert batch.steps is not None
        slots, most = batch.steps.grid.slots, batch.steps.previous.shape[1]
        choices = batch.steps.previous.flatten()[slots]
        step = (slots % most).clamp(max=self.recipe.steps - 1)  # padding may lie beyond the last
        copyable = batch.by_question(batch.words.grid.spread(words))
        previous = self.previous(choices, slots // most, step, self.classifier.weight, copyable)
        fields = self.embed_fields(batch)
        return previous if fields is None else previous + F.embedding(slots // most, fields)

    def embed_fields(self, batch: M4CBatch) -> Tensor | None:
        if self.field is None or batch.fields is None:
            return None
        return self.field(batch.fields, self.text.piece.weight).to(compute_dtype(batch.fields.page))

    def point(self, batch: M4CBatch, step_states: Tensor, word_states: Tensor) -> Tensor:
        assert batch.steps is not None
        keys, place = map(
            batch.by_question, (batch.words.grid.spread(self.pointer.key(word_states)), batch.words.place)
        )
        steps, copied = batch.steps.grid, batch.steps.previous - self.classifier.out_features
        return steps.collect(self.pointer(steps.spread(step_states), keys, place, copied))

    def kept_numbers(self, batch: M4CBatch) -> int:
        question = self.question.kept_numbers(batch.text.grid) if batch.text.grid else 0
        return question + self.joint.kept_numbers(batch.joint)

    # Answering

    def decode(self, batch: M4CBatch) -> tuple[Tensor, Tensor]:
        """The choices and their probabilities, [samples, steps]. The inputs are encoded once."""
        return self._search(self.encode(batch), self.advance, prune=True)

    def fixed_decoder(self, prepare: Callable[[Any], Any]) -> Callable[[M4CBatch], tuple[Tensor, Tensor]]:
        encode, advance = prepare(self.encode), prepare(self.advance)
        return lambda batch: self._search(encode(batch), advance, prune=False)

    def _search(self, encoded: Encoded, advance: Callable[..., Drafts], prune: bool) -> tuple[Tensor, Tensor]:
        samples = torch.arange(len(encoded.place), device=encoded.place.device)
        return search(partial(advance, encoded), encoded.cache.keep, samples, self.recipe, prune)

    def encode(self, batch: M4CBatch) -> Encoded:
        inputs, words = self.embed(batch), batch.words
        word_states, cache = self.joint.encode(torch.cat(inputs), batch.joint, batch.read, self.recipe.steps)
        assert words.writes is not None
        if batch.fields:
            cache.keep(batch.fields.page)
        return Encoded(
            cache=cache,
            fields=self.embed_fields(batch),
            words=batch.by_question(words.grid.spread(inputs[2])),
            keys=batch.by_question(words.grid.spread(self.pointer.key(word_states))),
            place=batch.by_question(words.place),
            writes=batch.by_question(words.writes),
            penalty=batch.by_question(words.grid.spread(CORRECTION_PENALTY * (words.edits[:, None] > 0))[..., 0]),
        )

    def advance(self, encoded: Encoded, drafts: Drafts, width: int) -> Drafts:
        """One decoding step: the same blocks as in `forward`, for one token of each draft."""
        sample, step = drafts.sample, drafts.step
        previous = self.previous(drafts.last[:, 0], sample, step, self.classifier.weight, encoded.words)
        states = self.joint.step(
            previous if encoded.fields is None else previous + encoded.fields[sample], encoded.cache, step
        )
        copied = drafts.choices - self.classifier.out_features
        copies = self.pointer(states[:, None], encoded.keys[sample], encoded.place[sample], copied)[:, 0]
        scores = torch.cat([self.classifier(states).float(), copies - encoded.penalty[sample]], dim=1)
        return drafts.extend(scores, encoded.writes[sample], self.recipe, width)

    def predictions(self, batch: M4CBatch, decoded: tuple[Tensor, ...]) -> list[Prediction]:
        choices, chances = decoded
        found = zip(batch.candidates, choices.tolist(), chances.prod(dim=1).tolist(), strict=False)  # padding follows
        return [spell(own, chance, self.assets.vocabulary, words, self.recipe) for words, own, chance in found]

    def copyable(self, word: str) -> Sequence[str]:
        return [word, *cut(word)] if self.batcher.sizes.printed else [word]

    def windows(self, example: Example) -> list[range]:
        return windows_of(example.record.ocr, self.settings.max_ocr) if self.settings.m4c.uncut else []

    def portions(self, examples: Sequence[Example], device: torch.device) -> list[Sequence[Example]]:
        """A CPU gains nothing from large batches of long inputs, whose keys and attention would take gigabytes."""
        settings, words = self.settings, max(len(self.words_given(example)) for example in examples)
        objects = 0 if self.objects is None else settings.max_objects
        tokens = settings.max_question + objects + words * (2 if settings.m4c.word_pieces else 1) + self.recipe.steps
        numbers = tokens * (2 * self.width * len(self.joint.layers) + tokens * self.joint.layers[0].heads)
        if device.type != "cpu" or len(examples) == 1 or len(examples) * numbers <= CPU_NUMBERS:
            return [examples]
        half = len(examples) // 2
        return self.portions(examples[:half], device) + self.portions(examples[half:], device)

    def for_answering(self, dtype: torch.dtype) -> Self:
        """A copy whose large matrices are already in `dtype`: casting them for each batch would take longer than it."""
        shared = (self.batcher, self.assets, *self.parameters())
        network = copy.deepcopy(self, {id(part): part for part in shared})
        for module in network.modules():
            if isinstance(module, Linear):
                module.freeze(dtype)
        return network

    # Starting

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        own = settings.m4c
        wanted: list[Stage] = ["ocr"]
        if "regions" in stored and (own.objects or own.appearance):
            wanted.append("regions")
        if own.fasttext or own.phoc or own.extra is True:
            wanted.append("words")
        return tuple(wanted)

    @classmethod
    def reads_word_vectors(cls, settings: ModelSettings) -> bool:
        return settings.m4c.question_from == "glove" and not (settings.glove_file or settings.glove_url)

    @classmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        network = cls(settings, make_assets(settings, corpus))
        load_starting_weights(network, corpus)
        return network

    def adapt(self, corpus: Corpus) -> Self:
        """The new answers' words join the vocabulary and the lexicon, and longer answers get further steps."""
        network = type(self)(self.settings, widen_assets(self.assets, self.settings, corpus))
        old, weights = self.state_dict(), network.state_dict()
        for name in weights.keys() & old.keys():
            grown = weights[name].shape != old[name].shape
            weights[name] = torch.cat([old[name], weights[name][len(old[name]) :]]) if grown else old[name]
        network.load_state_dict(weights)
        return network

    def rate_factor(self, parameter: str) -> float:
        own, part = self.settings.m4c, parameter.split(".")[0]
        source = {"text": own.question_from, "question": own.question_from, "joint": own.joint_from}.get(part)
        return own.pretrained_rate if source == "encoder" or ".fc7." in parameter else 1.0
