"""The pyramidal histogram of characters: 604 bits that say which letters are in which part of a word."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

BITS = 604
LETTERS = {letter: i for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz0123456789")}
_COMMON = (
    "th he in er an re es on st nt en at ed nd to or ea ti ar te ng al it as is "
    "ha et se ou of le sa ve ro ra ri hi ne me de co ta ec si ll so na li la el"
)
BIGRAMS = {bigram: i for i, bigram in enumerate(_COMMON.split())}


def phoc(words: Sequence[str]) -> np.ndarray:
    """[words, 604] bool. Case is ignored, and so is everything but a-z and 0-9."""
    bits = np.zeros((len(words), BITS), dtype=bool)
    for row, word in zip(bits, words, strict=True):
        word = re.sub("[^a-z0-9]", "", word.lower())
        on = [len(LETTERS) * region + LETTERS[word[i]] for i, region in _regions(len(word), 1, (2, 3, 4, 5))]
        for i, region in _regions(len(word), 2, (2,)):
            if (bigram := BIGRAMS.get(word[i : i + 2])) is not None:
                on.append(BITS - len(BIGRAMS) * (2 - region) + bigram)
        row[on] = True
    return bits


@lru_cache(maxsize=256)
def _regions(length: int, span: int, levels: tuple[int, ...]) -> list[list[int]]:
    """Each (i, region) where at least half of the `span` letters from i lie in the region. Level L has L regions.

    Exact halves are common, and rounding decides them, so every step is in float32, as in the paper's features.
    """
    first = np.arange(length - span + 1, dtype=np.float32)[:, None]
    start, end = first / length, (first + span) / length  # [positions, 1]
    part, level = np.array([(part, level) for level in levels for part in range(level)], dtype=np.float32).T
    overlap = np.minimum(end, (part + 1) / level) - np.maximum(start, part / level)  # [positions, regions]
    return np.argwhere(overlap / (end - start) >= 0.5).tolist()
