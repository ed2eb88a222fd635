import csv
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.guard import unguarded
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions

CSV = 'image,question,answer\nshop/a.jpg,Which number?,007\nb.jpg,"Price, in €?",4.50\n'
ROWS = [
    {"image": "shop/a.jpg", "question": "Which number?", "answers": ["007"]},
    {"image": "b.jpg", "question": "Price, in €?", "answers": ["4.50"]},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
CLEAN = [
    Question(id=0, image="shop/a.jpg", text="Which number?", answers=("007",)),
    Question(id=1, image="b.jpg", text="Price, in €?", answers=("4.50",)),
]
VARIANTS = {
    "csv": CSV,
    "byte-order mark": "\ufeff" + CSV,
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "semicolons": "sep=;\nimage;question;answer\nshop/a.jpg;Which number?;007\nb.jpg;Price, in €?;4.50",
    "tabs": "image\tquestion\tanswer\nshop/a.jpg\tWhich number?\t007\nb.jpg\tPrice, in €?\t4.50",
    "header case": CSV.replace("image,question,answer", "File Name, QUESTION ,Answer(s)"),
    "title": "Shop photos, 2024\n\n" + CSV,
    "title in brackets": "[draft] Shop photos\n" + CSV,
    "empty rows": CSV.replace("\n", "\n,,\n\n"),
    "empty columns": CSV.replace("\n", ",,\n"),
    "signs as columns": "#,image,Question #,question,Answer #1,%,*\n"
    '1,shop/a.jpg,1,Which number?,007,5,a\n2,b.jpg,2,"Price, in €?",4.50,6,b',
    "header as a comment": "# " + CSV,
    "title that names one column": "Photo,2024\n" + CSV,
    "index column": ',image,question,answer\n5,shop/a.jpg,Which number?,007\n6,b.jpg,"Price, in €?",4.50\n',
    "header again": CSV.replace("b.jpg", "image,question,answer\nb.jpg"),
    "backslashes": CSV.replace("shop/", ".\\shop\\"),
    "no-break space": CSV.replace("Which number", "Which\xa0number"),
    "lines": LINES,
    "lines with marks": "\ufeff" + LINES.replace("\n", "\r\n\r\n\ufeff"),
    "bare number": LINES.replace('["4.50"]', "4.50"),
    "list": json.dumps(ROWS, indent=2),
    "fenced list": f"```json\n{json.dumps(ROWS)}\n```\n",
    "wrapped list": json.dumps({"questions": ROWS}),
}
HEADER = "image,question,answers\n"
FAULTS = [
    ("", "is empty"),
    (HEADER, "holds no questions"),
    ("picture,text\na.jpg,What?", "line 1: .* image and question"),
    (HEADER + "a.jpg,What?,x\nb.jpg,Price, in full?,x", "line 3: there are 4 cells under 3 columns"),
    (HEADER + 'a.jpg,"What?,x\nb.jpg,Who?,y', "line 2: .*double quote"),
    (HEADER + 'a.jpg,"Two\nlines",x\nb.jpg,,y', "line 4: there is no question"),
    (HEADER + "a.jpg,What?,x|y", "line 2: is 'x|y' one answer or several"),
    (HEADER + "a.jpg,What?,[x y]", "line 2: .* not a list of quoted texts"),
    ("image,question,Question\na.jpg,What?,Who?", "line 1: two columns are called question"),
    ("id,image,question\n1,a.jpg,What?\n1,b.jpg,Who?", "line 3: the question_id 1 is also on line 2"),
    (HEADER + f"a.jpg,{'x' * 10_001},y", "line 2: .* limit is 10,000"),
    (
        HEADER + f"a.jpg,{'x' * 200_000},y",
        "line 2: a cell is over the limit of 131,072 characters. Shorten it, or remove its column.$",
    ),
    (HEADER + 'a.jpg,"What?,x\n' + "b.jpg,Who?,y\n" * 20_000, "line 2: .* a double quote is not closed"),
    ("image,query,answer\na.jpg,What?,x", "line 2: there is no question, only image, query, answer"),
    ("image,query\na.jpg,What?", "query holds questions"),
    (LINES + '{"image": "c.jpg", "quest', "line 3, column 20: not valid JSON"),
    (json.dumps(ROWS, indent=1)[:-2], "cut short"),
    ('{"image": "c.jpg"}\n' + LINES, "line 1: there is no question"),
    (LINES + '["c.jpg", "What?"]', "line 3: expected an object"),
    (LINES + '{"image": "c.jpg", "question": ["a", "b"]}', "line 3: the question must be text"),
    (LINES + '{"image": "c.jpg", "question": "\\ud83d"}', "line 3: .* half of a Unicode character"),
    (LINES + "[" * 100_000, "line 3: .* nested too deeply"),
    ('{"annotations": [{"question_id": 1, "question_type": "what"}]}', "Give the questions file"),
]


def save(text, name="file"):
    Path(name).write_bytes(text.encode())
    return Path(name)


@pytest.mark.parametrize("variant", VARIANTS)
def test_everyday_variants_give_the_clean_result(variant):
    assert read_questions(save(VARIANTS[variant])) == CLEAN


@pytest.mark.parametrize("text, message", FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_with_its_file_and_line(text, message):
    with pytest.raises(UserError, match=f"^file.*({message})"):
        read_questions(save(text))


def test_another_encoding_is_refused_with_the_remedy():
    Path("file").write_bytes(CSV.encode("cp1252"))
    with pytest.raises(UserError, match=r"line 3: .* Save it as UTF-8"):
        read_questions(Path("file"))


@pytest.mark.parametrize(
    "columns, cells",
    [
        ("answers", '"[""joe\'s"", ""2""]"'),
        ("answers", '"[""joe\'s"", \'2\']"'),  # pandas
        ("answers", '"[""joe\'s"" \'2\']"'),  # NumPy
        ("answer1,answer 2,answer_3", "joe's,2,"),
        ("answer,answers", '2,"[""joe\'s"", 2]"'),
    ],
)
def test_several_answers_in_csv(columns, cells):
    (question,) = read_questions(save(f"image,question,{columns}\na.jpg,Whose?,{cells}"))
    assert question.answers == ("joe's", "2")


def test_ids_types_and_other_columns_are_kept():
    rows = [ROWS[0] | {"question_id": "007", "type": "copy", "Note": "x"}, ROWS[1] | {"questionId": 7}]
    first, second = read_questions(save(json.dumps(rows)))
    assert (first.id, first.kind, first.row, second.id, second.kind) == ("007", "copy", rows[0], 7, None)


text = st.text(st.sampled_from("ab7 ,;|\"'\n\té{["), min_size=1).map(str.strip)
text = text.filter(lambda cell: cell and unguarded(cell) == cell)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(text, text), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_wrote_comes_back(pairs, delimiter):
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "file")).open("w", newline="", encoding="utf-8") as file:
            rows = [("question", "answer", "image"), *((*pair, "a.jpg") for pair in pairs)]
            csv.writer(file, delimiter=delimiter).writerows(rows)
        assert [(question.text, *question.answers) for question in read_questions(path)] == pairs
