"""Finds an answer's words among the OCR's, so that they get a box and a page."""

import re
from bisect import bisect_right

from m4c.model.networks.network import AnswerWord
from m4c.model.networks.vlm.candidates import is_yes_or_no
from m4c.model.networks.vlm.passages import Passage


def point(answer: str, question: str, passage: Passage) -> tuple[str, tuple[AnswerWord, ...]]:
    """The answer with its copied words in their printed letter case, and each word's source."""
    if is_yes_or_no(answer):
        return answer, (AnswerWord(answer, "generated"),)
    left, spelt, found = answer.split(), list[str](), list[AnswerWord]()
    after = None  # where the last copied word ended
    while left:
        runs = ((count, passage.find_whole(" ".join(left[:count]))) for count in range(len(left), 0, -1))
        count, spans = next((run for run in runs if run[1]), (1, []))
        if spans:
            after = _likeliest(spans, question, passage, after)
            for word in left[:count]:
                parts, after = _copy(passage, after, len(word))
                spelt.append("".join(part.text for part in parts))
                found += parts
        else:
            spelt.append(left[0])
            found.append(AnswerWord(left[0], "generated"))
        left = left[count:]
    return " ".join(spelt), tuple(found)


def _likeliest(spans: list[tuple[int, int]], question: str, passage: Passage, after: int | None) -> int:
    """Of several places: the nearest to the word before, or else the one whose label fits the question best."""
    if after is not None:
        return min((start for start, _ in spans), key=lambda start: abs(start - after))
    return max((start for start, _ in spans), key=lambda start: passage.label_fit(start, question))


def _copy(passage: Passage, start: int, letters: int) -> tuple[list[AnswerWord], int]:
    """The next `letters` characters but for spaces, as parts of the OCR's words, and where they end."""
    parts = []
    for piece in re.compile(r"\S+").finditer(passage.text, start):
        text = piece[0][:letters]
        parts.append(AnswerWord(text, "ocr", passage.words[bisect_right(passage.starts, piece.start()) - 1]))
        start, letters = piece.start() + len(text), letters - len(text)
        if not letters:
            break
    return parts, start
