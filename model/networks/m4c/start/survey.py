"""Reads off the training data how a new M4C should write its answers, and how long they can be."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from m4c.model.networks.m4c.batches.lessons import topic
from m4c.model.networks.m4c.batches.printed import cut, locate, parts_of
from m4c.model.networks.m4c.recipes import choose_recipe
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.network import Corpus, sampled
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.windows import windows_of
from m4c.model.scoring.metrics import VOTERS, is_unanswerable
from m4c.pipeline.formats.question import Question

SAMPLE = 300  # questions that decide
PRINTED_SHARE = 0.7  # of the answers that must be found on their pages: for the data as a whole, and for one question
MOST_FIELDS, LEAST_REPEATS = 50, 5  # up to so many questions, each asked so often on average, are fixed fields
MOST_CHOICES = 10  # a field with no more different answers than this is a choice among them
HEADROOM = 1.25  # an answer may be this much longer than the longest in training
MOST_STEPS = 256


@dataclass(frozen=True, kw_only=True)
class Survey:
    printed: bool
    abstains: bool  # whether training will make cases without an answer
    steps: int
    topics: list[str]
    read_once: bool
    vocabulary_questions: Sequence[Question]


def survey(settings: ModelSettings, corpus: Corpus, before: Sizes | None = None) -> Survey:
    """`before` is of the model that is being fine-tuned."""
    own, questions = settings.m4c, corpus.questions
    sample, texts = sampled(len(questions), SAMPLE), {question.text for question in questions}
    topics = {word for text in texts for word in topic(text)}
    repeated = len(texts) <= min(MOST_FIELDS, len(questions) / LEAST_REPEATS)
    familiar = before is not None and topics.issubset(before.topics)
    printed = own.as_printed is True or (
        own.as_printed == "auto" and (bool(before and before.printed) or _suits(settings, corpus, sample, repeated))
    )
    long = own.uncut and any(len(windows_of(corpus.ocr(index), settings.max_ocr)) > 1 for index in sample)
    split = _parts if printed else choose_recipe(own).split
    longest = max((len(split(answer)) for question in questions for answer in question.answers), default=0)
    fields = printed and (repeated or familiar) and _told_apart(texts)
    return Survey(
        printed=printed,
        abstains=printed or long,
        steps=min(MOST_STEPS, math.ceil(HEADROOM * longest) + 1) if own.uncut else 0,
        topics=sorted(topics) if fields else [],
        read_once=fields and own.read_once and bool(own.word_pieces),
        vocabulary_questions=_not_printed(corpus) if printed else corpus.vocabulary_questions,
    )


def _suits(settings: ModelSettings, corpus: Corpus, sample: Sequence[int], fields: bool) -> bool:
    """Among fixed fields, one that is printed is enough.

    The public data sets' scorers ignore how an answer is printed, and reward a corrected spelling.
    """
    own, questions = settings.m4c, corpus.questions
    if not own.can_copy_as_printed or any(q.public_dataset or len(q.answers) == VOTERS for q in questions):
        return False
    found = defaultdict(list)
    for index in sample:
        if not is_unanswerable(questions[index].answers):
            found[questions[index].text if fields else ""].append(_is_printed(corpus, index))
    return any(fmean(marks) >= PRINTED_SHARE for marks in found.values())


def _told_apart(texts: set[str]) -> bool:
    """Not so for `Who signed?` and `When was it signed?`"""
    return all(map(topic, texts)) and len({frozenset(topic(text)) for text in texts}) == len(texts)


def _not_printed(corpus: Corpus) -> list[Question]:
    """The questions whose answers need the vocabulary.

    Where a question's answers are mostly printed, the rest were only misread. Those must not be learned by heart, or
    one receipt would be given another's shop. But a choice among a few values, such as `unpaid`, may never be printed.
    """
    first_file, asked = set(corpus.vocabulary_questions), defaultdict[str, dict[int, Question]](dict)
    for index, question in enumerate(corpus.questions):
        if question in first_file and not is_unanswerable(question.answers):
            asked[question.text][index] = question
    needed = []
    for own in asked.values():
        missing = [question for index, question in own.items() if not _is_printed(corpus, index)]
        if len({question.answers for question in own.values()}) <= min(MOST_CHOICES, len(own) / LEAST_REPEATS):
            seen = {q.answers for index, q in own.items() if _is_printed(corpus, index, forgiving=False)}
            needed += [question for question in own.values() if question.answers not in seen]
            missing = [question for question in missing if question.answers in seen]
        needed += missing if len(missing) > (1 - PRINTED_SHARE) * len(own) else []
    return needed


def _is_printed(corpus: Corpus, index: int, forgiving: bool = True) -> bool:
    parts = parts_of(ocr) if (ocr := corpus.ocr(index)) else []
    return any(locate(answer, parts, forgiving) for answer in corpus.questions[index].answers)


def _parts(answer: str) -> tuple[str, ...]:
    return tuple(part for word in answer.split() for part in cut(word))
