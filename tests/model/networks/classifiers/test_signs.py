from dataclasses import replace

from m4c.model.networks.classifiers.answers import answer_vocabulary
from m4c.model.networks.classifiers.batcher import ClassifierBatcher
from m4c.model.networks.network import Assets, Example
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import word_tokenizer
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.records import Record


def test_signs_keep_a_user_s_answers_apart_and_not_those_of_ten_voters():
    answers, settings = ["5", "-5", "B+", "B-", "A", "A+", "12,50", "1250"], ModelSettings(answers_min_count=1)
    own = [Question(id=0, image="", text="?", answers=(answer,)) for answer in answers]
    vocabulary = answer_vocabulary(own, settings)
    batcher = ClassifierBatcher(settings, Assets(vocabulary=vocabulary, tokenizer=word_tokenizer([]), sizes={}))
    targets = batcher.targets([Example(question, Record()) for question in own])
    assert [vocabulary[column] for column in targets.argmax(1)] == answers and targets.sum() == len(answers)
    assert len(answer_vocabulary([replace(q, answers=q.answers * 10) for q in own], settings)) == 4
