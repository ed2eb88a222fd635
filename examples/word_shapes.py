"""A word feature of your own: whether each word looks like a price, a date or a code, and how surely it was read.

m4c init . --set words.features=word_shapes:WordShapes
dvc exp run -S words.options.WordShapes.confidence=false
"""

import re

import numpy as np

from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages.words import WordFeature
from m4c.pipeline.store.records import Ocr

SHAPES = [
    re.compile(r"[$€£]?\d+[.,]\d\d"),
    re.compile(r"\d\d?[./-]\d\d?[./-]\d{2,4}"),
    re.compile(r"[A-Z]+-?\d+"),
    re.compile(r"\d+"),
    re.compile(r"[A-Z]+"),
]


class WordShapes(WordFeature):
    class Options(Section):
        confidence: bool = True
        """Add the OCR's confidence in the word."""

    def features(self, ocr: Ocr) -> np.ndarray:
        columns = [[bool(shape.fullmatch(token)) for token in ocr.tokens] for shape in SHAPES]
        if self.options.confidence:
            columns.append(ocr.confidences.tolist())
        return np.array(columns, np.float32).T  # [words, 5 or 6]
