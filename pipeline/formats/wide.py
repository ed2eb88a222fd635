"""Wide tables, which have one row a document and one column a field. A blank cell means that the field is absent."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.formats.columns import ANSWER, IMAGE, QUESTION, first_filled, keyword
from m4c.pipeline.formats.question import UNANSWERABLE
from m4c.pipeline.formats.table import BadRow, Row, as_text, by_column, column_name

MAX_FIELDS = 200
ABOUT_ROW = ("labelled_by", "checked")
ABOUT_FIELD = (
    "confidence",
    "status",
    "page",
    "words",
    *ABOUT_ROW,
)  # the column `total status` is about the field `total`
TOTALS = ("total", "totals", "grand total", "subtotal", "sum")
NUMBERING = ("#", "id", "index", "no", "nr", "row", "unnamed_0")

_NOT_WIDE = (*QUESTION, "question_id", "prediction", "tokens")
_ASKS = re.compile(r"(what|which|who|whose|when|where|why|how)\s|.*[?？؟]\Z", re.IGNORECASE | re.DOTALL)


def field_question(field: str) -> str:
    """What is asked for a column: its header if that is a question, and otherwise `What is the invoice number?`."""
    if _ASKS.match(field):
        return field
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", field).rstrip(" :*").lower().split()
    return f"What is the {' '.join(words) or field}?"


def is_wide(row: Row) -> bool:
    """A table with answers but no questions is a faulty long one."""
    columns = set(map(column_name, row))
    return bool(columns & set(IMAGE)) and not any(name in _NOT_WIDE or ANSWER.fullmatch(name) for name in columns)


def long_rows(path: Path, documents: list[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
    """A row with the columns of a questions file for each field of each document."""
    rows = list(_filled_cells(path, documents))
    fields = _fields(path, documents, [cells for _, cells in rows])
    blank = [place for place, cells in rows if cells.keys().isdisjoint([*fields, *ABOUT_ROW])]
    unlabelled = len(blank) == len(rows)  # a form to be filled in
    note = f"{path} has no question column, so each row is a document with the fields {', '.join(fields.values())}."
    if blank and not unlabelled:
        note += f" {len(blank):,} rows, such as {blank[0]}, are blank, which says that they have none of the fields."
    say(note)
    questions = {column: field_question(header) for column, header in fields.items()}
    for place, cells in rows:
        for column, header in fields.items():
            answer = cells.get(column)
            if answer is None or answer == [] or (isinstance(answer, str) and not answer.strip()):
                answer = None if unlabelled else UNANSWERABLE
            row = {
                "image": first_filled(cells, IMAGE),
                "field": header,
                "question": questions[column],
                "answer": answer,
            }
            if "labelled_by" in cells:
                row |= {name: cells[name] for name in ABOUT_ROW if name in cells}
                row |= {name: cells[f"{column}_{name}"] for name in ABOUT_FIELD if f"{column}_{name}" in cells}
            yield f"{place}, column {header}", row


def wide_rows(rows: Iterable[Row]) -> list[Row]:
    """One row a document, from rows with `image`, `field`, `answer`, and any of `ABOUT_FIELD`.

    The answers come first, and what is known about them after, so that a spreadsheet opens on the answers.
    """
    answers: dict[str, Row] = {}
    about: dict[str, Row] = {}
    for row in rows:
        image, field = row["image"], row["field"]
        answers.setdefault(image, {"image": image})[field] = None if row["answer"] == UNANSWERABLE else row["answer"]
        about.setdefault(image, {}).update(
            (name if name == "labelled_by" else f"{field} {name}", row[name]) for name in ABOUT_FIELD if name in row
        )
    return [answers[image] | dict(sorted(about[image].items(), key=_is_about_row)) for image in answers]


def _filled_cells(path: Path, documents: list[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
    """Each document's cells by column. A row of totals is no document."""
    for place, document in documents:
        try:
            cells = by_column(document)
            if (image := first_filled(cells, IMAGE)) is None:
                raise BadRow(f"there is no image, only {', '.join(cells) or 'empty cells'}. Add it, or remove the row.")
        except BadRow as error:
            raise UserError(f"{path}, {place}: {error}") from None
        if keyword(image) not in TOTALS:
            yield place, cells


def _is_about_row(cell: tuple[str, object]) -> bool:
    return cell[0] in ABOUT_ROW


def _fields(path: Path, documents: list[tuple[str, Row]], rows: list[Row]) -> dict[str, str]:
    """Column name -> header, for the columns that are fields."""
    headers: dict[str, str] = {}
    for _, document in documents:
        for header in document:
            headers.setdefault(column_name(header), header)
    if not is_wide(headers):
        raise UserError(f"{path}, {documents[0][0]}: there is no question. Add it, or remove the row.")
    skipped = {"", *IMAGE, *ABOUT_ROW, *_about_fields(headers)}
    skipped |= {name for name in NUMBERING if _counts_rows([row.get(name) for row in rows])}
    fields = {name: header for name, header in headers.items() if name not in skipped}
    if not 0 < len(fields) <= MAX_FIELDS:
        raise UserError(
            f"{path} has no question column, and {len(fields):,} columns that could be fields. Add a column called "
            f"question, or give from 1 to {MAX_FIELDS} fields."
        )
    for name, header in fields.items():
        if 2 * sum(str(row.get(name)).endswith(("?", "？")) for row in rows) > len(rows):
            raise UserError(f"{path} has no question column, but {header} holds questions. Call that column question.")
    try:
        return {name: as_text(header, "column's name") for name, header in fields.items()}
    except BadRow as error:
        raise UserError(f"{path}: {error}") from None


def _about_fields(columns: Collection[str]) -> set[str]:
    """Only in `predict`'s output: in a user's own table, `payment status` may well be a field beside `payment`."""
    return {f"{name}_{about}" for name in columns for about in ABOUT_FIELD} if "labelled_by" in columns else set()


def _counts_rows(cells: list[object]) -> bool:
    return any(all(str(cell) == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))
