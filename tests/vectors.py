"""A small fastText file, for tests that need word vectors but not good ones."""

from pathlib import Path

import numpy as np

from m4c.pipeline.stages.words.fasttext import WIDTH, write_bin

WORDS = ["</s>", "the", "stop", "exit", "light", "joe", "'s", "café", "東京"]


def tiny_vectors(path: Path, seed: int = 0) -> Path:
    """Random rows, 1.2 MB. Use it with `--set words.file=PATH`; another seed gives another file."""
    write_bin(Path(path), WORDS, np.random.default_rng(seed).standard_normal((len(WORDS) + 997, WIDTH), np.float32))
    return Path(path)
