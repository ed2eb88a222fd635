"""Mends words that an engine reads rightly, but not as anyone would type them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip, Word

WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # the full-width twins of ASCII
WIDE_LETTERS = {code: narrow for code, narrow in WIDE.items() if chr(narrow).isalnum()}


def narrow(word: Word) -> Word:
    """Chinese and Japanese keep their own punctuation."""
    return replace(word, text=word.text.translate(WIDE_LETTERS if re.search("[\u3040-\u9fff]", word.text) else WIDE))


def join_letters(pieces: list[Reading]) -> list[Reading]:
    """Make words of letters that are stacked downwards, or spread along an arc."""
    return [_spelt_out(piece) for piece in _stacks(pieces)]


def _stacks(pieces: list[Reading]) -> list[Reading]:
    """A column of single letters becomes one piece, unless they have text beside them, as in a list or a table."""
    boxes = np.array([piece.strip.box() for piece in pieces]).reshape(-1, 4)
    centres, heights = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 3] - boxes[:, 1]
    stacks: list[list[int]] = []
    for i in sorted((i for i, piece in enumerate(pieces) if _is_letter(piece.text)), key=lambda i: centres[i, 1]):
        for stack in stacks:
            across, down = (centres[i] - centres[stack[-1]]) / heights[i]
            if abs(across) < 0.4 and 0.4 < down < 1.7 and 0.6 < heights[stack[-1]] / heights[i] < 1.6:
                stack.append(i)
                break
        else:
            stacks.append([i])
    gone, joined = set(), []
    wordy = np.array([not _is_letter(piece.text) for piece in pieces])
    for stack in (stack for stack in stacks if len(stack) >= 3):
        level = (np.abs(centres[stack, 1:] - centres[:, 1]) < 0.4 * heights) & (heights > 0.6 * heights[stack, None])
        if (level & wordy).any(axis=1).mean() < 0.7:
            gone.update(stack)
            joined.append(_stack([pieces[i] for i in stack], boxes[stack]))
    return [piece for i, piece in enumerate(pieces) if i not in gone] + joined


def _stack(letters: list[Reading], boxes: np.ndarray) -> Reading:
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    strip = Strip(np.array([left + right, top + bottom]) / 2, np.array([0, bottom - top]), np.array([left - right, 0]))
    spans = (boxes[:, 1::2] - top) / (bottom - top)
    return Reading(strip, [Word(one.text, one.confidence, *span) for one, span in zip(letters, spans, strict=True)])


def _spelt_out(piece: Reading) -> Reading:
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


def _joined(run: Sequence[Word]) -> Word:
    return Word("".join(word.text for word in run), fmean(word.confidence for word in run), run[0].start, run[-1].end)


def _pitch(word: Word) -> float:
    return (word.end - word.start) / len(word.text)


def _is_letter(text: str) -> bool:
    return len(text) == 1 and text.isalpha()
