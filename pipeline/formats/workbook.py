"""Reads and writes Excel workbooks. A formula is never run, and none is ever written."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles.numbers import FORMAT_DATE_XLSX14, FORMAT_TEXT
from openpyxl.utils import range_boundaries

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.cells import NoValue, ShortDate
from m4c.pipeline.formats.number_formats import show_moment, show_number

MAX_UNPACKED = 200 << 20  # bytes of XML, which is some five million cells
MAX_ROWS, MAX_COLUMNS = 1 << 20, 1000

Sheet = dict[int, list[str]]  # row number -> its cells as they are shown; empty rows are left out

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_SAVE_AGAIN = "Open the file in a spreadsheet program and save it, so that it holds the formula's result."


def read_sheets(path: Path, content: bytes) -> dict[str, Sheet]:
    """The visible sheets, by their names."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist() if "/media/" not in member.filename)
        if unpacked > MAX_UNPACKED:
            raise UserError(f"{path} holds over {MAX_UNPACKED >> 20} MB once it is unpacked. Save it as CSV UTF-8.")
        with warnings.catch_warnings(action="ignore"):  # about features of the file that are not read
            # Only the two together tell a blank cell from a formula whose result was never saved.
            results, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only, keep_links=False)
                for data_only in (True, False)
            )
            visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _read_sheet(sheet, formulas[sheet.title]) for sheet in visible}
    except UserError:
        raise
    except Exception as error:  # a damaged archive can fail in any way
        raise UserError(
            f"{path} is not a whole Excel workbook ({str(error)[:100]}). Save it again as .xlsx or as CSV UTF-8."
        ) from None


def _read_sheet(results: Any, formulas: Any) -> Sheet:
    for source in (results, formulas):
        source.reset_dimensions()  # some programs state a wrong size, and openpyxl would stop there
    sheet: Sheet = {}
    rows = zip(range(1, MAX_ROWS + 1), results.iter_rows(), formulas.iter_rows(), strict=False)
    for number, with_results, with_formulas in rows:
        cells = [_shown(*pair) for pair in zip(with_results[:MAX_COLUMNS], with_formulas, strict=False)]
        if any(cells):
            sheet[number] = cells
    _repeat_merged_cells(results, sheet)
    return sheet


def _shown(cell: Any, formula: Any) -> str:
    value = cell.value
    if value is None:
        uncomputed = formula.data_type == "f" and cell.data_type != "str"  # a result of "" is saved as no value
        return NoValue(getattr(formula.value, "text", formula.value)).with_remedy(_SAVE_AGAIN) if uncomputed else ""
    if cell.data_type == "e":
        return NoValue(value).with_remedy("Correct that cell.")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, date) and cell.number_format == FORMAT_DATE_XLSX14:
        return ShortDate(value.isoformat()[:10])
    if isinstance(value, date | time):
        return show_moment(value, cell.number_format).strip()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in cell.number_format.lower() else "")
    return (show_number(value, cell.number_format) if isinstance(value, int | float) else value).strip()


def _repeat_merged_cells(source: Any, sheet: Sheet) -> None:
    """A cell that is merged over several rows is shown for each of them, but saved only in the first."""
    with source._get_source() as file:  # openpyxl's streaming reader has no public way to its merged ranges
        ranges = _MERGED.findall(file.read())
    last_filled = max(sheet, default=0)
    for merged in ranges:
        column, top, _, bottom = (bound or 0 for bound in range_boundaries(merged.decode()))
        if len(sheet.get(top, ())) >= column:
            for number in filter(sheet.__contains__, range(top + 1, min(bottom, last_filled) + 1)):
                sheet[number] += [""] * (column - len(sheet[number]))
                sheet[number][column - 1] = sheet[top][column - 1]


def write_sheet(path: Path, rows: Iterable[Sequence[str | float]]) -> None:
    """Text is typed and formatted as text, so that `=1+1` is not run, and `007` keeps its zeros when it is edited."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"

    def as_cell(value: str | float) -> Any:
        if not isinstance(value, str):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub(" ", re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", value))
        cell = WriteOnlyCell(sheet, text or None)
        cell.data_type, cell.number_format = "s" if text else "n", FORMAT_TEXT
        return cell

    for row in rows:
        sheet.append([as_cell(value) for value in row])
    book.save(path)
