"""Reads questions: a user's own table, or a public data set's file."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.layouts import translate
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, image_name, read_table

MAX_ANSWERS = 1000

# The names that a column may have; the first that is filled counts.
IMAGE = (
    "image", "image_path", "file_path", "image_name", "image_file", "image_filename", "file_name", "filename", "file",
    "photo", "image_id",
)  # fmt: skip
QUESTION = ("question", "questions", "question_text")
ID = ("question_id", "questionid", "id")
ANSWER = re.compile(r"answers?(_?\d+|_s)?")  # answer, answers, answer(s), answer1, answer_2


def read_questions(path: Path) -> list[Question]:
    """Every question of the file, in its order."""
    questions = []
    places: dict[str, str] = {}
    for place, question in _read(Path(path)):
        if places.setdefault(id_key(question.id), place) != place:
            raise UserError(
                f"{path}, {place}: the question_id {question.id} is also on {places[id_key(question.id)]}. "
                "Give each question its own, or leave the column out."
            )
        questions.append(question)
    if not questions:
        raise UserError(f"{path} holds no questions. Each needs an image and a question.")
    return questions


def _read(path: Path) -> Iterator[tuple[str, Question]]:
    rows = translate(path, read_table(path, IMAGE, QUESTION))
    for position, (place, row) in enumerate(rows):
        try:
            yield place, _question(row, position)
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None


def _question(row: Row, position: int) -> Question:
    cells = by_column(row)
    image, text, given_id = first(cells, IMAGE), first(cells, QUESTION), first(cells, ID)
    if image is None or text is None or not (text := as_text(text, "question")):
        missing = "image" if image is None else "question"
        raise BadRow(f"there is no {missing}, only {', '.join(cells) or 'empty cells'}. Add it, or remove the row.")
    answers = [answer for name, cell in cells.items() if ANSWER.fullmatch(name) for answer in _answers(name, cell)]
    if len(answers) > MAX_ANSWERS:
        raise BadRow(f"there are {len(answers):,} answers, and the limit is {MAX_ANSWERS:,}.")
    if "answer" in cells and "answers" in cells:  # a list, and its most common entry beside it
        answers = _answers("answers", cells["answers"]) or answers
    return Question(
        id=position if given_id is None else question_id(given_id),
        image=image_name(image),
        text=text,
        answers=tuple(answers),
        kind=as_text(cells["type"], "type") if "type" in cells else None,
        row=row,
    )


def first(cells: Row, names: tuple[str, ...]) -> Any:
    for name in names:
        if name in cells:
            return cells[name]
    return None


def question_id(value: Any) -> int | str:
    return value if type(value) is int and abs(value) < 2**63 else as_text(value, "question_id")


def id_key(value: int | str) -> str:
    """The text by which ids are matched. pandas writes 12 as 12.0 once its column has had a gap."""
    text = str(value)
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def _answers(column: str, cell: Any) -> list[str]:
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
