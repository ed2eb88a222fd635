"""Mends words that an engine reads rightly, but not as anyone would type them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, StripWord

WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # the full-width twins of ASCII
WIDE_LETTERS = {code: narrow for code, narrow in WIDE.items() if chr(narrow).isalnum()}


def narrow(word: StripWord) -> StripWord:
    """Chinese and Japanese keep their own punctuation."""
    return replace(word, text=word.text.translate(WIDE_LETTERS if re.search("[\u3040-\u9fff]", word.text) else WIDE))


def join_letters(piece: Reading) -> Reading:
    """Make words of single letters that run downwards, or are spread along an arc."""
    strip, words = piece
    downwards = strip.along[1] > 0.9 * strip.length
    single = sum(_is_letter(word.text) for word in words)
    if not (downwards or isinstance(strip, BentStrip)) or single < max(2, 0.6 * len(words)) or piece.letters < 3:
        return piece
    # Words part where the step from one letter to the next is unusually long.
    steps = [b.start + _pitch(b) / 2 - a.end + _pitch(a) / 2 for a, b in pairwise(words)]
    runs = [[words[0]]]
    for word, step in zip(words[1:], steps, strict=True):
        if step > 1.35 * median(steps):
            runs.append([])
        runs[-1].append(word)
    return Reading(strip, [_joined(run) for run in runs])


def _joined(run: Sequence[StripWord]) -> StripWord:
    return StripWord(
        "".join(word.text for word in run), fmean(word.confidence for word in run), run[0].start, run[-1].end
    )


def _pitch(word: StripWord) -> float:
    return (word.end - word.start) / len(word.text)


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()
