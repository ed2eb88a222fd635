"""`predict`'s file as the review page holds it: the cells that it saves again, and what each row says."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from m4c.model.apps.sharing import short_path
from m4c.pipeline.formats.columns import IMAGE, newest
from m4c.pipeline.formats.guard import FORMULA, NUMBER
from m4c.pipeline.formats.labels import YES, label_columns
from m4c.pipeline.formats.question import UNANSWERABLE, Question
from m4c.pipeline.formats.table import by_column, column_name
from m4c.pipeline.formats.table_writer import csv_cell


@dataclass(frozen=True)
class Word:
    """One of a row's `words`."""

    text: str
    source: str
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    page: int | None = None


WORDS = TypeAdapter(list[Word])


@dataclass(frozen=True, kw_only=True)
class Entry:
    row: int
    question: Question
    prediction: str
    truths: tuple[str, ...]  # the user's own answers, in a file that has them beside the predictions
    confidence: float | None
    status: str
    words: Sequence[Word]
    page: str  # that the answer came from, if the file says
    checked: bool

    @property
    def answer(self) -> str:
        """The one that is up for review."""
        return self.truths[0] if self.truths else self.prediction


class ReviewTable:
    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
        self.headers: dict[str, str] = {}  # column name -> its header in the file
        for header in dict.fromkeys(header for question in questions for header in question.row):
            self.headers.setdefault(column_name(header), header)
        _, answers, predicted = label_columns(tuple(self.headers.values()))
        self.answers = answers or ["answer"]  # where a checked answer goes
        self.predicted = predicted
        self.about = {name: newest(self.headers, name) for name in ("confidence", "status", "words", "page")}
        self.entries = [self._entry(row, question) for row, question in enumerate(questions)]

    def for_saving(self) -> dict[str, Any]:
        """The cells, guarded for spreadsheets, and the places of those that a check changes. See table.js."""
        columns = list(dict.fromkeys([*self.headers, self.answers[0], "checked"]))
        if any(entry.words for entry in self.entries):  # they would not fit a corrected answer
            columns.remove(self.about["words"])
        # Beside a prediction, the confidence and the status are about the prediction, and stay.
        # So does a `status` of the user's own, in a file that `predict` did not write.
        stay = self.predicted or not {"confidence", "status"} <= self.headers.keys()
        about = {} if stay else self.about | {"labelled_by": newest(self.headers, "labelled_by")}
        return {
            "header": [csv_cell(self.headers.get(name, name)) for name in columns],
            "rows": [self._cells(question, columns) for question in self.questions],
            "answers": [columns.index(name) for name in self.answers],
            "isList": self.answers[0] == "answers",
            "places": {
                key: columns.index(name) for key, name in (about | {"checked": "checked"}).items() if name in columns
            },
            "formula": FORMULA.pattern,
            "number": NUMBER.pattern,
        }

    def _cells(self, question: Question, columns: Sequence[str]) -> list[str]:
        cells = {"checked": "no"} | by_column(question.row)
        image = next(name for name in IMAGE if name in cells)
        if short_path(path := str(cells[image]).replace("\\", "/")) != path:
            cells[image] = short_path(question.image)
        return [csv_cell(cells.get(name)) for name in columns]

    def _entry(self, row: int, question: Question) -> Entry:
        cells = by_column(question.row)
        status = str(cells.get(self.about["status"], "")).lower()
        if self.predicted or not question.answers:
            prediction = str(cells.get(self.predicted or "answer", "")).strip()
        else:
            prediction = question.answers[0]
        has_truths = self.predicted and not question.model_labelled and cells.keys() & self.answers
        return Entry(
            row=row,
            question=question,
            prediction=prediction or (UNANSWERABLE if status == "no answer" else ""),
            truths=question.answers if has_truths else (),
            confidence=_share(cells.get(self.about["confidence"])),
            status=status,
            words=_words(cells.get(self.about["words"])),
            page=str(cells.get(self.about["page"], "")),
            checked=str(cells.get("checked", "")).lower() in YES,
        )


def _share(cell: Any) -> float | None:
    """A spreadsheet may have saved 0.93 as `0,93` or `93%`."""
    text = str(cell).replace(",", ".")
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return None
    return share if 0 <= share <= 1 else None


def _words(cell: Any) -> list[Word]:
    try:
        return WORDS.validate_python(cell) if cell else []
    except ValidationError:  # a column of the user's own
        return []
