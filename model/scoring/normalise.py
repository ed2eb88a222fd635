"""The spellings in which the leaderboards compare answers, with their quirks: they define the published scores."""

import json
import re
from functools import lru_cache
from pathlib import Path

from m4c.pipeline.base.text import simple_word

# The VQA evaluation's table (Antol et al., 2015).
CONTRACTIONS: dict[str, str] = json.loads(Path(__file__).with_name("contractions.json").read_bytes())
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
REPLACEMENTS = CONTRACTIONS | {"none": "0"} | {word: str(value) for value, word in enumerate(NUMBERS)}
ARTICLES = {"a", "an", "the"}
MARKS = frozenset(';/[]"{}()=+\\_-><@`,?!')
FULL_STOP = re.compile(r"\.(?!\d)")
THOUSANDS = re.compile(r"\d,\d")


@lru_cache(maxsize=1 << 18)
def normalise(answer: str) -> str:
    """TextVQA's form, which ST-VQA's and OCR-VQA's accuracies use too."""
    return normalise_vqa(simple_word(answer))


def normalise_vqa(answer: str) -> str:
    """The VQA data sets' form."""
    text = original = tidy(answer)
    for mark in MARKS.intersection(original):
        delete = f"{mark} " in original or f" {mark}" in original or THOUSANDS.search(original)
        text = text.replace(mark, "" if delete else " ")
    text = FULL_STOP.sub("", text, count=32)
    return " ".join(REPLACEMENTS.get(word, word) for word in text.lower().split() if word not in ARTICLES)


def tidy(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()
