"""Gathers the possible answers: those that the decoder wrote, and the printed text around them.

A small decoder often finds the right place but copies half of it, such as the last line of an address.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

from rapidfuzz import fuzz

from m4c.model.networks.vlm.passages import Passage, squeezed, terms_of

LEADING = 5  # the decoder's answers that others are made from
FAINT = 0.01  # and the least probability of one
MOST_WRITTEN = 30  # the decoder's answers that are kept
MOST_LINES = 5  # of an answer that joins two others
ALIKE = 80  # percent: printed text that is this like an answer is its source
RUNS_ON = (",\n", "&\n")

Span = tuple[int, int]  # the start and end in a passage's text


@dataclass(frozen=True)
class Candidate:
    text: str
    chance: float  # the decoder's probability for it, in any letter case and spacing; 0 if it did not write it
    span: Span | None  # where it is printed, exactly or nearly


def gather(written: dict[str, float], question: str, passage: Passage) -> list[Candidate]:
    """The decoder's likeliest first."""
    spelt: dict[str, tuple[str, float]] = {}
    for text in sorted(written, key=written.__getitem__, reverse=True):
        first, chance = spelt.get(squeezed(text), (text, 0.0))
        spelt[squeezed(text)] = first, chance + written[text]
    own = sorted((pair for pair in spelt.values() if pair[0]), key=lambda pair: -pair[1])[:MOST_WRITTEN]
    if own and is_yes_or_no(own[0][0]):
        return [Candidate(text, chance, None) for text, chance in own if is_yes_or_no(text)]
    found = {squeezed(text): Candidate(text, chance, _source(text, question, passage)) for text, chance in own}
    leading = [each.span for each in list(found.values())[:LEADING] if each.span and each.chance > FAINT]
    for start, end in _around(leading, question, passage):
        if text := " ".join(passage.text[start:end].split()).strip(",;: ").removesuffix("."):
            found.setdefault(squeezed(text), Candidate(text, spelt.get(squeezed(text), ("", 0.0))[1], (start, end)))
    return list(found.values())


def is_yes_or_no(answer: str) -> bool:
    """Such an answer is not copied, even where the word is printed."""
    return answer.lower() in ("yes", "no")


def _source(text: str, question: str, passage: Passage) -> Span | None:
    if spans := passage.find_whole(text):
        return max(spans, key=lambda span: passage.label_fit(span[0], question))
    near = fuzz.partial_ratio_alignment(text.lower(), passage.plain, score_cutoff=ALIKE) if len(text) > 4 else None
    return passage.whole_words(near.dest_start, near.dest_end) if near else None


def _around(spans: list[Span], question: str, passage: Passage) -> Iterator[Span]:
    """Each span and each pair of them: as it is, without a label, to the ends of its cells, and with more lines."""
    asked, text = set(terms_of(question)), passage.text
    for one, other in combinations_with_replacement(spans, 2):
        start, end = min(one[0], other[0]), max(one[1], other[1])
        if text.count("\n", start, end) >= MOST_LINES:
            continue
        left, right = passage.cell_at(start)[0], passage.cell_at(end - 1)[1]
        yield from ((start, end), (left, right), (start, right), (left, end))
        for word in re.compile(r"(\S+)\s+").finditer(text, left, end):
            if word[1].endswith(":") or set(terms_of(word[1])) <= asked:
                yield from ((word.end(), end), (word.end(), right))
        left, right = _whole_list(passage, left, right)
        yield left, right
        if left and text[left - 1] == "\n":
            yield _whole_list(passage, passage.cell_at(left - 2)[0], right)
        if text[right : right + 1] == "\n":
            yield _whole_list(passage, left, passage.cell_at(right + 1)[1])


def _whole_list(passage: Passage, start: int, end: int) -> Span:
    """A line that ends with a comma goes on in the next."""
    for _ in range(MOST_LINES):
        if passage.text.endswith(RUNS_ON, 0, start):
            start = passage.cell_at(start - 2)[0]
        if passage.text.startswith(RUNS_ON, end - 1):
            end = passage.cell_at(end + 1)[1]
    return start, end
