"""Accuracy, ANLS and answer coverage. An answer of None, for an unreadable image, is always wrong."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from rapidfuzz.distance import Levenshtein

from m4c.model.scoring.normalise import normalise, normalise_vqa, on_one_line
from m4c.model.scoring.settings import Metric
from m4c.model.scoring.strict import plain_text, strict_form
from m4c.pipeline.formats.question import UNANSWERABLE, Question

VOTERS = 10


def soft_vote(matches: int, voters: int = VOTERS) -> float:
    """The mean of min(1, matches / 3) with each voter left out in turn: 0, 0.3, 0.6, 0.9, 1 for ten."""
    return (matches * min(3, matches - 1) + (voters - matches) * min(3, matches)) / (3 * voters)


def metric_for(question: Question, metric: Metric = "auto") -> Metric:
    """What to give `accuracy` and `anls`. A public data set's questions are scored in the leaderboards' form."""
    if metric == "auto" and question.public_dataset:
        return "soft" if len(question.answers) == VOTERS else "exact"
    return metric


def accuracy(answer: str | None, truths: Sequence[str], metric: Metric = "auto") -> float:
    if answer is None:
        return 0.0
    if _is_strict(truths, metric):
        return float(strict_form(answer) in map(strict_form, truths))
    form = normalise if metric != "vqa" else normalise_vqa if len(set(map(on_one_line, truths))) > 1 else on_one_line
    matches = [form(truth) for truth in truths].count(form(answer))
    voted = metric in ("auto", "soft", "vqa") and len(truths) > 3  # fewer voters could never give full marks
    return soft_vote(matches, len(truths)) if voted else float(matches > 0)


def anls(answer: str | None, truths: Sequence[str], metric: Metric = "auto") -> float:
    """ST-VQA's score: the edit similarity to the nearest truth, or 0 if that is under a half."""
    if answer is None:
        return 0.0
    form = plain_text if _is_strict(truths, metric) else _lower_case
    best = max(Levenshtein.normalized_similarity(form(answer), form(truth)) for truth in truths)
    return best if best >= 0.5 else 0.0


def _is_strict(truths: Sequence[str], metric: Metric) -> bool:
    """Ten answers are a vote, in which people's spellings are counted as on TextVQA."""
    return metric == "auto" and len(truths) != VOTERS


def _lower_case(text: str) -> str:
    """MMF's form for ANLS, which counts every inner space."""
    return text.lower().strip()


def is_unanswerable(answers: Sequence[str]) -> bool:
    """Whether at least half of the answers say that the image does not say."""
    return 0 < len(answers) <= 2 * [strict_form(answer) for answer in answers].count(UNANSWERABLE)


def can_spell(answers: Sequence[str], tokens: Iterable[str]) -> bool:
    """Whether the tokens hold every word of any of the answers. `unanswerable` needs no words."""
    read = {word for token in tokens for word in _words(token)}
    return is_unanswerable(answers) or any(words and read.issuperset(words) for words in map(_words, answers))


def _words(text: str) -> list[str]:
    """The leaderboards' form leaves nothing of the answer `A`."""
    return (normalise(plain_text(text)) or plain_text(text)).split()


def score(questions: Sequence[Question], answers: Sequence[str | None], metric: Metric = "auto") -> dict[str, Any]:
    """Means over the questions that have answers; None if there are none."""
    pairs = [(question, answer) for question, answer in zip(questions, answers, strict=True) if question.answers]
    result: dict[str, Any] = {"questions": len(questions), "scored": len(pairs), "accuracy": None, "anls": None}
    if not pairs:
        return result
    marks = [(question, accuracy(answer, question.answers, metric_for(question, metric))) for question, answer in pairs]
    result["accuracy"] = fmean(mark for _, mark in marks)
    result["anls"] = fmean(anls(answer, question.answers, metric_for(question, metric)) for question, answer in pairs)
    if model_labelled := sum(question.model_labelled for question, _ in pairs):
        result["model_labelled"] = model_labelled
    by_type = _means((question.kind, mark) for question, mark in marks if question.kind)
    if by_type:
        result["by_type"] = dict(sorted(by_type.items()))
    if metric == "tdiuc" and by_type:
        by_truth = _means(((question.kind, question.answers[0]), mark) for question, mark in marks if question.kind)
        normalised = _means((kind, mark) for (kind, _), mark in by_truth.items())
        for name, means in (("mpt", by_type), ("n_mpt", normalised)):
            result[f"arithmetic_{name}"] = fmean(means.values())
            result[f"harmonic_{name}"] = harmonic_mean([mean + 1e-10 for mean in means.values()])
    return result


def _means(marks: Iterable[tuple[Hashable, float]]) -> dict[Any, float]:
    groups = defaultdict(list)
    for group, mark in marks:
        groups[group].append(mark)
    return {group: fmean(values) for group, values in groups.items()}
