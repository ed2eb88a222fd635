"""A network that scores every answer of a fixed list. A subclass builds its layers and writes `logits`."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn

from m4c.model.networks.classifiers.answers import answer_vocabulary, count_answers, form_for
from m4c.model.networks.classifiers.batcher import ClassifierBatcher
from m4c.model.networks.classifiers.layers import RegionInput
from m4c.model.networks.kernels import Dropout
from m4c.model.networks.network import AnswerWord, Assets, Batch, Corpus, Network, Prediction
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import SPECIALS, word_table, word_tokenizer
from m4c.pipeline.base.errors import say
from m4c.pipeline.store.records import Stage

WORD_WIDTH = 300


class Classifier(Network):
    output: nn.Linear  # the last layer, whose first outputs are the vocabulary's
    section = "classifier"
    pretrained_words = True
    vote_shares = False  # train towards each answer's share of the votes, not its accuracy
    adjustable = (
        *Network.adjustable,
        "classifier.dropout_scale", "classifier.appearance_dropout", "classifier.question_dropout",
        "classifier.edge_rate", "classifier.neighbours",
    )  # fmt: skip

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.batcher = ClassifierBatcher(settings, assets, self.vote_shares)
        self.softmax = settings.classifier.softmax
        self.words = nn.Embedding(assets.tokenizer.get_vocab_size(), WORD_WIDTH, padding_idx=0)
        self.regions = RegionInput(settings.classifier)
        self.region_width: int = assets.sizes["appearance"] + 2 * settings.classifier.spatial_grid**2

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        return ("regions",)

    @classmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        tokenizer = cls.tokenizer(question.text for question in corpus.questions)
        vocabulary = answer_vocabulary(corpus.vocabulary_questions, settings)
        network = cls(settings, Assets(vocabulary=vocabulary, tokenizer=tokenizer, sizes=cls.sizes(corpus)))
        network._start_words(corpus)
        # Each answer starts as likely as it is common. Otherwise the first epochs only learn that most are wrong.
        counts, form_of = count_answers(corpus.vocabulary_questions), form_for(corpus.vocabulary_questions)
        shares = torch.tensor([counts[form_of(answer)] + 1 for answer in vocabulary]) / (counts.total() + 2)
        bias = network.output.bias.detach()
        bias.fill_(-math.log(len(bias)))[: len(vocabulary)] = shares.logit()
        return network

    def adapt(self, corpus: Corpus) -> Self:
        """With the new questions' words added to those that it knows. Its answers stay as they are."""
        known = self.assets.tokenizer.get_vocab()
        words = [word for word in known if word not in SPECIALS]
        tokenizer = self.tokenizer([*words, *(question.text for question in corpus.questions)])
        network = type(self)(self.settings, replace(self.assets, tokenizer=tokenizer))
        if tokenizer.get_vocab_size() > len(known):
            network._start_words(corpus)
        table = network.words.weight.detach()
        table[[tokenizer.token_to_id(word) for word in known]] = self.words.weight.detach()[list(known.values())]
        network.load_state_dict(self.state_dict() | {"words.weight": table})

        counts, answers = count_answers(corpus.questions), set(map(form_for(corpus.questions), self.assets.vocabulary))
        if lacking := sum(count for form, count in counts.items() if form not in answers):
            say(f"Fine-tuning keeps the model's list of answers, which lacks those of {lacking} training questions.")
        return network

    @classmethod
    def reads_word_vectors(cls, settings: ModelSettings) -> bool:
        glove = settings.glove_file or settings.glove_url
        return cls.pretrained_words and not settings.classifier.random_words and not glove

    def _start_words(self, corpus: Corpus) -> None:
        words = self.words.weight.detach()
        if self.pretrained_words and not self.settings.classifier.random_words:
            words.copy_(word_table(self.assets.tokenizer, self.settings, corpus))
        else:
            words.uniform_(-1, 1)[: len(SPECIALS)] = 0  # padding, and the unknown word, which training never meets

    @classmethod
    def tokenizer(cls, texts: Iterable[str]) -> Tokenizer:
        return word_tokenizer(texts)

    @classmethod
    def sizes(cls, corpus: Corpus) -> dict[str, int]:
        """The widths of the features that it reads; 0 for those that it does not."""
        regions = corpus.sample.regions
        return {"appearance": regions.appearance.shape[1] if regions else 0}

    def rate(self, published: float) -> float:
        return published * self.settings.classifier.dropout_scale

    def dropout(self, published: float) -> Dropout:
        return Dropout(self.rate(published))

    @abstractmethod
    def logits(self, batch: Batch) -> Tensor:
        """[B, answers]"""

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.softmax:
            return F.cross_entropy(logits, F.normalize(targets, p=1), reduction="sum")
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.logits(batch).float(), batch["targets"])

    @torch.no_grad()
    def answer(self, batch: Batch) -> list[Prediction]:
        logits = self.logits(batch).float()
        best = logits.argmax(1, keepdim=True)
        confidences = (logits.softmax(1) if self.softmax else logits.sigmoid()).gather(1, best)[:, 0].tolist()
        words = [self.word(batch, row, column) for row, column in enumerate(best[:, 0].tolist())]
        return [Prediction(word.text, sure, (word,)) for word, sure in zip(words, confidences, strict=True)]

    def word(self, batch: Batch, row: int, column: int) -> AnswerWord:
        return AnswerWord(self.assets.vocabulary[column], "vocabulary")
