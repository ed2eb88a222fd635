"""Writes rows as CSV, JSON Lines or an Excel workbook, in forms that `read_table` gives back unchanged."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.cells import Digits
from m4c.pipeline.formats.guard import guarded
from m4c.pipeline.formats.table import Row

SUFFIXES = (".csv", ".jsonl", ".xlsx")


def table_format(path: Path) -> str:
    """The format that the name asks for. Call it before any long work."""
    if path.suffix.lower() not in SUFFIXES:
        raise UserError(f"Cannot write a table to {path}. Name a file that ends with .csv, .xlsx or .jsonl.")
    return path.suffix.lower()


def write_table(path: Path, rows: Sequence[Row], suffix: str, columns: Sequence[str] | None = None) -> None:
    """`path` is usually a temporary name, so `suffix` names the format. JSON Lines ignores `columns`."""
    if suffix == ".jsonl":
        lines = (_as_json(row) + "\n" for row in rows)
        path.write_text("".join(lines), "utf-8", errors="backslashreplace")
        return
    columns = columns or list(dict.fromkeys(column for row in rows for column in row))
    table: list[Sequence[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
    if suffix == ".xlsx":
        from m4c.pipeline.formats.workbook import write_sheet  # openpyxl is slow to import

        write_sheet(path, ([cell if _is_small_number(cell) else _as_text(cell) for cell in row] for row in table))
        return
    # With a byte-order mark, without which Excel does not read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(map(csv_cell, row) for row in table)


def csv_cell(value: Any) -> str:
    return guarded(_as_text(value))


def _is_small_number(value: Any) -> bool:
    """A spreadsheet would round a longer one, such as an id."""
    return type(value) in (int, float) and abs(value) < 10**11


def _as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    """Fractions are written as they were read, since the answer 4.50 is not the answer 4.5."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return value if isinstance(value, Digits) else json.dumps(value, ensure_ascii=False)
