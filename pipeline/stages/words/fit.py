"""Fits fastText's rows to a table of word embeddings, so that words outside the table get vectors too."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from m4c.pipeline.stages.words.fasttext import WIDTH, ngram_buckets

COLUMNS = 30  # solved for at a time, so that they stay in the processor's cache


def bert_words(weights: Path, vocabulary: Path) -> tuple[list[str], np.ndarray]:
    """BERT's whole words and their embeddings, without `##` pieces and specials such as `[CLS]`."""
    pieces = vocabulary.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    whole = [i for i, piece in enumerate(pieces) if len(piece) == 1 or not piece.startswith(("##", "["))]
    with safe_open(weights, framework="numpy") as file:
        table = file.get_tensor("bert.embeddings.word_embeddings.weight")
    return [pieces[i] for i in whole], table[whole]


def principal_components(table: np.ndarray) -> np.ndarray:
    """[words, any width] -> [words, 300], centred."""
    centred = table - table.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, : -WIDTH - 1 : -1]  # [width, 300]
    # An axis's sign is the linear algebra library's whim, and every machine must fit the same vectors.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(WIDTH)])
    return (centred @ axes).astype(np.float32)


def fit_rows(words: Sequence[str], targets: np.ndarray, *, buckets: int, ridge: float) -> np.ndarray:
    """fastText's [words + buckets, 300] matrix.

    The n-gram rows come from ridge regression: their mean over a word is near its target. Each word's own row then
    makes up the rest, so that a known word's vector is its target.
    """
    hashes = [ngram_buckets(word, buckets) for word in words]
    sizes = np.array([len(found) for found in hashes], np.float32)[:, None]  # [words, 1]
    starts = np.cumsum([0, *map(len, hashes)])
    counts = sparse.csr_array((np.ones(starts[-1], np.float32), np.concatenate(hashes), starts), (len(words), buckets))
    transposed = counts.T.tocsr()

    # The dual form has one unknown a word, not one a bucket: (C C' + ridge * size) y = size * target; rows = C' y.
    def product(flat: np.ndarray) -> np.ndarray:
        y = flat.reshape(len(words), COLUMNS)
        return (counts @ (transposed @ y) + ridge * sizes * y).ravel()

    system = LinearOperator((len(words) * COLUMNS,) * 2, product, dtype=np.float32)
    rows = np.empty((len(words) + buckets, WIDTH), np.float32)
    own, ngrams = rows[: len(words)], rows[len(words) :]
    for first in range(0, WIDTH, COLUMNS):
        columns = slice(first, first + COLUMNS)
        y, _ = cg(system, (sizes * targets[:, columns]).ravel(), rtol=1e-4)
        ngrams[:, columns] = transposed @ y.reshape(len(words), COLUMNS)
    own[:] = (sizes + 1) * targets - counts @ ngrams
    return rows
