"""Reads JSON Lines, JSON, CSV and Excel workbooks as rows, the way that people and spreadsheets save them."""

import csv
import io
import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.formats.cells import Digits, NoValue
from m4c.pipeline.formats.guard import unguarded

MAX_TEXT = 10_000  # characters in a question, an answer, a word or a name
TITLE_LINES = 30  # how far down a table's header may stand
DELIMITERS = ",;\t|"
ZIP_START, OLD_EXCEL_START = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
ROW_LISTS = ("data", "questions", "annotations", "predictions", "results")  # where a JSON object may keep its rows

Row = dict[str, Any]

_DECODER = json.JSONDecoder(parse_float=Digits, parse_constant=lambda _: None)
_BETWEEN_ROWS = re.compile(r"[\s,\ufeff]*")  # files that were joined end to end have byte-order marks inside
_WRAPPING = re.compile(r"\A(?:(?:```|//|# ).*\n)*(?=\s*[\[{])")  # a Markdown fence, or comments, above JSON
_BETWEEN_WORDS = re.compile(r"""[\s\0\u200b\ufeff_\-.,:;?!*/'"`()\[\]]+|(?<=[a-z])(?=[A-Z])""")
_INVISIBLE = str.maketrans({"\xa0": " ", "\u202f": " ", "\0": None, "\ufeff": None})


class BadRow(Exception):
    """What is wrong with a row. The reader that catches it adds the file and the line."""


def read_table(path: Path, *header: Sequence[str], fallback: Sequence[str] = ()) -> Iterator[tuple[str, Row]]:
    """Each row, as it came, after its place ("line 7"). The content decides the format, and not the file's name.

    A table's header has a column from each list in `header`. If no line has, one of the `fallback` columns will do.
    """
    wanted, content = _Wanted(header, fallback), _read_bytes(path)
    if content.startswith(ZIP_START):
        yield from _workbook_rows(path, content, wanted)
        return
    text = _WRAPPING.sub(lambda found: "\n" * found[0].count("\n"), _decode(path, content), count=1).rstrip()
    del content  # a data set's file can have hundreds of megabytes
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
        yield from _csv_rows(path, text, wanted)


def by_column(row: Row) -> Row:
    """The row's filled cells, under names in one spelling: `Question ID` and `questionId` become `question_id`."""
    cells: Row = {}
    for key, value in row.items():
        if value is not None and value != "" and cells.setdefault(column_name(key), value) != value:
            raise BadRow(f"two columns are called {column_name(key)}. Remove or rename one.")
    return cells


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """Without case, spaces and punctuation. Signs such as `#`, `%` and `€` stay, since they tell columns apart."""
    words = _BETWEEN_WORDS.split(re.sub(r"\A\s*#\s*(?=[^\W\d])", "", text))  # NumPy writes a header as a comment
    return "_".join(filter(None, words)).lower() or text.strip()


def as_text(value: Any, what: str) -> str:
    """A cell that holds one piece of text. Numbers count, spelled as they were written."""
    text = _checked(value, what)
    return text if text.isprintable() else text.translate(_INVISIBLE).strip()


