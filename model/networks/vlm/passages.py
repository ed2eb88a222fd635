"""Cuts a document's words into passages that fit a prompt, and finds those that a question is about."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from m4c.pipeline.store.records import Ocr

MOST_BYTES = 3000  # of a passage in UTF-8, which bounds its tokens: about a full page
LONGEST_WORD = 200
WIDE_GAP = 1.0  # in heights of the word before it
STEM = 5  # words that begin with the same five letters count as one

# Chinese, Japanese and Korean letters count singly, since no spaces part their words.
_LETTER = r"[^\W\d_\u2e80-\ud7ff]"
_TERM = re.compile(rf"[\u2e80-\ud7ff]|{_LETTER}+|\d+")
_INSIDE = re.compile(rf"(?<={_LETTER}){_LETTER}|(?<=\d)[.,]?\d|(?<=\d[.,])\d")
_COMMON = {
    "what", "which", "who", "whose", "when", "where", "how", "much", "many", "is", "are", "was", "were", "do", "does",
    "did", "the", "a", "an", "this", "that", "of", "on", "in", "at", "for", "it", "s",
}  # fmt: skip


@dataclass(frozen=True)
class Passage:
    page: int
    text: str  # its words, with a space or a line break between each two
    words: tuple[int, ...]  # their rows in the OCR
    starts: tuple[int, ...]  # where each begins in `text`
    gaps: tuple[int, ...]  # the starts of those that follow a wide gap in their line, as in a table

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

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """The span of the words that have most of their letters in this one."""
        words = [word.span() for word in re.finditer(r"\S+", self.text)]
        inside = [(left, right) for left, right in words if start <= (left + right) / 2 <= end] or [(start, end)]
        return inside[0][0], inside[-1][1]

    def cell_at(self, place: int) -> tuple[int, int]:
        """The span of the run of words around a place, which a line's end or a wide gap ends."""
        after = bisect_right(self._cells, place, hi=len(self._cells) - 1)
        return self._cells[after - 1], self._cells[after] - 1

    def label_fit(self, start: int, question: str) -> float:
        """From 0 to 1: how well the words just before a place match those that the question asks about."""
        asked = subject_of(question)
        line = self.text.rfind("\n", 0, max(0, start - 1)) + 1
        label = self.text[max(line, self.cell_at(max(0, start - 3))[0]) : start]
        matched = sum(term in squeezed(label) for term in asked)
        return 2 * matched / (len(asked) + max(matched, min(len(terms_of(label)), len(asked) + 2)) or 1)

    @cached_property
    def plain(self) -> str:
        """The text in small letters and on one line, with every character in its place."""
        return "".join(letter.lower()[0] for letter in self.text.replace("\n", " "))

    @cached_property
    def _cells(self) -> list[int]:
        return sorted({0, *self.gaps, *(line.end() for line in re.finditer("\n", self.text)), len(self.text) + 1})

    @cached_property
    def _letters(self) -> tuple[str, list[int]]:
        return squeezed(self.text), [place for place, letter in enumerate(self.text) if not letter.isspace()]


def squeezed(text: str) -> str:
    """One small letter for each character that is not a space."""
    return "".join(letter.lower()[0] for letter in text if not letter.isspace())


def terms_of(text: str) -> list[str]:
    return [term[:STEM] for term in _TERM.findall(text.casefold())]


def subject_of(question: str) -> set[str]:
    """A question's terms, without those that any question may have."""
    return set(terms_of(question)) - _COMMON


def passages_of(ocr: Ocr) -> list[Passage]:
    """Every word is in exactly one, and every page has at least one."""
    rows = {page: list(words) for page, words in groupby(range(len(ocr.tokens)), ocr.page_of)}
    return [passage for page in range(1, ocr.page_count + 1) for passage in _cut(ocr, page, rows.get(page, []))]


def _cut(ocr: Ocr, page: int, rows: Sequence[int]) -> Iterator[Passage]:
    """A passage ends with a line, unless that line alone is too long."""
    text, words, starts = "", list[int](), list[int]()

    def passage() -> Passage:
        gaps = (start for row, start in zip(words, starts, strict=True) if _follows_gap(ocr, row))
        return Passage(page, text, tuple(words), tuple(starts), tuple(gaps))

    for _, group in groupby(rows, lambda row: ocr.lines[row]):
        line = {row: ocr.tokens[row][:LONGEST_WORD] for row in group}
        needed, gap = sum(_size(word) + 1 for word in line.values()), "\n"
        for row, word in line.items():
            if words and _size(text) + (needed if gap == "\n" else _size(word) + 1) > MOST_BYTES:
                yield passage()
                text, words, starts = "", [], []
            text += gap if words else ""
            words.append(row)
            starts.append(len(text))
            text, gap = text + word, " "
    yield passage()


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _follows_gap(ocr: Ocr, row: int) -> bool:
    if ocr.boxes is None or not row or ocr.lines[row] != ocr.lines[row - 1]:
        return False
    width, height = ocr.size_of(ocr.page_of(row)) or (1, 1)
    (_, top, end, bottom), (start, *_) = ocr.boxes[row - 1 : row + 1].tolist()
    return (start - end) * width > WIDE_GAP * (bottom - top) * height


def ranked(passages: Sequence[Passage], question: str) -> list[Passage]:
    """Best first by BM25, which favours the question's rarer words. Equals keep their order."""
    having = {term: sum(term in passage.terms for passage in passages) for term in terms_of(question)}
    rarity = {term: math.log((len(passages) + 1) / (count + 0.5)) for term, count in having.items()}
    usual = sum(passage.terms.total() for passage in passages) / len(passages) or 1

    def score(passage: Passage) -> float:
        damping = 1.2 * (0.25 + 0.75 * passage.terms.total() / usual)
        return sum(weight * passage.terms[term] / (passage.terms[term] + damping) for term, weight in rarity.items())

    return sorted(passages, key=score, reverse=True)
