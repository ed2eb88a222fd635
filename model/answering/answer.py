"""An answer as users see it."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from m4c.model.networks.network import AnswerWord, Prediction, Source
from m4c.pipeline.store.records import Ocr, Record


@dataclass(frozen=True)
class Word:
    text: str
    source: Source
    box: tuple[int, int, int, int] | None
    """For a copied word: x1, y1, x2, y2 in pixels of the upright image."""
    page: int | None = None
    """For a copied word: its page, counted from 1."""


@dataclass(frozen=True)
class Answer:
    question: str
    answer: str
    confidence: float
    """From 0 to 1."""
    words: tuple[Word, ...]
    status: Literal["ok", "no answer"] = "ok"

    @property
    def page(self) -> int | None:
        """The page of the first copied word."""
        return next((word.page for word in self.words if word.page), None)

    def as_json(self) -> dict[str, Any]:
        fields = {"question": self.question, "answer": self.answer, "status": self.status}
        return fields | {"confidence": self.confidence, "page": self.page, "words": list(map(asdict, self.words))}


def as_answer(question: str, prediction: Prediction, record: Record) -> Answer:
    words = tuple(_placed(word, record.ocr) for word in prediction.words)
    return Answer(question, prediction.answer, prediction.confidence, words, prediction.status)


def _placed(word: AnswerWord, ocr: Ocr | None) -> Word:
    """A copied word gets its page, and its box where the record has one."""
    if word.token is None or ocr is None:
        return Word(word.text, word.source, None)
    page = ocr.page_of(word.token)
    if ocr.boxes is None or not (size := ocr.size_of(page)):
        return Word(word.text, word.source, None, page)
    x1, y1, x2, y2 = (round(float(edge)) for edge in ocr.boxes[word.token] * (size * 2))
    return Word(word.text, word.source, (x1, y1, x2, y2), page)
