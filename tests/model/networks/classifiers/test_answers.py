from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.networks.classifiers.answers import answer_vocabulary, answer_worth
from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.metrics import accuracy
from m4c.model.scoring.normalise import normalise
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.question import Question


def vocabulary(answers, /, **changes):
    questions = [Question(id=0, image="a.jpg", text="what", answers=tuple(each)) for each in answers]
    return answer_vocabulary(questions, ModelSettings(**changes))


def test_spellings_that_score_alike_are_one_entry_in_the_commonest_spelling():
    answers = [["garbage_bin"], ["garbage_bin"], ["Garbage bin"], ["two"], ["2", "2", "3"], ["sofa"]]
    assert vocabulary(answers) == ["garbage_bin", "2"]
    assert vocabulary(answers, answers=1) == ["garbage_bin"]
    assert vocabulary(answers, answers_min_count=1) == ["garbage_bin", "2", "sofa"]
    with pytest.raises(UserError, match="answers_min_count"):
        vocabulary(answers, answers_min_count=9)


def test_a_vocabulary_file_keeps_its_order_without_special_entries():
    with pytest.raises(UserError, match="Cannot read the answers"):
        vocabulary([], answers_file="answers.txt")
    Path("answers.txt").write_text("<unk>\nyes\n\ncoca cola\nYes\n")
    assert vocabulary([], answers_file="answers.txt") == ["yes", "coca cola"]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.sampled_from(["Red", "red", "two", "2", "a cat", "dog"]), min_size=10, max_size=10), st.integers(1, 10)
)
def test_a_target_is_the_accuracy_that_the_answer_would_score(answers, count):
    answers = answers[:count]
    worth = answer_worth(answers)
    assert all(worth[normalise(answer)] == accuracy(answer, answers) for answer in answers)
    assert sum(answer_worth(answers, vote_shares=True).values()) == pytest.approx(1)
