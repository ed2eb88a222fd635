"""The fixed answer vocabulary, and the ways of cutting a text into its words."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from m4c.model.networks.answers_file import SPECIALS, read_answers
from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.metrics import VOTERS
from m4c.model.scoring.normalise import normalise
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.formats.question import Question

PAD, START, END, UNKNOWN = range(len(SPECIALS))
Phrase = tuple[str, ...]  # a text, cut into what the decoder writes in one step each
EDGE_PUNCTUATION = "\"'.,:;!?()[]{}<>*-_|~`"
WORD_BREAK = re.compile(r"[\s/]+|(?<=[^\s(])-|-(?![$€£]?\d)")  # any hyphen that is left is a minus sign
SEPARATED_NUMBER = re.compile(r"\d+(?:[,/-]\d+)+")


def whole_answer(text: str) -> Phrase:
    return (simple_word(text),) if simple_word(text) else ()


@lru_cache(maxsize=1 << 16)
def paper_words(text: str) -> Phrase:
    return tuple(simple_word(text).split())


@lru_cache(maxsize=1 << 16)
def unpunctuated(text: str) -> Phrase:
    """The words without the punctuation that the metric ignores. A number keeps its sign."""
    words = [word for word in WORD_BREAK.split(simple_word(text)) if word.strip(EDGE_PUNCTUATION)]
    return tuple(word if word == "'s" else "-" * ("-" in word) + word.strip(EDGE_PUNCTUATION) for word in words)


def copy_only(question: Question, split: Callable[[str], Phrase]) -> set[str]:
    """The answers' words that the vocabulary would write wrongly: `12,50` as `1250`, or `1/2` as `1 2`.

    The public data sets' scorers ignore those separators.
    """
    if question.public_dataset or len(question.answers) == VOTERS:
        return set()
    found: set[str] = set()
    for answer in question.answers:
        if any(number not in " ".join(split(answer)) for number in SEPARATED_NUMBER.findall(answer)):
            found.update(word for word in split(answer) if any(map(str.isdigit, word)))
    return found


def build_vocabulary(
    questions: Sequence[Question], settings: ModelSettings, split: Callable[[str], Phrase]
) -> list[str]:
    """The specials, then the commonest answer words. Ties go by the alphabet, so the questions' order is irrelevant."""
    if not settings.m4c.vocabulary:
        return list(SPECIALS)
    if settings.answers_file:
        return SPECIALS + read_answers(Path(settings.answers_file))
    votes: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    for question in questions:
        left_out = copy_only(question, split)
        words = [word for answer in question.answers for word in split(answer) if word not in left_out]
        votes.update(words)
        uses.update(set(words))
    kept = [word for word in votes if uses[word] >= settings.answers_min_count and word not in SPECIALS]
    return SPECIALS + sorted(kept, key=lambda word: (-votes[word], word))[: settings.answers]


def build_lexicon(questions: Sequence[Question]) -> list[str]:
    """The spellings that a misread word may be corrected to: words and short answers, commonest first.

    Each must be in the answers about two images. Otherwise every training answer would find itself here, and the
    network would learn to trust corrections more than they deserve.
    """
    images: dict[str, set[str]] = {}
    for question in questions:
        for words in (simple_word(answer).replace(" 's", "'s").split() for answer in question.answers):
            for entry in [*words, " ".join(words[:2])]:
                if len(entry) > 2 and normalise(entry) and not any(map(str.isdigit, entry)):
                    images.setdefault(entry, set()).add(question.image)
    return sorted((entry for entry in images if len(images[entry]) > 1), key=lambda entry: (-len(images[entry]), entry))
