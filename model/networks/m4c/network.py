"""M4C: a joint transformer over the question, objects and OCR words, which writes its answer with a pointer."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.batcher import M4CBatcher
from m4c.model.networks.m4c.choices import search, spell
from m4c.model.networks.m4c.decoder import Pointer, PreviousChoice
from m4c.model.networks.m4c.embeddings import RegionEmbedding, TextEmbedding, unpack_bits
from m4c.model.networks.m4c.rows import whole
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.start import load_starting_weights, make_assets
from m4c.model.networks.m4c.transformer import HIDDEN, Cache, Rows, Transformer
from m4c.model.networks.m4c.vocabulary import build_lexicon, build_vocabulary
from m4c.model.networks.m4c.words import CAUTION, MOST_EDITS
from m4c.model.networks.network import Assets, Batch, Corpus, Network, Prediction
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.store.records import Stage


class M4C(Network):
    batcher: M4CBatcher

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        own, sizes = settings.m4c, Sizes(**assets.sizes)
        width, question_width = sizes.joint[0], sizes.question[0]
        dropouts = {"dropout": own.dropout, "attention_dropout": own.attention_dropout}
        self.batcher = M4CBatcher(settings, assets)
        self.text = TextEmbedding(sizes.pieces, sizes.piece_width, sizes.positions, question_width, own.dropout)
        self.text.piece.requires_grad_(own.train_word_table or own.question_from != "encoder")
        self.question = Transformer(own.question_layers, *sizes.question, **dropouts)
        self.text_out = Linear(question_width, width) if question_width != width else nn.Identity()
        shared: dict[str, Any] = {"fc7": sizes.fc7, "width": width, "standardise": own.standardise}
        self.objects = None
        if sizes.objects:
            self.objects = RegionEmbedding(spelling=0, appearance=sizes.objects, boxes=True, **shared)
        spelling = sizes.fasttext + sizes.phoc
        self.words = RegionEmbedding(spelling=spelling, appearance=sizes.word_appearance, boxes=sizes.boxes, **shared)
        self.edits = None
        if sizes.lexicon:
            self.edits = nn.Embedding.from_pretrained(torch.randn(MOST_EDITS + 1, width) * 0.05, freeze=False)
        self.dropout = Dropout(own.dropout)
        self.previous = PreviousChoice(self.batcher.steps, width, own.dropout)
        self.joint = Transformer(own.joint_layers, *sizes.joint, **dropouts)
        self.classifier = Linear(width, len(assets.vocabulary))
        self.pointer = Pointer(width, own.follow_order)

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        own = settings.m4c
        wanted: list[Stage] = ["ocr"]
        if "regions" in stored and (own.objects or own.appearance):
            wanted.append("regions")
        if own.fasttext or own.phoc:
            wanted.append("words")
        return tuple(wanted)

    @classmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        network = cls(settings, make_assets(settings, corpus))
        load_starting_weights(network, corpus)
        return network

    def adapt(self, corpus: Corpus) -> Self:
        """The new answers' words join the vocabulary and the lexicon."""
        old = self.assets.vocabulary
        found = build_vocabulary(corpus.vocabulary_questions, self.settings.model_copy(update={"answers_file": ""}))
        new = sorted(set(found).difference(old))
        sizes = self.assets.sizes
        if sizes["lexicon"]:
            sizes = sizes | {"lexicon": list(dict.fromkeys(build_lexicon(corpus.questions) + sizes["lexicon"]))}
        network = type(self)(self.settings, dataclasses.replace(self.assets, vocabulary=old + new, sizes=sizes))
        weights = self.state_dict()
        for name, fresh in network.classifier.state_dict(prefix="classifier.").items():
            weights[name] = torch.cat([weights[name], fresh[len(old) :]])
        network.load_state_dict(weights)
        return network

    def rate_factor(self, parameter: str) -> float:
        own, part = self.settings.m4c, parameter.split(".")[0]
        source = {"text": own.question_from, "question": own.question_from, "joint": own.joint_from}.get(part)
        return own.pretrained_rate if source == "encoder" or ".fc7." in parameter else 1.0

    def for_answering(self, dtype: torch.dtype) -> Self:
        """A copy whose large matrices are already in `dtype`: casting them for each batch would take longer than it."""
        network = copy.deepcopy(self, {id(part): part for part in (self.batcher, self.assets, self.text)})
        for module in network.modules():
            if isinstance(module, Linear):
                module.freeze(dtype)
        return network

    def embed(self, batch: Batch) -> tuple[list[Tensor], Tensor]:
        """The joint transformer's inputs, kind by kind, and the words again as [samples, most words, width]."""
        dtype = _dtype(batch)
        pieces = self.text(batch["pieces"]).to(dtype)
        if self.question.layers:
            pieces = self.question(pieces, _rows(batch, "question"))
        pieces = self.text_out(pieces)
        inputs = [pieces[: batch["text_tokens"]]]

        if self.objects:
            objects = self.objects([], batch["object_appearance"].to(dtype), batch["object_boxes"]).to(dtype)
            if "object_index" in batch:  # plain indexing would add up its gradient in no fixed order
                objects = F.embedding(batch["object_index"], objects)
            inputs.append(self.dropout(objects))

        spelling = [batch["word_fasttext"]] if "word_fasttext" in batch else []
        if "word_phoc" in batch:
            spelling.append(unpack_bits(batch["word_phoc"], self.batcher.sizes.phoc).float())
        appearance = batch["word_appearance"].to(dtype) if "word_appearance" in batch else None
        words = self.words(spelling, appearance, batch["word_boxes"])
        if self.edits:
            words = words + self.edits(batch["word_edits"])
        words = self.dropout(words.to(dtype))
        if self.settings.m4c.word_pieces:
            words = words + pieces[batch["text_tokens"] :]
        return [*inputs, words], _table(words, batch["word_slot"], batch["word_place"])

    def embed_choices(self, choices: Tensor, samples: Tensor, steps: Tensor, words: Tensor) -> Tensor:
        """Each is [choices] -> [choices, width]. Only the rows that are needed are fetched and normalised."""
        first = self.classifier.out_features
        rows = F.embedding(choices.clamp(max=first - 1), self.classifier.weight)
        copies = F.embedding(samples * words.shape[1] + (choices - first).clamp(min=0), words.flatten(0, 1))
        return self.previous(rows, copies, choices >= first, steps).to(words.dtype)

    def point(self, states: Tensor, keys: Tensor, place: Tensor, previous: Tensor) -> Tensor:
        """The words' scores, [samples, steps, most words], at the last `steps` of the choices in `previous`."""
        first, steps = self.classifier.out_features, states.shape[1]
        hidden = (place < 0)[:, None] | (not self.settings.m4c.copying)
        copied = place.gather(1, (previous - first).clamp(min=0)).masked_fill(previous < first, -1)  # [samples, all]
        order = torch.arange(previous.shape[1], device=previous.device)
        last = copied.gather(1, (order * (copied >= 0)).cummax(dim=1).values)[:, -steps:, None]
        if self.settings.m4c.follow_order:
            hidden = hidden | (copied[:, :, None] == place[:, None]).cumsum(dim=1)[:, -steps:].bool()
        distances = (place[:, None] - last) * (last >= 0)
        return self.pointer(states, keys, distances).masked_fill(hidden, HIDDEN)

    def scores(self, batch: Batch) -> Tensor:
        """[steps in the batch, vocabulary + most words], each step given the right previous choices."""
        inputs, words = self.embed(batch)
        previous, slots = batch["previous"], batch["step_slot"]
        most = previous.shape[1]
        steps = self.embed_choices(previous.flatten()[slots], slots // most, slots % most, words)
        read = self.joint(torch.cat([*inputs, steps]), _rows(batch, "rows"), _rows(batch, "read"))
        seen, states = read.split([len(inputs[-1]), len(steps)])
        keys = _table(self.pointer.key(seen), batch["word_slot"], batch["word_place"])
        copies = self.point(_table(states, slots, previous), keys, batch["word_place"], previous)
        return torch.cat([self.classifier(states).float(), copies.flatten(0, 1).index_select(0, slots)], dim=1)

    def forward(self, batch: Batch) -> Tensor:
        scores = self.scores(batch)
        right = batch["right_step"], batch["right_choice"]
        if self.settings.m4c.loss == "sigmoid":  # softplus(x) - x * target, and nearly every target is 0
            return F.softplus(scores).sum() - (scores[right] * batch["right_score"]).sum()
        wrong = torch.ones_like(scores, dtype=torch.bool)
        wrong[right] = torch.zeros_like(right[0], dtype=torch.bool)
        return (scores.logsumexp(dim=1) - scores.masked_fill(wrong, HIDDEN).logsumexp(dim=1)).sum()

    def decode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The choices and their probabilities, [samples, steps]. The inputs are encoded once."""
        inputs, words = self.embed(batch)
        rows, place, steps = _rows(batch, "rows"), batch["word_place"], self.batcher.steps
        layers: list[Tensor] = []
        seen = self.joint(torch.cat(inputs), rows, _rows(batch, "read"), layers)
        keys = _table(self.pointer.key(seen), batch["word_slot"], batch["word_place"])
        mask = F.pad(torch.where(rows.sample < 0, HIDDEN, 0.0), (0, whole(steps)), value=HIDDEN).to(words.dtype)
        layers = [F.pad(layer, (0, 0, 0, whole(steps))) for layer in layers]
        cache = Cache(layers, mask[:, None, None], column=rows.sample.shape[1])
        caution = torch.zeros_like(place)
        if self.edits:
            caution = _table(CAUTION * (batch["word_edits"][:, None] > 0), batch["word_slot"], place)[..., 0]

        def score(previous: Tensor, samples: Tensor) -> Tensor:
            x = self.embed_choices(previous[:, -1], samples, torch.full_like(samples, previous.shape[1] - 1), words)
            states = self.joint.step(x, cache)
            copies = self.point(states[:, None], keys[samples], place[samples], previous)[:, 0]
            return torch.cat([self.classifier(states).float(), copies - caution[samples]], dim=1)

        return search(score, cache.keep, batch["word_same"], steps, self.settings.m4c)

    def answer(self, batch: Batch) -> list[Prediction]:
        choices, chances = self.decode(batch)
        # Softmax targets take `TOTAL:` for `total`, and the metrics would not.
        trim = ":*|~®©™" if self.settings.m4c.loss == "softmax" else ""
        predictions = []
        for own, confidence, words in zip(choices.tolist(), chances.prod(dim=1).tolist(), batch["words"], strict=True):
            written = spell(own, self.assets.vocabulary, words, trim)
            text = " ".join(word.text for word in written).replace(" 's", "'s")
            predictions.append(Prediction(text, confidence, written))
        return predictions


def _rows(batch: Batch, name: str) -> Rows:
    return Rows(*(batch[f"{name}_{field}"] for field in range(3)))


def _table(x: Tensor, slots: Tensor, like: Tensor) -> Tensor:
    """[items, width] -> [*like.shape, width], zero where there is no item."""
    return Rows(slots, like, like).spread(x)


def _dtype(batch: Batch) -> torch.dtype:
    device = batch["pieces"].device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