def _checked(value: Any, what: str) -> str:
    if isinstance(value, list | dict) or value is None:
        raise BadRow(f"the {what} must be text, but it is {json.dumps(value)[:60]}.")
    if isinstance(value, NoValue):
        raise BadRow(f"the {what} is {value[:60]}, which has no value. {value.remedy}")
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


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _decode(path: Path, content: bytes) -> str:
    if content.startswith(OLD_EXCEL_START):
        raise UserError(f"{path} is an old .xls workbook, or has a password. Save it as .xlsx, without a password.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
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
    for key in ROW_LISTS:
        if isinstance(document.get(key), list):
            return ((f"item {number} of {key}", row) for number, row in enumerate(document[key], 1))
    if all(isinstance(row, dict) for row in document.values()):
        return ((f"entry {key}", {"key": key} | row) for key, row in document.items())
    return None


@dataclass(frozen=True)
class _Header:
    line: int
    names: list[str]
    delimiter: str = ""  # in a CSV file
    sheet: str = ""  # in a workbook


@dataclass(frozen=True)
class _Wanted:
    columns: Sequence[Sequence[str]]
    fallback: Sequence[str]

    def find(self, lines: Iterable[_Header]) -> _Header | None:
        """The first line with the wanted columns, else the widest with a fallback. What stands above it is a title."""
        others = []
        for line in lines:
            names = {column_name(name) for name in line.names if name}
            if all(names.intersection(choices) for choices in self.columns):
                return line
            if len(names) > 1 and names.intersection(self.fallback):
                others.append(line)
        return max(others, key=lambda line: len(set(line.names) - {""}), default=None)

    def __str__(self) -> str:
        return "a header that names the columns " + " and ".join(choices[0] for choices in self.columns)


def _csv_rows(path: Path, text: str, wanted: _Wanted) -> Iterator[tuple[str, Row]]:
    def reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def clean(cells: list[str]) -> list[str]:
        return [unguarded(cell.strip()) for cell in cells]

    header = wanted.find(
        _Header(number, clean(next(reader([line[:MAX_TEXT]], delimiter, strict=False))), delimiter=delimiter)
        for number, line in enumerate(islice(io.StringIO(text), TITLE_LINES), 1)
        for delimiter in DELIMITERS
    )
    if not header:
        raise UserError(f"{path}, line 1: expected JSON, an Excel workbook, or CSV under {wanted}.")
    names = _checked_names(path, f"line {header.line}", header.names)
    records = reader(islice(io.StringIO(text), header.line, None), header.delimiter, strict=True)
    line = header.line + 1
    try:
        for cells in map(clean, records):
            if any(cells[len(names) :]):
                raise csv.Error(f"there are {len(cells)} cells under {len(names)} columns")
            if row := _as_row(names, cells):
                yield f"line {line}", row
            line = header.line + records.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            unclosed = " If none is that long, a double quote is not closed." * (header.line + records.line_num > line)
            raise UserError(
                f"{path}, line {line}: a cell is over the limit of {csv.field_size_limit():,} characters. Shorten it, "
                f"or remove its column.{unclosed}"
            ) from None
        raise UserError(
            f"{path}, line {line}: {error}. Put double quotes around text that holds {header.delimiter!r}, "
            "and write a double quote inside them twice."
        ) from None


def _workbook_rows(path: Path, content: bytes, wanted: _Wanted) -> Iterator[tuple[str, Row]]:
    from m4c.pipeline.formats.workbook import read_sheets  # openpyxl is slow to import

    sheets = read_sheets(path, content)
    tops = {
        title: [_Header(number, cells, sheet=title) for number, cells in islice(sheet.items(), TITLE_LINES)]
        for title, sheet in sheets.items()
    }
    headers = [header for lines in tops.values() if (header := wanted.find(lines))]
    header = wanted.find(headers)
    if not header:
        raise UserError(f"{path}: no sheet has {wanted}.")
    if others := [other.sheet for other in headers if other is not header]:
        say(f"{path}: only the sheet {header.sheet} is read, and not {', '.join(others)}. Put all rows in one sheet.")
    names = _checked_names(path, f"row {header.line}", header.names)
    for number, cells in sheets[header.sheet].items():
        if number > header.line and (row := _as_row(names, cells)):
            yield f"row {number}", row


def _checked_names(path: Path, place: str, names: list[str]) -> list[str]:
    """The header's cells, up to the last that is filled."""
    [(name, count)] = Counter(column_name(name) for name in names if name).most_common(1)
    if count > 1:
        raise UserError(f"{path}, {place}: two columns are called {name}. Remove or rename one.")
    return names[: 1 + max(index for index, name in enumerate(names) if name)]


def _as_row(names: list[str], cells: list[str]) -> Row | None:
    """None for an empty row, and for the header again, which files that were joined repeat."""
    row = {name: cell for name, cell in zip(names, chain(cells, repeat("")), strict=False) if name}
    return row if any(row.values()) and cells[: len(names)] != names else None
