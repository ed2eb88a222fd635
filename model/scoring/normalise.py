"""The spellings in which the leaderboards compare answers, with their quirks: they define the published scores."""

import json
import re
from functools import lru_cache
from pathlib import Path

from m4c.pipeline.base.text import simple_word

# The VQA evaluation's table (Antol et al., 2015).
CONTRACTIONS: dict[str, str] = json.loads(Path(__file__).with_name("contractions.json").read_bytes())
NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
WORD_REPLACEMENTS = CONTRACTIONS | {"none": "0"} | {word: str(value) for value, word in enumerate(NUMBER_WORDS)}
ARTICLES = {"a", "an", "the"}
PUNCTUATION = frozenset(';/[]"{}()=+\\_-><@`,?!')
FULL_STOP = re.compile(r"\.(?!\d)")
COMMA_IN_NUMBER = re.compile(r"\d,\d")


@lru_cache(maxsize=1 << 18)
def normalise(answer: str) -> str:
    """TextVQA's form, which ST-VQA's and OCR-VQA's accuracies use too."""
    return normalise_vqa(simple_word(answer))


def normalise_vqa(answer: str) -> str:
    """The VQA data sets' form."""
    text = original = on_one_line(answer)
    for mark in PUNCTUATION.intersection(original):
        delete = f"{mark} " in original or f" {mark}" in original or COMMA_IN_NUMBER.search(original)
        text = text.replace(mark, "" if delete else " ")
    text = FULL_STOP.sub("", text, count=32)
    return " ".join(WORD_REPLACEMENTS.get(word, word) for word in text.lower().split() if word not in ARTICLES)


def on_one_line(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()
