"""Predictions: the leaderboards' JSON list of `question_id` and `answer`, or a table such as `predict` writes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import write_json
from m4c.pipeline.formats.columns import ID, IMAGE, first_filled, id_key, keyword, newest, question_id
from m4c.pipeline.formats.layouts import translate
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import image_and_question
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, column_name, read_table
from m4c.pipeline.formats.table_writer import SUFFIXES, write_table
from m4c.pipeline.formats.wide import is_wide

PREDICTED = ("answer", "prediction")
NOT_LOOKED_AT = ("missing image", "unreadable image")

Rows = Iterable[tuple[str, Row]]


def read_predictions(path: Path, questions: Sequence[Question]) -> list[str]:
    """The answer to each question, in the questions' order. Rows without ids are known by their image and question."""
    rows = read_table(Path(path), ID + IMAGE, PREDICTED, fallback=IMAGE)
    place, head = next(rows, ("", {}))
    columns, every = set(map(column_name, head)), chain([(place, head)] if head else [], rows)
    if is_wide(head) or (columns.isdisjoint(ID) and not columns.isdisjoint(IMAGE)):
        answers = _by_image_and_question(path, translate(path, every), questions)
        examples = (f"{q.text!r} about {q.image}" for q, a in zip(questions, answers, strict=True) if a is None)
    else:
        answers = _by_id(path, every, questions)
        examples = (str(q.id) for q, answer in zip(questions, answers, strict=True) if answer is None)
    if missing := list(examples):
        raise UserError(
            f"{path} has no answer to {len(missing):,} of the {len(questions):,} questions, such as "
            f'{", ".join(missing[:3])}. Answer each question; "" will do.'
        )
    return [answer or "" for answer in answers]


def write_predictions(path: Path, questions: Sequence[Question], answers: Sequence[str], suffix: str = "") -> None:
    """A table if `suffix` (by default the path's) names one, and otherwise the leaderboards' JSON list."""
    rows = [{"question_id": question.id, "answer": answer} for question, answer in zip(questions, answers, strict=True)]
    suffix = (suffix or path.suffix).lower()
    if suffix in SUFFIXES:
        write_table(path, rows, suffix)
    else:
        write_json(path, rows)


def _by_id(path: Path, rows: Rows, questions: Sequence[Question]) -> list[str | None]:
    known = {id_key(question.id) for question in questions}
    answers: dict[str, str] = {}
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(rows):
        try:
            cells = by_column(row)
            answer, given = _answer(row, cells), first_filled(cells, ID)
            if given is None and cells.keys().isdisjoint(IMAGE):
                raise BadRow(_needs(cells))
            key = id_key(position if given is None else question_id(given))  # as in a questions file with a gap
            if key in answers:
                raise BadRow(f"question {key} is also answered on {places[key]}. Keep one answer.")
            if key not in known:
                raise BadRow(f"no question has the id {key}. Check that the two files are of the same split.")
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None
        answers[key], places[key] = answer, place
    return [answers.get(id_key(question.id)) for question in questions]


def _by_image_and_question(path: Path, rows: Rows, questions: Sequence[Question]) -> list[str | None]:
    """Other rows are passed over, since `predict` may have answered a whole folder of which a part has labels."""
    given: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for place, row in rows:
        try:
            cells = by_column(row)
            given.setdefault(image_and_question(cells), []).append((place, _answer(row, cells)))
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None
    matches = match_names((question.image for question in questions), (image for image, _ in given))
    keys = [(question.image, question.text) for question in matches.renamed(questions)]
    answers = {}
    for key, times in Counter(keys).items():
        found = given.get(key, [])
        if len(found) == times:  # a question that is asked twice is answered twice, in the same order
            answers[key] = [answer for _, answer in reversed(found)]
        elif other := next((place for place, answer in found if answer != found[0][1]), None):
            raise UserError(f"{path}, {other}: this question has another answer on {found[0][0]}. Keep one answer.")
        elif found:
            answers[key] = [found[0][1]] * times
    return [answers[key].pop() if key in answers else None for key in keys]


def _answer(row: Row, cells: Row) -> str:
    columns = set(map(column_name, row))
    if columns.isdisjoint(PREDICTED):
        raise BadRow(_needs(cells))
    if (
        keyword(cells.get(newest(columns, "status"))) in NOT_LOOKED_AT
    ):  # its blank cell does not say that a field is absent
        return ""
    # Beside a prediction, a column called answer holds the truth.
    return as_text(cells.get(newest(columns, "prediction") if "prediction" in columns else "answer", ""), "answer")


def _needs(cells: Row) -> str:
    return f"a prediction needs a question_id and an answer, but this has {', '.join(cells) or 'neither'}."
