import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.scoring.metrics import accuracy, anls, can_spell, score
from m4c.model.scoring.score_files import score_files
from m4c.model.scoring.strict import strict_form
from m4c.pipeline.formats.question import Question

SAME = [
    ("Joe\u2019s", "JOE'S"),
    ("Joe 's", "JOE'S"),
    ("9\u201317", "9-17"),
    ("\u221217.30", "- 17.30"),
    (unicodedata.normalize("NFD", "café"), "CAFÉ"),
    ("\uff11\uff12", "12"),
    ("Straße", "STRASSE"),
    ("The Peak Lookout.", "peak  lookout"),
    ("a cat", "cat"),
    ("17.30.", "17.30"),
    ("A.", "a"),
    ("Coca-Cola", "coca cola"),
    ("U.S.A.", "usa"),
    ("two", "2"),
    ("$ 6.69", "$6.69"),
    ("NO.53,JALAN SAGU (M) SDN. BHD.", "no. 53, jalan sagu m sdn bhd"),
    ("Unanswerable.", "unanswerable"),
]
DIFFERENT = [
    ("17.30", "-17.30"),
    ("17.30", "17.30-"),
    ("17.30", "(17.30)"),
    ("$17.30", "-$17.30"),
    ("RM 17.30", "RM-17.30"),
    ("1250", "12,50"),
    ("1250", "12.50"),
    ("12.50", "12,50"),
    ("5", ".5"),
    ("1 2", "1/2"),
    ("102", "10²"),
    ("5", "<5"),
    ("5'", '5"'),
    ("", "A"),
    ("", "-"),
    ("", "?"),
    ("the", "A"),
    ("A", "A+"),
    ("B+", "B-"),
    ("Block", "Block A"),
    ("12", "A 12"),
    ("cafe", "café"),
    ("", "unanswerable"),
]


@pytest.mark.parametrize("one, other", SAME)
def test_spelling_is_forgiven_in_ones_own_questions(one, other):
    assert accuracy(one, ["something else", other]) == accuracy(other, [one]) == 1


@pytest.mark.parametrize("one, other", DIFFERENT)
def test_another_value_is_wrong_in_ones_own_questions(one, other):
    assert accuracy(one, [other]) == accuracy(other, [one]) == 0


@settings(derandomize=True, max_examples=200)
@given(st.text("aA1 .,-'\"(the)?", max_size=8))
def test_only_a_blank_answer_has_an_empty_form(answer):
    assert bool(strict_form(answer)) == bool(answer.strip())


def test_public_data_sets_ten_answers_and_named_metrics_keep_the_official_form():
    own = Question(id=0, image="a.jpg", text="Balance?", answers=("-17.30",))
    public = Question(id=0, image="a.jpg", text="Balance?", answers=("-17.30",), public_dataset="stvqa")
    assert [score([question], ["17.30"])["accuracy"] for question in (own, public)] == [0, 1]
    assert score([own], ["17.30"], "exact")["accuracy"] == accuracy("17.30", ["-17.30"] * 10) == 1


def test_anls_does_not_count_spaces_or_typography():
    assert anls("Edda  Falk\u2019s", ["edda\tfalk's"]) == 1
    assert anls("Edda  Falk", ["edda falk"], "exact") == 0.9


def test_unanswerable_is_an_answer_that_needs_no_words():
    question = Question(id=0, image="a.jpg", text="Tip?", answers=("unanswerable",))
    assert [score([question], [answer])["accuracy"] for answer in ("unanswerable", "5", None)] == [1, 0, 0]
    assert can_spell(["Unanswerable"], []) and not can_spell(["unanswerable", "stop", "stop"], ["go"])
    assert can_spell(["A"], ["grade", "A"]) and can_spell(["Joe\u2019s"], ["JOE'S"]) and not can_spell(["A"], ["the"])


def test_a_prediction_is_never_scored_against_itself():
    rows = ["image,question,answer,prediction,labelled_by", "a.jpg,Who?,Joe,Ann,model", "b.jpg,Who?,,Ann,model"]
    Path("out.csv").write_text("\n".join(rows))
    scores = score_files(Path("out.csv"), Path("out.csv"))
    assert (scores["questions"], scores["scored"], scores["accuracy"]) == (2, 1, 0)
