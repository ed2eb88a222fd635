import json
from pathlib import Path

import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.predictions import read_predictions, write_predictions
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions

CLEAN = [
    Question(id=0, image="a.jpg", text="What is the number?"),
    Question(id=1, image="a.jpg", text="What is the price?"),
]


def save(text, name="file"):
    Path(name).write_bytes(text.encode())
    return Path(name)


def test_predictions_keep_their_ids_as_they_came():
    questions = [Question(id=id, image="a.jpg", text="What?") for id in (7, "007")]
    write_predictions(Path("file"), questions, ["café", ""])
    assert json.loads(Path("file").read_bytes()) == [
        {"question_id": 7, "answer": "café"},
        {"question_id": "007", "answer": ""},
    ]
    assert read_predictions(Path("file"), questions) == ["café", ""]


@pytest.mark.parametrize(
    "text",
    [
        '[{"question_id": "1", "answer": 4.50}, {"question_id": 0.0, "answer": "007"}]',
        '\ufeff{"question_id": 0, "answer": "007"}\r\n{"question_id": 1, "answer": "4.50"}',
        "Run 3\nQuestion ID;Answer\n1;4.50\n\n0;007\n",
        "image,question,answer\na.jpg,What is the price?,4.50\nb.jpg,Who?,x\na.jpg,What is the number?,007\n",
        "image,Price,number\na.jpg,4.50,007\n",
        "question_id,answer,prediction\n0,truth,007\n1,truth,4.50\n",
    ],
)
def test_predictions_variants(text):
    assert read_predictions(save(text), CLEAN) == ["007", "4.50"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("question_id,answer\n0,a", "no answer to 1 of the 2 questions, such as 1"),
        ("question_id,answer\n0,a\n1,b\n0,a", "line 4: question 0 is also answered on line 2"),
        ("question_id,answer\n0,a\n1,b\n2,c", "line 4: no question has the id 2"),
        ("image,question,answer\na.jpg,What is the price?,1", "no answer to 1 .* 'What is the number.' about a.jpg"),
        ("image,price,number\na.jpg,1,2\na.jpg,1,3", "line 3, column number: .* another answer on line 2"),
        ('{"question_id": 0, "text": "a"}', "line 1: a prediction needs a question_id and an answer"),
    ],
)
def test_each_question_is_predicted_exactly_once(text, message):
    with pytest.raises(UserError, match=message):
        read_predictions(save(text), CLEAN)


@pytest.mark.parametrize("name, start", [("p.csv", b"\xef\xbb\xbfquestion_id,"), ("p.jsonl", b"{"), ("p.xlsx", b"PK")])
def test_the_name_chooses_the_format_and_a_guarded_answer_is_scored_as_it_was_given(name, start):
    write_predictions(Path(name), CLEAN, ["@nasa", "-50%"])
    assert Path(name).read_bytes().startswith(start)
    assert read_predictions(Path(name), CLEAN) == ["@nasa", "-50%"]


def test_a_question_without_an_id_may_be_asked_twice():
    questions = read_questions(save("image,question\nphotos/a.jpg,Who?\nphotos/a.jpg,Who?"))
    assert read_predictions(save("image,question,answer\na.jpg,Who?,x\na.jpg,Who?,y"), questions) == ["x", "y"]
    assert read_predictions(save("image,question,answer\na.jpg,Who?,x"), questions) == ["x", "x"]


def test_the_blank_cells_of_an_unreadable_image_are_no_answers():
    text = "image,number,price,number status,price status,labelled_by\na.jpg,,,no answer,unreadable image,model"
    assert read_predictions(save(text), CLEAN) == ["unanswerable", ""]
