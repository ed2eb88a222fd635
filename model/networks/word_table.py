"""A whole-word tokenizer and its starting vectors, for the networks that read questions with GloVe or FastText."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from m4c.model.networks.network import Corpus
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.download import cached_download
from m4c.pipeline.base.errors import UserError

SPECIALS = ["<pad>", "<unk>"]
WIDTH = 300


def word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    """Knows every word of `texts`. Id 0 is padding and id 1 any other word."""
    normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace(Regex("[,?]"), ""), normalizers.Replace("'s", " 's")]
    )
    words = {word for text in set(texts) for word in normalizer.normalize_str(text).split()}
    ids = {word: index for index, word in enumerate(SPECIALS + sorted(words.difference(SPECIALS)))}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token="<unk>"))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def word_table(tokenizer: Tokenizer, settings: ModelSettings, corpus: Corpus) -> torch.Tensor:
    """[words, 300]. The special ids, and words that GloVe lacks, start at zero."""
    words = [str(tokenizer.id_to_token(index)) for index in range(len(SPECIALS), tokenizer.get_vocab_size())]
    if settings.glove_file or settings.glove_url:
        vectors = _glove(Path(settings.glove_file or cached_download(settings.glove_url)), words)
    else:
        vectors = corpus.word_vectors(words)
    return torch.cat([torch.zeros(len(SPECIALS), WIDTH), torch.tensor(vectors, dtype=torch.float32)])


def _glove(path: Path, words: list[str]) -> np.ndarray:
    text: Path | zipfile.Path = path
    if zipfile.is_zipfile(path):
        members = [member for member in zipfile.Path(path).iterdir() if member.name.endswith(f"{WIDTH}d.txt")]
        if not members:
            raise UserError(f"{path} holds no file named *{WIDTH}d.txt. Unpack it and name the file to use.")
        text = members[0]
    rows = {word.encode(): row for row, word in enumerate(words)}
    vectors = np.zeros((len(words), WIDTH), np.float32)
    with text.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if line.count(b" ") < WIDTH and line.strip():
                raise UserError(f"{path}, line {number}: not a word and {WIDTH} numbers. Is the file cut short?")
            word, _, values = line.partition(b" ")
            if word in rows and len(numbers := values.split()) == WIDTH:
                vectors[rows[word]] = np.array(numbers, np.float32)
    return vectors
