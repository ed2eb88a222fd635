"""What a new M4C reads off tables of fields."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from m4c.model.networks.m4c.batches.printed import parts_of
from m4c.model.networks.m4c.batches.targets import Choices
from m4c.model.networks.m4c.recipes import choose_recipe
from m4c.model.networks.m4c.start.survey import survey
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.formats.question import Question
from tests.model.tiny import tiny_record

SETTINGS = ModelSettings()


def page(*words):
    return tiny_record(list(words), np.random.default_rng(0)).ocr


def table(rows):
    """Only the total is printed, and the word `paid`."""
    questions, pages = [], []
    for row in range(rows):
        fields = {"kind": "travel", "signed": "yes", "state": "paid" if row % 5 else "unpaid", "total": f"{row}.50"}
        for name, answer in fields.items():
            questions.append(Question(id=str(len(questions)), image=f"{row}.jpg", text=name, answers=(answer,)))
        pages.append(page("Total", fields["total"], "paid"))
    return SimpleNamespace(questions=questions, vocabulary_questions=questions, ocr=lambda index: pages[index // 4])


@pytest.mark.parametrize("rows", [50, 250])
def test_printed_fields_are_copied_and_choices_are_written(rows):
    found = survey(SETTINGS, table(rows))
    assert found.printed and found.read_once
    assert {question.answers[0] for question in found.vocabulary_questions} == {"travel", "yes", "unpaid"}


def test_a_choice_is_not_taught_as_a_misreading_of_its_opposite():
    choices = Choices(vocabulary={"unpaid": 4}, first_copy=5, words=[("paid",)], candidates=parts_of(page("paid")))
    target = choose_recipe(SETTINGS.m4c, printed=True).target(["unpaid"], choices, random.Random(0))
    assert list(target.right[0]) == [4]


def test_fine_tuning_on_a_few_documents_keeps_the_fields():
    before = survey(SETTINGS, table(50))
    assert not survey(SETTINGS, table(3)).read_once and survey(SETTINGS, table(3), before).read_once
