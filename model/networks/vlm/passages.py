"""Cuts a document's words into passages that fit a prompt, and finds those that a question is about."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from m4c.pipeline.store.records import Ocr

MOST_LETTERS = 3000  # in a passage: about a full page, and 1,000 tokens
LONGEST_WORD = 200
STEM = 5  # words that begin with the same five letters count as one

# Chinese, Japanese and Korean letters count singly, since no spaces part their words.
_LETTER = r"[^\W\d_\u2e80-\ud7ff]"
_TERM = re.compile(rf"[\u2e80-\ud7ff]|{_LETTER}+|\d+")
_INSIDE = re.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]?\d|(?<=\d[.,])\d")


@dataclass(frozen=True)
class Passage:
    page: int
    text: str  # its words, with a space or a line break between each two
    words: tuple[int, ...]  # their rows in the OCR
    starts: tuple[int, ...]  # where each begins in `text`

    @cached_property
    def terms(self) -> Counter[str]:
        return Counter(terms_of(self.text))

    def find(self, wanted: str) -> Iterator[tuple[int, int]]:
        """The start and end in `text` of each place that spells `wanted`, whatever its letter case and spaces."""
        letters, places = self._letters
        wanted, at = squeezed(wanted), -1
        while wanted and (at := letters.find(wanted, at + 1)) >= 0:
            yield places[at], places[at + len(wanted) - 1] + 1

    def find_whole(self, wanted: str) -> list[tuple[int, int]]:
        """Those places that cut no word or number in two. `12.50` is whole in `RM12.50`, but `12` is not."""
        return [span for span in self.find(wanted) if not any(self.is_inside_word(edge) for edge in span)]

    def is_inside_word(self, place: int) -> bool:
        return bool(_INSIDE.match(self.text, place))

    @cached_property
    def _letters(self) -> tuple[str, list[int]]:
        return squeezed(self.text), [place for place, letter in enumerate(self.text) if not letter.isspace()]


def squeezed(text: str) -> str:
    """One small letter for each character that is not a space."""
    return "".join(letter.lower()[0] for letter in text if not letter.isspace())


def terms_of(text: str) -> list[str]:
    return [term[:STEM] for term in _TERM.findall(text.casefold())]


def passages_of(ocr: Ocr) -> list[Passage]:
    """Every word is in exactly one, and every page has at least one."""
    rows = {page: list(words) for page, words in groupby(range(len(ocr.tokens)), ocr.page_of)}
    return [passage for page in range(1, ocr.page_count + 1) for passage in _cut(ocr, page, rows.get(page, []))]


def _cut(ocr: Ocr, page: int, rows: Sequence[int]) -> Iterator[Passage]:
    """A passage ends with a line, unless that line alone is too long."""
    text, words, starts = "", list[int](), list[int]()
    for _, group in groupby(rows, lambda row: ocr.lines[row]):
        line = {row: ocr.tokens[row][:LONGEST_WORD] for row in group}
        needed, gap = sum(len(word) + 1 for word in line.values()), "\n"
        for row, word in line.items():
            if words and len(text) + (needed if gap == "\n" else len(word) + 1) > MOST_LETTERS:
                yield Passage(page, text, tuple(words), tuple(starts))
                text, words, starts = "", [], []
            text += gap if words else ""
            words.append(row)
            starts.append(len(text))
            text, gap = text + word, " "
    yield Passage(page, text, tuple(words), tuple(starts))


def ranked(passages: Sequence[Passage], question: str) -> list[Passage]:
    """Best first by BM25, which favours the question's rarer words. Equals keep their order."""
    having = {term: sum(term in passage.terms for passage in passages) for term in terms_of(question)}
    rarity = {term: math.log((len(passages) + 1) / (count + 0.5)) for term, count in having.items()}
    usual = sum(passage.terms.total() for passage in passages) / len(passages) or 1

    def score(passage: Passage) -> float:
        damping = 1.2 * (0.25 + 0.75 * passage.terms.total() / usual)
        return sum(weight * passage.terms[term] / (passage.terms[term] + damping) for term, weight in rarity.items())

    return sorted(passages, key=score, reverse=True)
