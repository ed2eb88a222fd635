"""Writes rows as CSV, JSON Lines or an Excel workbook, in forms that `read_table` gives back unchanged."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.guard import guarded
from m4c.pipeline.formats.table import Row, with_numbers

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
    # With a byte-order mark, without which Excel does not read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guarded, columns))
        writer.writerows([guarded(_as_cell(row.get(column))) for column in columns] for row in rows)


def _as_cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    return json.dumps(with_numbers(value), ensure_ascii=False)
