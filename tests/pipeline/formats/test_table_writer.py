import csv
import tempfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.guard import guarded, unguarded
from m4c.pipeline.formats.table import read_table
from m4c.pipeline.formats.table_writer import SUFFIXES, table_format, write_table

text = st.text(st.sampled_from("'=+-@1.,a \t\n\"é"), max_size=6)
FORMULAS = ["=1+1", "@nasa", "-50%", "+A1", "＝1", "#N/A"]


@settings(derandomize=True, max_examples=300)
@given(text)
def test_the_guard_is_undone_exactly(value):
    assert unguarded(guarded(value)) == value


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(text.map(str.strip), min_size=1, max_size=20))
def test_what_is_written_is_read_back(suffix, values):
    rows = [{"image": "a.jpg", "=note": value} for value in values]
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder, "file"), rows, suffix)
        assert [row for _, row in read_table(Path(folder, "file"), ["image"], ["=note"])] == rows


def test_no_cell_is_a_formula_and_a_signed_number_stays_a_number():
    rows = [{"answer": value} for value in [*FORMULAS, "-17.30", "bell\x07", 0.5, 2**60]]
    write_table(Path("a.csv"), rows, ".csv")
    cells = [cell for (cell,) in csv.reader(Path("a.csv").read_text("utf-8-sig").splitlines())]
    assert cells[1:8] == ["'=1+1", "'@nasa", "'-50%", "'+A1", "'＝1", "#N/A", "-17.30"]
    write_table(Path("a.xlsx"), rows, ".xlsx")
    cells = [(cell.value, cell.data_type) for (cell,) in openpyxl.load_workbook("a.xlsx").active]
    assert cells[1:] == [(value, "s") for value in [*FORMULAS, "-17.30", "bell "]] + [(0.5, "n"), (str(2**60), "s")]


def test_json_lines_keep_the_digits_of_a_fraction():
    Path("in").write_text(line := '{"image": "é.jpg", "answers": [4.50, 1e3], "n": null}\n')
    write_table(Path("out"), [row for _, row in read_table(Path("in"), ["image"])], ".jsonl")
    assert Path("out").read_text() == line


def test_another_name_is_refused():
    assert table_format(Path("A.CSV")) == ".csv"
    with pytest.raises(UserError, match="ends with"):
        table_format(Path("a.xls"))
