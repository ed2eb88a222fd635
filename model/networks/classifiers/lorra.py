"""LoRRA (Singh et al. 2019), the baseline of M4C's paper: one whole answer, from a fixed list or one OCR word."""

import re
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer, pre_tokenizers
from torch import Tensor, nn

from m4c.model.networks.classifiers.answers import answer_worth, form_for
from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.batcher import ClassifierBatcher, pad
from m4c.model.networks.classifiers.layers import Attention, Recurrent, fc, masked_softmax, weighted_sum
from m4c.model.networks.network import AnswerWord, Assets, Batch, Corpus, Example
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.store.records import Stage

NEVER = -1e4  # the logit of an empty OCR slot: its loss and gradient are exactly 0


class Lorra(Classifier):
    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.batcher = LorraBatcher(settings, assets)
        width, joint, sizes = settings.classifier.width, settings.classifier.joint_width, assets.sizes
        self.question = Recurrent(nn.LSTM, WORD_WIDTH, width)
        self.word_scores = nn.Sequential(nn.Linear(width, width // 2), nn.ReLU(), nn.Linear(width // 2, 2))
        self.from_question = fc(2 * width, joint)

        self.fc7 = nn.Linear(sizes["appearance"], sizes["fc7"]) if sizes["fc7"] else None
        views = {"region": sizes["fc7"] or sizes["appearance"], "grid": sizes["grid"]}
        self.views = nn.ModuleDict({name: Attention(size, 2 * width, joint) for name, size in views.items() if size})
        self.from_image = fc(sum(views.values()), joint) if self.views else None

        self.ocr_attention = Attention(WORD_WIDTH, 2 * width, joint)
        self.from_ocr = fc(WORD_WIDTH + settings.max_ocr, joint)

        fused, outputs = joint * (2 if self.views else 1), len(assets.vocabulary) + settings.max_ocr
        self.narrow = nn.Sequential(fc(fused, WORD_WIDTH), nn.Linear(WORD_WIDTH, outputs))
        self.wide = fc(fused, joint)
        self.output = nn.Linear(joint, outputs)

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        return ("ocr", "regions", "words") if "regions" in stored else ("ocr", "words")

    @classmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        network = super().start(settings, corpus)
        if network.fc7 and corpus.fc7:
            network.fc7.load_state_dict({"weight": torch.tensor(corpus.fc7[0]), "bias": torch.tensor(corpus.fc7[1])})
        return network

    @classmethod
    def tokenizer(cls, texts: Iterable[str]) -> Tokenizer:
        """Punctuation is split from words, which matters in questions that quote a sign."""
        tokenizer = super().tokenizer(" ".join(re.findall(r"\w+|[^\w\s]+", simple_word(text))) for text in texts)
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        return tokenizer

    @classmethod
    def sizes(cls, corpus: Corpus) -> dict[str, int]:
        regions = corpus.sample.regions
        fc7 = len(corpus.fc7[0]) if regions and corpus.fc7 else 0
        grid = regions.grid.shape[1] if regions and regions.grid is not None else 0
        return super().sizes(corpus) | {"fc7": fc7, "grid": grid}

    def rate_factor(self, parameter: str) -> float:
        return 0.1 if parameter.startswith("fc7.") else 1.0

    def logits(self, batch: Batch) -> Tensor:
        words = self.question(self.words(batch["words"]), batch["word_mask"])[0]  # [B, T, H]
        q = (masked_softmax(self.word_scores(words).mT, batch["word_mask"][:, None]) @ words).flatten(1)  # [B, 2H]

        parts = []
        if self.from_image:
            seen = []
            for name, attention in self.views.items():
                items = batch["appearance" if name == "region" else "grid"].float()  # [B, N or cells, width]
                if name == "region" and self.fc7:
                    items = self.fc7(items).relu()
                seen.append(weighted_sum(masked_softmax(attention(items, q), batch[f"{name}_mask"]), items))
            parts.append(self.from_image(torch.cat(seen, -1)))

        # The weighted sum of each slot's one-hot number is the weights themselves.
        weights = self.ocr_attention(batch["fasttext"], q).sigmoid() * batch["ocr_mask"]  # [B, slots in use]
        unused = (0, self.settings.max_ocr - weights.shape[1])
        parts.append(self.from_ocr(torch.cat([weighted_sum(weights, batch["fasttext"]), F.pad(weights, unused)], -1)))

        h = self.from_question(q)
        fused = torch.cat([part * h for part in parts], -1)
        logits = self.narrow(fused) + self.output(self.wide(fused))  # [B, answers + slots]
        possible = F.pad(F.pad(batch["ocr_mask"], unused), (len(self.assets.vocabulary), 0), value=True)
        return logits.masked_fill(~possible, NEVER)

    def word(self, batch: Batch, row: int, column: int) -> AnswerWord:
        slot = column - len(self.assets.vocabulary)
        if slot < 0:
            return super().word(batch, row, column)
        return AnswerWord(simple_word(batch["tokens"][row][slot]).replace(" 's", "'s"), "ocr", slot)


class LorraBatcher(ClassifierBatcher):
    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> Batch:
        batch = super().__call__(examples, rng)
        batch["tokens"] = [self.tokens(example) for example in examples]
        vectors = [example.record.words.fasttext for example in examples if example.record.words]
        batch["fasttext"], batch["ocr_mask"] = pad([each[: self.settings.max_ocr] for each in vectors])
        if self.assets.sizes["grid"]:
            grids = [grid for example in examples if (grid := self.regions(example).grid) is not None]
            if len(grids) < len(examples):
                raise UserError("This LoRRA reads grid features, which these lack. Extract them with regions.grid set.")
            batch["grid"], batch["grid_mask"] = pad(grids)
        return batch

    def tokens(self, example: Example) -> list[str]:
        assert example.record.ocr
        return example.record.ocr.tokens[: self.settings.max_ocr]

    def targets(self, examples: Sequence[Example]) -> np.ndarray:
        slots = np.zeros((len(examples), self.settings.max_ocr), np.float32)
        for row, example in zip(slots, examples, strict=True):
            form_of = form_for([example.question])
            worth, tokens = answer_worth(example.question.answers, form_of=form_of), self.tokens(example)
            # A stray mark normalises to nothing, as the answer "a" does: only the same spelling counts for those.
            spelt = {simple_word(answer) for answer in example.question.answers}
            for slot, token in enumerate(tokens):
                if form_of(token) or simple_word(token) in spelt:
                    row[slot] = worth.get(form_of(token), 0.0)
        return np.concatenate([super().targets(examples), slots], 1)
