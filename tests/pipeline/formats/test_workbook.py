import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path

import openpyxl
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats import workbook
from m4c.pipeline.formats.questions import read_questions

FILE = Path("labels.xlsx")
DAY = datetime(2018, 3, 4, 17, 6, 9)
ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
SHOWN = [
    (4.5, "0.00", "4.50"),
    (4.5, "General", "4.5"),
    (0.1 + 0.2, "General", "0.3"),
    (-1200, "General", "-1200"),
    (4006381333931, "General", "4006381333931"),
    (2.675, "0.00", "2.68"),
    (7, "000", "007"),
    (0, "0", "0"),
    (0.5, "#.0#", ".5"),
    (0.065, "0.0%", "6.5%"),
    (1234567.5, '#,##0.00 "€"', "1,234,567.50 €"),
    (-12.5, "[$RM-4409]#,##0.00", "-RM12.50"),
    (-12.5, "0.00;[Red]-0.00", "-12.50"),
    (3.5, ACCOUNTING, "$3.50"),
    (-3.5, ACCOUNTING, "$(3.50)"),
    (3.5, openpyxl.styles.numbers.BUILTIN_FORMATS[44], "$3.50"),
    (-0.001, "0.00", "0.00"),
    (0, ACCOUNTING, "$-"),
    (5550139, r"000\-0000", "555-0139"),
    (12, "@", "12"),
    (0.25, "# ?/?", "0.25"),
    ("007", "General", "007"),
    (True, "General", "yes"),
    (DAY, "dd/mm/yyyy", "04/03/2018"),
    (DAY, r"DD\.MM\.YY;@", "04.03.18"),
    (DAY, "d-mmm-yy", "4-Mar-18"),
    (DAY, r"[$-F800]dddd\,\ mmmm\ d\,\ yyyy", "Sunday, March 4, 2018"),
    (DAY, "yyyy-mm-dd hh:mm:ss", "2018-03-04 17:06:09"),
    (time(14, 5), "h:mm AM/PM", "2:05 PM"),
    (timedelta(hours=30, minutes=5), "[h]:mm", "30:05"),
]


def make(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def answers(book):
    book.save(FILE)
    return [question.answers for question in read_questions(FILE)]


def rewrite(old, new):
    with zipfile.ZipFile(FILE) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(FILE, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


def test_numbers_and_dates_are_read_as_the_sheet_shows_them():
    book = make(["image", "total"], *(["a.jpg", value] for value, _, _ in SHOWN))
    for number, (_, code, _) in enumerate(SHOWN, 2):
        book.active.cell(number, 2).number_format = code
    assert answers(book) == [(shown,) for _, _, shown in SHOWN]


def test_a_short_date_may_be_spelled_as_any_region_shows_it():
    book = make(["image", "date"], ["a.jpg", date(2018, 3, 25)])
    book.active["B2"].number_format = "mm-dd-yy"
    assert set(answers(book)[0]) > {"2018-03-25", "25/03/2018", "3/25/2018", "25.03.2018"}


def test_a_formula_gives_its_saved_result_and_is_never_run():
    header = ["image", "question", "answer", "note"]
    assert answers(make(header, ["a.jpg", "Total?", "5", "=1+1"])) == [("5",)]
    with pytest.raises(UserError, match=r"row 2: the answer is #REF!"):
        answers(make(header, ["a.jpg", "Total?", "#REF!"]))
    with pytest.raises(UserError, match=r"row 2, column total: the answer is =1\+1, which has no value. Open"):
        answers(make(["image", "total"], ["a.jpg", "=1+1"]))
    rewrite(b"<f>1+1</f>", b"<f>1+1</f><v>17</v>")
    assert read_questions(FILE)[0].answers == ("17",)


def test_a_title_merged_cells_other_sheets_and_a_wrong_size(capsys):
    book = make(
        ["Receipts"], [], [None, "Image", "Question", "Answer"], [None, "a.jpg", "Who?", "Joe"], [None, None, "Tax?", 6]
    )
    book.active.merge_cells("B4:B5")
    book.create_sheet("Notes", 0).append(["Read me"])
    book.copy_worksheet(book["Sheet"]).title = "Last year"
    book.save(FILE)
    rewrite(b'<dimension ref="A1:D5"', b'<dimension ref="A1"')
    assert [(q.image, q.answers) for q in read_questions(FILE)] == [("a.jpg", ("Joe",)), ("a.jpg", ("6",))]
    assert "only the sheet Sheet is read, and not Last year" in capsys.readouterr().err


def test_what_cannot_be_read_is_refused_with_the_remedy(monkeypatch):
    with pytest.raises(UserError, match="no sheet has a header that names the columns image and question"):
        answers(make(["picture", "total"]))
    for content, message in [(FILE.read_bytes()[:-100], "not a whole Excel"), (b"\xd0\xcf\x11\xe0", "old .xls")]:
        Path("bad").write_bytes(content)
        with pytest.raises(UserError, match=message):
            read_questions(Path("bad"))
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    with pytest.raises(UserError, match="once it is unpacked"):
        read_questions(FILE)
