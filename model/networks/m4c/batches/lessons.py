"""What a training question becomes in one update: a window of its document, or a case in which there is no answer.

People label what a page says, and seldom what it does not. A network that has only seen answers always gives one.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from m4c.model.networks.m4c.batches.printed import locate, parts_of
from m4c.model.networks.network import Example
from m4c.model.networks.windows import windows_of
from m4c.pipeline.formats.question import UNANSWERABLE, Question

EMPTY_WINDOW = 0.4  # of the draws from a long document that show a window without the answer
PAINTED_OUT = 0.08  # of the draws from which the answer is taken away
OTHER_QUESTION = 0.06  # of the draws that ask for something else, where all images are asked the same few questions
REWORDED = 0.15  # of the draws that ask for the same in other words, so that the wording is no sign of either
FORMS = (
    *("What is the {}?", "Who is the {}?", "Which {} is it?", "How much is the {}?", "How many {} are there?"),
    *("When was the {}?", "Where is the {}?", "What is the {} on this page?", "What's the {}", "{}"),
)
SMALL_WORDS = {*re.findall("[a-z]+", " ".join(FORMS).lower()), "a", "an", "of", "in", "for", "to", "does", "do", "that"}


def topic(question: str) -> list[str]:
    return [word for word in re.findall(r"\w+", question.lower()) if word not in SMALL_WORDS]


@dataclass(frozen=True, kw_only=True)
class Lessons:
    window: int | None  # None if long pages are cut instead
    printed: bool  # whether answers are copied as printed
    topics: Sequence[str]  # see `Sizes.topics`

    def draw(self, example: Example, rng: random.Random) -> tuple[Question, Sequence[int]]:
        """The question to learn from, and which of the image's words it is asked of."""
        question, ocr = example.question, example.record.ocr
        whole = range(len(ocr.tokens) if ocr else 0)
        windows = windows_of(ocr, self.window) if self.window else [whole]
        if ocr is None or (len(windows) == 1 and not self.printed):
            return question, whole
        parts, absent = parts_of(ocr), replace(question, answers=(UNANSWERABLE,))
        runs = [run for answer in dict.fromkeys(question.answers) for run in locate(answer, parts)]
        places = [[parts[index].token for index in run] for run in runs]
        answer = {token for place in places for token in place}
        empty = [window for window in windows if answer and answer.isdisjoint(window)]
        if empty and rng.random() < EMPTY_WINDOW:
            return absent, rng.choice(empty)
        holding = [w for w in windows if any(place[0] in w and place[-1] in w for place in places)]
        window = rng.choice(holding or windows)
        if not self.printed:
            return question, window
        if answer and rng.random() < PAINTED_OUT:
            return absent, [token for token in window if token not in answer]
        if self.topics and rng.random() < OTHER_QUESTION:
            others = [word for token in window for word in topic(ocr.tokens[token]) if self._is_new(word)]
            if others:
                text = " ".join(rng.choices(others, k=rng.choice((0, 1, 1, 1, 1, 2, 2))))
                return replace(absent, text=rng.choice(FORMS).format(text)), window
        if self.topics and rng.random() < REWORDED:
            return replace(question, text=rng.choice(FORMS).format(" ".join(topic(question.text)))), window
        return question, window

    def _is_new(self, word: str) -> bool:
        return word.isalpha() and len(word) > 2 and word not in self.topics
