"""The `words` stage: what each word's spelling says. That is its FastText vector, its PHOC, and users' own features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.parts import StagePart, part_class

if TYPE_CHECKING:
    import numpy as np

    from m4c.pipeline.stages.words.settings import WordSettings
    from m4c.pipeline.store.records import Ocr, Words


class WordFeature(StagePart, ABC):
    """Further numbers for each word, which M4C reads beside FastText and PHOC."""

    @abstractmethod
    def features(self, ocr: Ocr) -> np.ndarray:
        """[words, width], for an image's words. The width must be the same for every image, even without words."""

    @classmethod
    def given_options(cls, settings: WordSettings) -> dict[str, Any]:
        return settings.options.get(cls.__name__, {})


class WordEmbedder:
    def __init__(self, settings: WordSettings, device: str, threads: int) -> None:
        from m4c.pipeline.stages.words.fasttext import FastText
        from m4c.pipeline.stages.words.sources import locate

        self._fasttext = FastText(locate(settings))
        self.features = [feature(settings, device, threads) for feature in parts(settings).values()]

    def embed(self, tokens: Sequence[str]) -> Words:
        """The FastText vectors and PHOCs of OCR tokens as printed."""
        return self._fasttext.embed(tokens)

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """fastText's vector of each string exactly as given: [words, 300] float32."""
        return self._fasttext.vectors(words)


def parts(settings: WordSettings) -> dict[str, type[WordFeature]]:
    return {name: part_class(name, {}, WordFeature) for name in settings.features}


def identity(settings: WordSettings) -> dict[str, Any]:
    """Fits nothing."""
    from m4c.pipeline.stages.words.sources import identify

    features = [[name, feature.identity(settings)] for name, feature in parts(settings).items()]
    return {"version": 1} | identify(settings) | ({"features": features} if features else {})


def prepare(settings: WordSettings) -> None:
    """Fit or download the vectors, once for all processes, and refuse a bad file before any work starts."""
    load(settings.model_copy(update={"features": []}))


def load(settings: WordSettings, device: str = "cpu", threads: int = 1) -> WordEmbedder:
    return WordEmbedder(settings, device, threads)


def compute(embedder: WordEmbedder, settings: WordSettings, document: object, ocr: Ocr) -> Words:
    import numpy as np

    words = embedder.embed(ocr.tokens)
    columns = [np.asarray(feature.features(ocr), np.float32) for feature in embedder.features]
    for name, values in zip(settings.features, columns, strict=True):
        if values.shape[:-1] != (len(ocr.tokens),):
            raise UserError(f"{name} gave the shape {values.shape} for {len(ocr.tokens)} words, not [words, width].")
    return replace(words, extra=np.concatenate(columns, axis=1)) if columns else words
