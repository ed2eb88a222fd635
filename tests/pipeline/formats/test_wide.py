from pathlib import Path

import pytest

from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table_writer import SUFFIXES, write_table
from m4c.pipeline.formats.wide import field_question, wide_rows

CLEAN = [
    ("a.jpg", "Shop", "What is the shop?", ("Joe's",)),
    ("a.jpg", "Tax %", "What is the tax %?", ("6",)),
    ("b.jpg", "Shop", "What is the shop?", ("Ann",)),
    ("b.jpg", "Tax %", "What is the tax %?", ("unanswerable",)),
]


def read(text):
    Path("file").write_text(text)
    return read_questions(Path("file"))


@pytest.mark.parametrize(
    "text",
    [
        "image,Shop,Tax %\na.jpg,Joe's,6\nb.jpg,Ann,\n",
        "File;labels.csv\n\n#;Shop;File name;Tax %\n1;Joe's;a.jpg;6\n2;Ann;b.jpg\n;;Total:;6\n",
        '{"image": "a.jpg", "Shop": "Joe\'s", "Tax %": 6}\n{"image": "b.jpg", "Shop": "Ann"}',
        '[{"image": "a.jpg", "Shop": ["Joe\'s"], "Tax %": "6"}, {"image": "b.jpg", "Shop": "Ann", "Tax %": " "}]',
    ],
)
def test_each_cell_is_a_question_and_a_blank_one_is_unanswerable(text):
    questions = read(text)
    assert [(q.image, q.field_name, q.text, q.answers) for q in questions] == CLEAN
    assert [(q.id, q.kind) for q in questions] == list(enumerate(["Shop", "Tax %"] * 2))


def test_a_table_that_is_still_blank_has_no_answers():
    assert [question.answers for question in read("image,shop\na.jpg,\nb.jpg,")] == [(), ()]


def test_a_users_own_columns_are_all_fields():
    (*questions,) = read("image,id,payment,payment status,Tax,Tax %,काम,कम\na.jpg,X17,card,doubtful,1,2,3,4")
    assert [answer for q in questions for answer in q.answers] == ["X17", "card", "doubtful", "1", "2", "3", "4"]


def test_a_header_becomes_a_question():
    assert {field_question(name) for name in ("invoice_number", "invoiceNumber", "Invoice Number:")} == {
        "What is the invoice number?"
    }
    assert [field_question(text) for text in ("Is it signed?", "Who pays")] == ["Is it signed?", "Who pays"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_predict_s_wide_output_is_a_questions_file(suffix):
    found = [
        ("a.jpg", "shop", "=Joe", "ok"),
        ("a.jpg", "Who pays?", "unanswerable", "no answer"),
        ("b.jpg", "shop", "Ann", "doubtful"),
        ("b.jpg", "Who pays?", None, "unreadable image"),
    ]
    about = {"confidence": 0.5, "labelled_by": "model", "words": [{"text": "x", "box": [1, 2, 3, 4]}]}
    rows = wide_rows(dict(zip(("image", "field", "answer", "status"), row, strict=True)) | about for row in found)
    assert [list(row.values())[:3] for row in rows] == [["a.jpg", "=Joe", None], ["b.jpg", "Ann", None]]
    write_table(Path("file"), rows, suffix)
    assert [(q.field_name, q.answers, q.model_labelled, q.set_aside) for q in read_questions(Path("file"))] == [
        ("shop", ("=Joe",), True, None),
        ("Who pays?", ("unanswerable",), True, None),
        ("shop", (), False, "doubtful"),
        ("Who pays?", (), False, "unreadable image"),
    ]
