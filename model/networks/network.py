"""What the trainer, the evaluator and `ask` need of a network."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.parts import read_options
from m4c.pipeline.base.settings import Section
from m4c.pipeline.formats.question import UNANSWERABLE, Question
from m4c.pipeline.store.records import Ocr, Record, Stage

# The simplest form of a batch. Its tensors are moved to the device, and anything else is left alone.
Batch = dict[str, Any]

# Copied as it was read, copied with its spelling corrected, one of the fixed answers, or written freely.
Source = Literal["ocr", "corrected", "vocabulary", "generated"]


@dataclass(frozen=True)
class Example:
    question: Question
    record: Record  # questions about one image in one batch share this object


@dataclass(frozen=True)
class AnswerWord:
    text: str
    source: Source
    token: int | None = None  # which of the record's OCR words was copied


@dataclass(frozen=True)
class Prediction:
    answer: str
    confidence: float
    words: tuple[AnswerWord, ...]

    @property
    def status(self) -> Literal["ok", "no answer"]:
        return "no answer" if self.answer.strip().lower() in ("", UNANSWERABLE) else "ok"


@dataclass(frozen=True, kw_only=True)
class Assets:
    """What a network is built from besides its settings. It is saved with the weights."""

    vocabulary: list[str]  # the fixed answers, or answer words
    tokenizer: Tokenizer
    sizes: dict[str, Any]  # read off the features and the pretrained parts; JSON


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """What a new network may learn its vocabulary, sizes and starting weights from."""

    questions: Sequence[Question]  # all training questions
    vocabulary_questions: Sequence[Question]  # those whose answers make the vocabulary
    sample: Record  # any training record, for its widths
    records: Iterable[Record] = ()  # of a few hundred training images, read on demand
    ocr: Callable[[int], Ocr | None] = lambda _: None  # the words of that training question's image
    fc7: tuple[np.ndarray, np.ndarray] | None  # the detector's weight and bias, if it has such a layer
    word_vectors: Callable[[Sequence[str]], np.ndarray]  # [words, 300] from the `words` section's FastText file


class Batcher(Protocol):
    """Turns examples into a batch. It is pickled for loader workers, so it holds no weights."""

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> Any:
        """Gives a dict or a `TypedBatch`.

        With `rng`, a training batch: it has targets, and an int `count` by which the summed loss is divided.
        """


def sampled(count: int, most: int) -> list[int]:
    """Some of the numbers below `count`. Evenly spaced ones could all be questions about one column of a table."""
    return sorted(random.Random(0).sample(range(count), min(count, most)))


class Network(nn.Module, ABC):
    """`cls(settings, assets)` builds the layers without any download; `start` also gives them starting weights."""

    batcher: Batcher
    trainable = True
    splittable = True  # whether micro-batches give the whole batch's gradient; with batch norm they do not
    section: ClassVar[str] = ""  # its own section of the `model` settings, if it has one
    Options: ClassVar[type[Section]] = Section  # a user's network declares its settings here, for `model.options`
    adjustable: tuple[str, ...] = ("max_question", "max_objects", "max_ocr")  # what fine-tuning may change in `model`
    raised: tuple[str, ...] = ()  # those of them that it raises to the present value, even if that is the default

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__()
        self.settings = settings
        self.assets = assets
        self.calibration: list[float] = []  # see `scoring/calibration.py`; empty leaves its own confidences
        self.options: Any = read_options(type(self), settings.options)

    @classmethod
    @abstractmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        """The stages to read, given those that the store has. Naming one that it lacks is the user's error."""

    @classmethod
    @abstractmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        """A network that is ready to train."""

    @abstractmethod
    def forward(self, batch: Any) -> Tensor:
        """The loss, summed over the batch in float32."""

    @abstractmethod
    def answer(self, batch: Any) -> list[Prediction]:
        """One prediction for each example."""

    @classmethod
    def reads_word_vectors(cls, settings: ModelSettings) -> bool:
        """Whether `start` looks words up in the `words` section's FastText file."""
        return False

    def words_given(self, example: Example) -> Sequence[int]:
        """Which of the record's OCR words the network sees when it answers this question."""
        ocr = example.record.ocr
        count = len(ocr.tokens) if ocr else 0
        return range(count if self.windows(example) else min(count, self.settings.max_ocr))

    def copyable(self, word: str) -> Sequence[str]:
        """What it can copy of an OCR word."""
        return [word]

    def windows(self, example: Example) -> list[range]:
        """If it reads all words, a window at a time: each window's words. Each is then answered like an image."""
        return []

    def kept_numbers(self, batch: Any) -> int:
        """About how many numbers `forward` keeps for the gradient, if known. A CPU splits larger batches."""
        return 0

    def portions(self, examples: Sequence[Example], device: torch.device) -> list[Sequence[Example]]:
        """The examples in order, cut into batches that are small enough to answer at a time."""
        return [examples]

    def rate_factor(self, parameter: str) -> float:
        """What the learning rate is multiplied by for the named parameter."""
        return 1.0

    def adapt(self, corpus: Corpus) -> Self:
        """This trained network, made ready to be fine-tuned on other questions."""
        return self

    def for_answering(self, dtype: torch.dtype) -> Self:
        """This network, or a copy that answers faster under autocast to `dtype` and cannot be trained."""
        return self
