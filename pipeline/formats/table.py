"""Reads JSON Lines, JSON and CSV as rows, the way that people and spreadsheets save them."""

import csv
import io
import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.guard import unguarded

MAX_TEXT = 10_000  # characters in a question, an answer, a word or a name
TITLE_LINES = 30  # how far down a CSV file's header may stand
LISTS = ("data", "questions", "annotations", "predictions", "results")  # where a JSON object may keep its rows

Row = dict[str, Any]


class Digits(str):
    """A JSON fraction as it was written: the answer 1.50 keeps its last digit."""


_DECODER = json.JSONDecoder(parse_float=Digits, parse_constant=lambda _: None)
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")  # files that were joined end to end have byte-order marks inside
_WRAPPING = re.compile(r"\A(?:(?:```|//|# ).*\n)*(?=\s*[\[{])")  # a Markdown fence, or comments, above JSON
_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\0": None, "\ufeff": None})


class BadRow(Exception):
    """What is wrong with a row. The reader that catches it adds the file and the line."""


def with_numbers(value: Any) -> Any:
    """A row, or a value of one, with its fractions as numbers again, for writing it back."""
    if isinstance(value, dict):
        return {key: with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_numbers, value))
    return float(value) if isinstance(value, Digits) else value


def read_table(path: Path, *header: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Each row, as it came, after its place ("line 7"). A CSV header has a column from each list in `header`."""
    text = _WRAPPING.sub(lambda found: "\n" * found[0].count("\n"), _read_text(path), count=1).rstrip()
    if not text:
        raise UserError(f"{path} is empty. Save or export it again.")
    text = text.removesuffix("\n```")
    if re.match(r'\s*(\{|\[\s*[\[{\]"])', text):
        for place, row in _json_rows(path, text):
            if not isinstance(row, dict):
                raise UserError(f'{path}, {place}: expected an object such as {{"{header[0][0]}": ...}}.')
            if row:
                yield place, row
    else:
        yield from _csv_rows(path, text, header)


def by_column(row: Row) -> Row:
    """The row's filled cells, under names in one spelling: `Question ID` and `questionId` become `question_id`."""
    cells: Row = {}
    for key, value in row.items():
        if value is not None and value != "" and cells.setdefault(column_name(key), value) != value:
            raise BadRow(f"two columns are called {column_name(key)}. Remove or rename one.")
    return cells


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text)).strip("_").lower()


def as_text(value: Any, what: str) -> str:
    """A cell that holds one piece of text. Numbers count, spelled as they were written."""
    text = _checked(value, what)
    return text if text.isprintable() else text.translate(_INVISIBLE).strip()


def _checked(value: Any, what: str) -> str:
    if isinstance(value, list | dict) or value is None:
        raise BadRow(f"the {what} must be text, but it is {json.dumps(value)[:60]}.")
    text = str(value).strip()
    if len(text) > MAX_TEXT:
        raise BadRow(f"the {what} has {len(text):,} characters, and the limit is {MAX_TEXT:,}. Shorten it.")
    if not text.isascii() and re.search("[\ud800-\udfff]", text):
        raise BadRow(f"the {what} holds half of a Unicode character: {text[:60]!a}. Remove it.")
    return text


def image_name(value: Any) -> str:
    """An image's path below its folder, with forward slashes."""
    name = _checked(value, "image").replace("\\", "/")
    if not name:
        raise BadRow("the image is blank. Give its path below the images folder.")
    return posixpath.normpath(name)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f'{path}, line {line}: this is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from None


def _json_rows(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """A list is decoded an item at a time, like JSON Lines, so that each row's line is known."""
    text = text.rstrip()
    start = len(text) - len(text.lstrip())
    is_list = text[start] == "["
    if is_list and text[-1] != "]":
        raise UserError(f"{path}, line {text.count(chr(10)) + 1}: the list does not end with ]. Is the file cut short?")
    position, end = start + is_list, len(text) - is_list
    line, counted, item = 1, 0, 0
    while (position := _BETWEEN_ROWS.match(text, position).end()) < end:  # type: ignore[union-attr]
        line, counted, item = line + text.count("\n", counted, position), position, item + 1
        try:
            value, position = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON. {error.msg}."
            ) from None
        except (RecursionError, ValueError):
            raise UserError(f"{path}, line {line}: a value is nested too deeply, or is a huge number.") from None
        if item == 1 and position == len(text) and (rows := _rows_inside(value)) is not None:
            yield from rows
        else:
            yield f"line {line}, item {item}" if is_list else f"line {line}", value


def _rows_inside(document: Row) -> Iterator[tuple[str, Any]] | None:
    """The rows of a file that is one object, as the public data sets' are; None if that object is itself a row."""
    for key in LISTS:
        if isinstance(document.get(key), list):
            return ((f"item {number} of {key}", row) for number, row in enumerate(document[key], 1))
    if all(isinstance(row, dict) for row in document.values()):
        return ((f"entry {key}", {"key": key} | row) for key, row in document.items())
    return None


def _csv_rows(path: Path, text: str, header: Sequence[Sequence[str]]) -> Iterator[tuple[str, Row]]:
    file = io.StringIO(text)
    header_line, delimiter, names = _find_header(path, file, header)
    named = [column_name(name) for name in names if name]
    if repeated := next((name for name in named if named.count(name) > 1), None):
        raise UserError(f"{path}, line {header_line}: two columns are called {repeated}. Remove or rename one.")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            cells = [unguarded(cell.strip()) for cell in cells]
            if any(cells[len(names) :]):
                raise csv.Error(f"there are {len(cells)} cells under {len(names)} columns")
            if any(cells) and cells[: len(names)] != names:  # joined files repeat their header
                yield f"line {line}", {name: cell for name, cell in zip(names, cells, strict=False) if name}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: {error}. Put double quotes around text that holds {delimiter!r}, "
            "and write a double quote inside them twice."
        ) from None


def _find_header(path: Path, file: io.StringIO, header: Sequence[Sequence[str]]) -> tuple[int, str, list[str]]:
    """The first line that some delimiter splits into the wanted columns. What stands above it is a title."""
    for number, line in enumerate(islice(file, TITLE_LINES), 1):
        for delimiter in ",;\t|":
            names = [
                unguarded(name.strip())
                for name in next(csv.reader([line[:MAX_TEXT]], delimiter=delimiter, skipinitialspace=True))
            ]
            if all(set(choices).intersection(map(column_name, names)) for choices in header):
                while not names[-1]:
                    names.pop()
                return number, delimiter, names
    wanted = " and ".join(choices[0] for choices in header)
    raise UserError(f"{path}, line 1: expected JSON, or CSV under a header that names the columns {wanted}.")
