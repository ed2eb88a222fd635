"""What speaks for and against each candidate, as numbers. `choice.py` weighs them."""

import math
import re
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from m4c.model.networks.vlm.candidates import Candidate
from m4c.model.networks.vlm.passages import Passage, squeezed, subject_of, terms_of

Clues = dict[str, float]

FLOOR = 0.003  # smaller probabilities say nothing more
# Kinds of value that often stand beside the one asked for, and the words of a question that does want them.
KINDS = {
    re.compile(r"\d:\d\d"): re.compile(r"time|hour|when|clock|ratio|scale|score", re.IGNORECASE),
    re.compile(r"\d\s?%"): re.compile(r"%|per ?cent|rate|share", re.IGNORECASE),
}


def clues_for(candidate: Candidate, rivals: Sequence[Candidate], question: str, passage: Passage) -> Clues:
    text, terms = candidate.text, terms_of(candidate.text)
    own, wordy = squeezed(text), sum(map(str.isalpha, text)) > sum(map(str.isdigit, text))
    alike = [(Levenshtein.normalized_similarity(own, squeezed(rival.text)), rival.chance) for rival in rivals]
    held = sum(rival.chance for rival in rivals if _holds(candidate, rival))
    return {
        "chance": _log(candidate.chance),
        "chance of its parts": _log(held),
        "chance of its parts, for words": _log(held) * wordy - _log(candidate.chance) * wordy,
        "chance of its like": _log(sum(chance * likeness for likeness, chance in alike if likeness >= 0.5)),
        "length": math.log(len(text.split())),
        "length, for words": math.log(len(text.split())) * wordy,
        "printed": bool(passage.find_whole(text)),
        "repeats the question": bool(subject_of(question).intersection(terms[:1])),
        "is all in the question": set(terms) <= set(terms_of(question)),
        "unasked kind": any(kind.search(text) and not asks.search(question) for kind, asks in KINDS.items()),
        "holds a label": bool(re.search(r"[^\W\d]\W{0,2}:", text)),
    } | _place_clues(candidate, question, passage)


def _place_clues(candidate: Candidate, question: str, passage: Passage) -> Clues:
    start, end = candidate.span or (0, 0)
    text, placed = passage.text, candidate.span is not None
    before, after = text[passage.cell_at(start)[0] : start], text[end : passage.cell_at(max(0, end - 1))[1]]
    fit = passage.label_fit(start, question)
    clues = {
        "label fits": fit,
        "cuts words before": bool(re.search(r"[^\W\d][ .,&()'-]*$", before)) and not fit,
        "cuts words after": bool(re.match(r"[ .,&()'-]*[^\W\d]", after)) and ":" not in after,
        "cuts a list": text[:start].rstrip().endswith((",", "&")) + text[end - 1 : end + 1].count(","),
        "crosses a gap": any(start < gap < end for gap in passage.gaps),
        "line breaks": len(re.findall(r"[^,&]\n", text[start:end])),
    }
    return {name: value * placed for name, value in clues.items()}


def doubts(chosen: Clues, share: float, rivals: Sequence[Candidate], question: str, passage: Passage) -> Clues:
    """What tells whether the chosen answer is right. `share` is how much of the choice it won."""
    asked, best = subject_of(question), rivals[0].chance
    return {
        "constant": 1.0,
        "share": _log(share) - _log(1 - share),
        "best chance": _log(best) - _log(1 - best),
        "subject is printed": len(asked & passage.terms.keys()) / (len(asked) or 1),
        **{name: chosen[name] for name in ("chance of its parts", "printed", "label fits", "length")},
        "is all in the question": chosen["is all in the question"],
    }


def _holds(whole: Candidate, part: Candidate) -> bool:
    if whole.span and part.span and whole.span[0] <= part.span[0] and part.span[1] <= whole.span[1]:
        return True
    return part is whole or f" {part.text.lower()} " in f" {whole.text.lower()} "


def _log(chance: float) -> float:
    return math.log(max(0.0, chance) + FLOOR)
