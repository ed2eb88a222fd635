"""Predictions in the leaderboards' format: a JSON list of `question_id` and `answer`."""

from collections.abc import Sequence
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import write_json
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import ID, first, id_key, question_id
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, column_name, read_table

ANSWER = ("answer", "prediction")


def read_predictions(path: Path, questions: Sequence[Question]) -> list[str]:
    """The answer to each question, in the questions' order. Each must be there exactly once."""
    known = {id_key(question.id) for question in questions}
    answers: dict[str, str] = {}
    places: dict[str, str] = {}
    for place, row in read_table(Path(path), ID, ANSWER):
        try:
            key, answer = _prediction(row)
            if key in answers:
                raise BadRow(f"question {key} is also answered on {places[key]}. Keep one answer.")
            if key not in known:
                raise BadRow(f"no question has the id {key}. Check that the two files are of the same split.")
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None
        answers[key], places[key] = answer, place
    if missing := [str(question.id) for question in questions if id_key(question.id) not in answers]:
        raise UserError(
            f"{path} has no answer to {len(missing):,} of the {len(questions):,} questions, such as "
            f'{", ".join(missing[:3])}. Answer each question; "" will do.'
        )
    return [answers[id_key(question.id)] for question in questions]


def _prediction(row: Row) -> tuple[str, str]:
    cells, columns = by_column(row), {column_name(name) for name in row}
    key = first(cells, ID)
    if key is None or columns.isdisjoint(ANSWER):
        raise BadRow(f"a prediction needs a question_id and an answer, but this has {', '.join(cells) or 'neither'}.")
    # Beside a prediction, a column called answer holds the truth.
    answer = cells.get("prediction" if "prediction" in columns else "answer", "")
    return id_key(question_id(key)), as_text(answer, "answer")


def write_predictions(path: Path, questions: Sequence[Question], answers: Sequence[str]) -> None:
    pairs = zip(questions, answers, strict=True)
    write_json(Path(path), [{"question_id": question.id, "answer": answer} for question, answer in pairs])
