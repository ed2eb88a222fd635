"""The vocabulary of whole answers, and what each answer is worth as a target."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from m4c.model.networks.answers_file import read_answers
from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.metrics import VOTERS, soft_vote
from m4c.model.scoring.normalise import normalise
from m4c.model.scoring.strict import strict_form
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.question import Question

MARKED = re.compile(r"(?<!\w)[-+]\d|\d,\d|\w[-+]$")  # -5, 12,50 and B+, whose marks the leaderboards' form drops

Form = Callable[[str], str]


def own_form(answer: str) -> str:
    return strict_form(answer) if MARKED.search(answer.strip()) else normalise(answer)


def form_for(questions: Sequence[Question]) -> Form:
    """The form in which two spellings are one answer: the leaderboards' for their questions, else one with signs."""
    public = all(question.public_dataset or len(question.answers) == VOTERS for question in questions)
    return normalise if public else own_form


def answer_vocabulary(questions: Sequence[Question], settings: ModelSettings) -> list[str]:
    """The commonest answers. Spellings that score alike are one entry, written the way that most people wrote it."""
    form_of = form_for(questions)
    if settings.answers_file:
        entries: dict[str, str] = {}
        for answer in filter(None, read_answers(Path(settings.answers_file))):
            entries.setdefault(form_of(answer), answer)
        return list(entries.values())
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for question in questions:
        for answer in question.answers:
            spellings[form_of(answer)][answer.strip()] += 1
    counts = count_answers(questions)
    kept = sorted(
        (form for form in counts if counts[form] >= settings.answers_min_count), key=lambda f: (-counts[f], f)
    )
    if not kept:
        raise UserError(
            f"No answer is given to {settings.answers_min_count} or more training questions, so {settings.network} has "
            "none to choose from. Lower model.answers_min_count, or add questions."
        )
    return [spellings[form].most_common(1)[0][0] for form in kept[: settings.answers]]


def count_answers(questions: Sequence[Question]) -> Counter[str]:
    """For each normalised answer, how many questions have it as their most voted one."""
    form_of = form_for(questions)
    votes = (Counter(map(form_of, question.answers)) for question in questions if question.answers)
    return Counter(vote.most_common(1)[0][0] for vote in votes)


def answer_worth(answers: Sequence[str], vote_shares: bool = False, form_of: Form = normalise) -> dict[str, float]:
    """By normalised answer: the soft vote for ten answers and 1 otherwise, as in accuracy; or its share of votes."""
    votes = Counter(map(form_of, answers))
    if vote_shares:
        return {form: count / len(answers) for form, count in votes.items()}
    return {form: soft_vote(count) if len(answers) == VOTERS else 1.0 for form, count in votes.items()}
