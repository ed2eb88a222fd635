"""Reads questions: a user's own table, long or wide, or a public data set's file."""

from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.columns import ID, IMAGE, QUESTION, first_filled, id_key, question_id
from m4c.pipeline.formats.labels import read_label
from m4c.pipeline.formats.layouts import translate
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, image_name, read_table


def read_questions(path: Path) -> list[Question]:
    """Every question of the file, in its order."""
    path, questions = Path(path), []
    places: dict[str, str] = {}
    for position, (place, row) in enumerate(translate(path, read_table(path, IMAGE, QUESTION, fallback=IMAGE))):
        try:
            question = _question(row, position)
            if (earlier := places.setdefault(id_key(question.id), place)) != place:
                raise BadRow(
                    f"the question_id {question.id} is also on {earlier}. Give each question its own, or leave the "
                    "column out."
                )
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None
        questions.append(question)
    if not questions:
        raise UserError(f"{path} holds no questions. Each needs an image and a question.")
    return questions


def image_and_question(cells: Row) -> tuple[str, str]:
    image, text = first_filled(cells, IMAGE), first_filled(cells, QUESTION)
    if image is None or text is None or not (text := as_text(text, "question")):
        missing = "image" if image is None else "question"
        raise BadRow(f"there is no {missing}, only {', '.join(cells) or 'empty cells'}. Add it, or remove the row.")
    return image_name(image), text


def _question(row: Row, position: int) -> Question:
    cells = by_column(row)

    def optional(column: str) -> str | None:
        return as_text(cells[column], column) if column in cells else None

    (image, text), given_id, label = image_and_question(cells), first_filled(cells, ID), read_label(row, cells)
    field = optional("field") if isinstance(cells.get("field"), str) else None
    return Question(
        id=position if given_id is None else question_id(given_id),
        image=image,
        text=text,
        answers=label.answers,
        kind=optional("type") or field,
        public_dataset=optional("public_dataset"),
        field_name=field,
        model_labelled=label.model_labelled,
        set_aside=label.set_aside,
        row=row,
    )
