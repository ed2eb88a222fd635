"""A row's answers, and how far they can be trusted: `predict`'s output is a questions file too."""

import ast
import json
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from m4c.pipeline.formats.cells import ShortDate
from m4c.pipeline.formats.columns import ANSWER, keyword, newest
from m4c.pipeline.formats.question import UNANSWERABLE, Question
from m4c.pipeline.formats.table import BadRow, Row, as_text, column_name

MAX_ANSWERS = 1000
UNUSABLE = ("doubtful", "missing image", "unreadable image")  # statuses whose answer counts only once it is checked
YES = ("yes", "y", "true", "1", "x")


class Label(NamedTuple):
    answers: tuple[str, ...]
    model_labelled: bool = False
    set_aside: str | None = None


def read_label(row: Row, cells: Row) -> Label:
    """`cells` is `by_column(row)`. A true answer counts before a prediction, whatever the prediction's status is."""
    columns, true_columns, predicted = label_columns(tuple(row))
    truth = _true_answers(cells, true_columns)
    if not predicted:
        return _judged(truth, cells, newest(columns, "labelled_by"), newest(columns, "status"))
    if truth and "predicted_labelled_by" in columns:  # the answer had an author of its own before `predict` ran
        earlier = _judged(truth, cells, "labelled_by", "status" if "predicted_status" in columns else "")
        if earlier.answers:
            return earlier
    elif truth or "labelled_by" not in columns:
        return Label(truth)
    prediction = tuple(_answers_in(predicted, cells.get(predicted)))
    return _judged(prediction, cells, newest(columns, "labelled_by"), newest(columns, "status"))


def label_counts(questions: Sequence[Question]) -> dict[str, int]:
    return {
        "model_labelled": sum(question.model_labelled for question in questions),
        "set_aside": sum(bool(question.set_aside) for question in questions),
    }


def describe_labels(questions: Sequence[Question]) -> str:
    """What to tell the user about the answers that a model gave; "" if there is nothing to tell."""
    counts, sentences = label_counts(questions), []
    if counts["model_labelled"]:
        answered = sum(bool(question.answers) for question in questions)
        sentences.append(f"{counts['model_labelled']:,} of the {answered:,} answers are model-labelled and unchecked.")
    if counts["set_aside"]:
        statuses = [question.set_aside for question in questions]
        reasons = ", ".join(f"{statuses.count(status):,} {status}" for status in UNUSABLE if status in statuses)
        sentences.append(f"{counts['set_aside']:,} rows are left out for their status: {reasons}.")
    return " ".join(sentences)


@lru_cache(maxsize=64)
def label_columns(header: tuple[str, ...]) -> tuple[Collection[str], list[str], str | None]:
    """All columns, those with true answers, and the one with a prediction beside them."""
    columns = dict.fromkeys(map(column_name, header))
    answers = list(filter(ANSWER.fullmatch, columns))
    if "prediction" in columns:
        return columns, answers, newest(columns, "prediction")
    if "answer" in columns and len(answers) > 1 and {"confidence", "status"} <= columns.keys():
        return columns, [name for name in answers if name != "answer"], "answer"  # beside `answers`, or `answer1`
    return columns, answers, None


def _judged(answers: tuple[str, ...], cells: Row, author_column: str, status_column: str) -> Label:
    def word(column: str) -> str:
        return keyword(cells[column]) if column in cells else ""

    checked, status = word("checked") in YES, word(status_column)
    if status in UNUSABLE and not checked:
        return Label((), set_aside=status)
    if status == "no answer" and not answers:
        answers = (UNANSWERABLE,)
    return Label(answers, model_labelled=bool(answers) and word(author_column) == "model" and not checked)


def _true_answers(cells: Row, columns: list[str]) -> tuple[str, ...]:
    by_name = {name: _answers_in(name, cells.get(name)) for name in columns}
    answers = [answer for found in by_name.values() for answer in found]
    if len(answers) > MAX_ANSWERS:
        raise BadRow(f"there are {len(answers):,} answers, and the limit is {MAX_ANSWERS:,}.")
    if by_name.get("answer") and by_name.get("answers"):  # a list, and its most common entry beside it
        return tuple(by_name["answers"])
    return tuple(answers)


def _answers_in(column: str, cell: Any) -> list[str]:
    if isinstance(cell, ShortDate):
        return cell.spellings()
    if column == "answers" and isinstance(cell, str):
        cell = _written_list(as_text(cell, "list of answers"))
    items = cell if isinstance(cell, list) else [cell]
    items = [item.get("answer", item) if isinstance(item, dict) else item for item in items]  # as VQA has them
    items = [("yes" if item else "no") if isinstance(item, bool) else item for item in items]
    return [text for item in items if item is not None and (text := as_text(item, "answer"))]


def _written_list(text: str) -> list[Any]:
    """A list in one cell, as JSON or as pandas writes it."""
    remedy = 'Write a list such as ["one", "two"], or call the column answer if it holds just one.'
    if not (text.startswith("[") and text.endswith("]")):
        if "|" in text or ";" in text:
            raise BadRow(f"is {text[:60]!r} one answer or several? {remedy}")
        return [text]
    try:
        return json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        pass
    # NumPy prints no commas, and Python would join its items into one.
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    try:
        if not re.sub(quoted, "", text[1:-1]).strip(", \n"):
            return [ast.literal_eval(item) for item in re.findall(quoted, text)]
    except SyntaxError:
        pass
    raise BadRow(f"the answers {text[:60]!r} are not a list of quoted texts. {remedy}")
