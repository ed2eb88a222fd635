from pathlib import Path

import pytest

from m4c.pipeline.formats.labels import describe_labels, label_counts
from m4c.pipeline.formats.questions import read_questions

PREDICTED = "answer,confidence,status,labelled_by,checked"
BESIDE = "answer,prediction,confidence,status,labelled_by"
AGAIN = "answer,status,labelled_by,prediction,predicted_status,predicted_labelled_by"


def read(columns, *rows):
    Path("q.csv").write_text(f"image,question,{columns}\n" + "".join(f"a.jpg,What?,{row}\n" for row in rows))
    return read_questions(Path("q.csv"))


@pytest.mark.parametrize(
    "columns, cells, answers, model_labelled, set_aside",
    [
        (PREDICTED, "x,0.9,ok,model,", ("x",), True, None),
        (PREDICTED, "x,0.9,ok,Model.,no", ("x",), True, None),
        (PREDICTED, "x,0.9,ok,model,Yes", ("x",), False, None),
        (PREDICTED, "unanswerable,0.9,no answer,model,", ("unanswerable",), True, None),
        (PREDICTED, "x,0.2,doubtful,model,", (), False, "doubtful"),
        (PREDICTED, "x,0.2,doubtful,model,yes", ("x",), False, None),
        (PREDICTED, ",,missing image,model,", (), False, "missing image"),
        (PREDICTED, ",,unreadable image,model,", (), False, "unreadable image"),
        (BESIDE, "true,x,0.2,doubtful,model", ("true",), False, None),
        (BESIDE, ",x,0.9,ok,model", ("x",), True, None),
        (BESIDE, ",x,0.2,doubtful,model", (), False, "doubtful"),
        ("answer,prediction", ",x", (), False, None),
        (f"answers,{PREDICTED}", "true,x,0.2,doubtful,model,", ("true",), False, None),
        (f"answer1,answer2,{PREDICTED}", "one,two,x,0.9,ok,model,", ("one", "two"), False, None),
        ("status,answer,confidence,predicted_status,labelled_by", "paid,x,0.2,doubtful,model", (), False, "doubtful"),
        (AGAIN, "first,ok,model,second,doubtful,model", ("first",), True, None),
        (AGAIN, "first,doubtful,model,second,ok,model", ("second",), True, None),
    ],
)
def test_which_answers_count_and_who_gave_them(columns, cells, answers, model_labelled, set_aside):
    (question,) = read(columns, cells)
    assert (question.answers, question.model_labelled, question.set_aside) == (answers, model_labelled, set_aside)


def test_the_counts_that_users_are_told():
    questions = read(PREDICTED, "x,1,ok,model,", "x,1,ok,person,yes", "x,0,doubtful,model,", ",,missing image,model,")
    assert label_counts(questions) == {"model_labelled": 1, "set_aside": 2}
    assert describe_labels(questions) == (
        "1 of the 2 answers are model-labelled and unchecked. "
        "2 rows are left out for their status: 1 doubtful, 1 missing image."
    )
    assert describe_labels(questions[1:2]) == ""
