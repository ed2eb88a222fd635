"""Why an answer was wrong: the words were not read, not given to the model, or not chosen by it."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from m4c.model.scoring.metrics import can_spell
from m4c.pipeline.formats.question import UNANSWERABLE

JUDGEMENTS = ("yes", "no", UNANSWERABLE)  # answers that are printed nowhere, so that no OCR could read them


def cause(truths: Sequence[str], tokens: Sequence[str], given: Sequence[int]) -> str:
    """`given` are the tokens that the network saw. That it could have guessed a word does not excuse the OCR."""
    printed = [truth for truth in truths if truth.lower().strip(" .") not in JUDGEMENTS]
    if 2 * len(printed) < len(truths):
        return "judged"
    if _holds([tokens[row] for row in given], printed):
        return "chose"
    return "ungiven" if _holds(tokens, printed) else "unread"


def places(answer: str, tokens: Sequence[str]) -> Iterator[range]:
    """Each run of tokens that spells the answer, whatever the case and the spaces. `Tel:555-0139` holds `555-0139`."""
    wanted, folded = "".join(answer.casefold().split()), ["".join(token.casefold().split()) for token in tokens]
    text, starts = "".join(folded), [0, *accumulate(map(len, folded))]
    start = text.find(wanted) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        if _parts(text[starts[first] : start], wanted) and _parts(wanted, text[end : starts[last + 1]]):
            yield range(first, last + 1)
        start = text.find(wanted, start + 1)


def _parts(left: str, right: str) -> bool:
    """Whether a word may be cut between these halves. A run of letters may not, nor a number such as 12.50 or -4."""
    seam = f"{left[-2:]}\n{right[:2]}"
    return not re.search(r"[^\W\d]\n[^\W\d]|\d[.,:/-]?\n\d|\d\n[.,:/-]\d|^-\n\d", seam)


def _holds(tokens: Sequence[str], truths: Sequence[str]) -> bool:
    return can_spell(truths, tokens) or any(next(places(truth, tokens), None) for truth in set(truths))
