"""What speaks for and against each candidate, as numbers. `choice.py` weighs them."""

import math
import re
from collections.abc import Sequence

from m4c.model.networks.vlm.candidates import FAINT, Candidate
from m4c.model.networks.vlm.passages import Passage, subject_of, terms_of
from m4c.pipeline.stages.tiles.layout import FEW_WORDS

Clues = dict[str, float]

FLOOR = 0.003  # smaller probabilities say nothing more
TELLING = ("chance of its parts", "printed", "label fits", "has another label", "length", "is all in the question")
# Kinds of value that often stand beside the one asked for, and the words of a question that does want them.
KINDS = {
    re.compile(r"\d:\d\d"): re.compile(r"time|hour|when|clock|ratio|scale|score", re.IGNORECASE),
    re.compile(r"\d\s?%"): re.compile(r"%|per ?cent|rate|share", re.IGNORECASE),
}


def clues_for(candidate: Candidate, rivals: Sequence[Candidate], question: str, passage: Passage) -> Clues:
    text, terms = candidate.text, terms_of(candidate.text)
    wordy = _is_wordy(text)
    parts = [rival for rival in rivals if _holds(candidate, rival)]
    held = sum(part.chance for part in parts)
    unwritten = -math.log(0.1 + 0.9 * candidate.chance / (held or 1))
    guessed = {term for part in parts if part.chance > FAINT for term in terms_of(part.text)}
    return {
        "chance of its parts": _log(held),
        "length, for words": math.log(len(text.split())) * wordy,
        "own chance, among few words": _log(candidate.chance) * (len(passage.words) <= FEW_WORDS),
        "joins guesses": math.log(max(1, sum(part.chance > FAINT and _is_outermost(part, parts) for part in parts))),
        "unwritten words": unwritten * wordy,
        "unwritten number": unwritten * (not wordy),
        "adds numbers": any(term.isdigit() for term in terms if term not in guessed) * bool(guessed),
        "adds words": math.log1p(sum(term not in guessed for term in terms)) * bool(guessed),
        "length": math.log(len(text.split())),
        "printed": bool(candidate.span and passage.find_whole(text)),
        "repeats the question": bool(subject_of(question).intersection(terms[:1])),
        "is all in the question": set(terms) <= set(terms_of(question)),
        "unasked kind": any(kind.search(text) and not asks.search(question) for kind, asks in KINDS.items()),
        "holds a label": bool(re.search(r"[^\W\d]\W{0,2}:", text)),
    } | _place_clues(candidate, parts, question, passage)


def _place_clues(candidate: Candidate, parts: Sequence[Candidate], question: str, passage: Passage) -> Clues:
    start, end = candidate.span or (0, 0)
    text, placed = passage.text, candidate.span is not None
    before, after = text[passage.cell_at(start)[0] : start], text[end : passage.cell_at(max(0, end - 1))[1]]
    fit = passage.label_fit(start, question)
    guessed = [part.span for part in parts if part.span and part.chance > FAINT] or [(start, end)]
    added = text[start : min(guessed)[0]] + "|" + text[max(last for _, last in guessed) : end]
    clues = {
        "label fits": fit,
        "cuts words before": bool(re.search(r"[^\W\d][ .,&()'-]*$", before)) and not fit,
        "cuts words after": bool(re.match(r"[ .,&()'-]*[^\W\d]", after)) and ":" not in after,
        "cuts a list": text[:start].rstrip().endswith((",", "&")) + text[end - 1 : end + 1].count(","),
        "crosses a gap": any(start < gap < end for gap in passage.gaps),
        "line breaks": len(re.findall(r"[^,&]\n", text[start:end])),
        "completes a list": bool(re.search(r"[,&]\s", added)),
        "adds lines": len(re.findall(r"[^,&]\n", added)),
        "has another label": bool(re.search(r"[^\W\d]{3}", text[text.rfind("\n", 0, start) + 1 : start])) and not fit,
    }
    return {name: value * placed for name, value in clues.items()}


def doubts(
    answer: str, chosen: Clues, share: float, rivals: Sequence[Candidate], question: str, passage: Passage
) -> Clues:
    """What tells whether the chosen answer is right. `share` is how much of the choice it won."""
    asked, best = subject_of(question), rivals[0].chance
    printed = sum(any(passage.find(term)) for term in asked) / (len(asked) or 1)
    return {
        "constant": 1.0,
        "share": _log(share) - _log(1 - share),
        "best chance": _log(best) - _log(1 - best),
        "subject is printed": printed,
        "a number": not _is_wordy(answer),
        "a short number without its subject": (1 - printed)
        * (not _is_wordy(answer) and sum(map(str.isdigit, answer)) < 6),
        **{name: chosen[name] for name in TELLING},
    }


def _is_outermost(part: Candidate, parts: Sequence[Candidate]) -> bool:
    return not any(other.chance > FAINT and _holds(other, part) and not _holds(part, other) for other in parts)


def _is_wordy(text: str) -> bool:
    return sum(map(str.isalpha, text)) > sum(map(str.isdigit, text))


def _holds(whole: Candidate, part: Candidate) -> bool:
    if whole.span and part.span and whole.span[0] <= part.span[0] and part.span[1] <= whole.span[1]:
        return True
    return part is whole or f" {part.text.lower()} " in f" {whole.text.lower()} "


def _log(chance: float) -> float:
    return math.log(max(0.0, chance) + FLOOR)
