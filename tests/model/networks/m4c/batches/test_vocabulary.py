"""The fixed answer words."""

from m4c.model.networks.answers_file import SPECIALS, read_answers
from m4c.model.networks.m4c.batches.vocabulary import build_vocabulary, unpunctuated
from m4c.model.networks.settings import ModelSettings
from tests.model.seeded_m4c import asked


def test_the_vocabulary_ignores_the_questions_order(tmp_path):
    questions = [asked(answer) for answer in ["smucker's", "oxygen?", "it.", "<pad>", "oxygen"]]
    every = ModelSettings(answers_min_count=1)
    assert build_vocabulary(questions, every, unpunctuated) == build_vocabulary(questions[::-1], every, unpunctuated)
    assert build_vocabulary(questions, every, unpunctuated) == [*SPECIALS, "oxygen", "'s", "it", "pad", "smucker"]
    for text in ("yes\nno\n", "\ufeff<pad>\r\n<s>\r\n</s>\r\n<unk>\r\nyes\r\nno"):
        (tmp_path / "list.txt").write_bytes(text.encode())
        assert read_answers(tmp_path / "list.txt") == ["yes", "no"]
