"""What a word's spelling says: its FastText vector and its PHOC."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np

    from m4c.pipeline.stages.words.settings import WordSettings
    from m4c.pipeline.store.records import Words


class WordEmbedder(Protocol):
    def embed(self, tokens: Sequence[str]) -> Words:
        """The features of OCR tokens as printed."""

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """fastText's vector of each string exactly as given: [words, 300] float32."""


def identity(settings: WordSettings) -> dict[str, Any]:
    """All that shapes the results. Fits nothing."""
    from m4c.pipeline.stages.words.sources import identify

    return {"version": 1} | identify(settings)


def prepare(settings: WordSettings) -> None:
    """Fit or download the vectors, once for all processes, and refuse a bad file before any work starts."""
    load(settings)


def load(settings: WordSettings, device: str = "cpu", threads: int = 1) -> WordEmbedder:
    """A lookup has no use for a device or threads; it takes them so that all stages load alike."""
    from m4c.pipeline.stages.words.fasttext import FastText
    from m4c.pipeline.stages.words.sources import locate

    return FastText(locate(settings))
