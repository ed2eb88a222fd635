"""Reads and writes fastText's `.bin` format.

The file is memory-mapped: all workers share one copy, and only the rows that are looked up are ever read.
"""

import mmap
import re
import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import writing
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.stages.words.phoc import phoc
from m4c.pipeline.store.records import Words

WIDTH = 300
MAGIC = 793712314
# Magic, version, width, 7 training settings, buckets, shortest and longest n-gram, 2 more training settings;
# then the dictionary's entries, words, labels, tokens seen, and pruned rows.
HEADER = struct.Struct("<3i7i3iid3i2q")
WORD, REST = rb"[^\0]*+", rb"\0.{9}"  # a dictionary entry: the word, then its count and type
MATRIX = struct.Struct("<?2q")  # quantised, rows, columns
SHORTEST, LONGEST = 3, 6  # the n-grams of the files that we write


class FastText:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if file.read(4) != struct.pack("<i", MAGIC):
                raise UserError(
                    f"{path} is not a fastText .bin file. Set words.file to one: a .vec or other text file lacks "
                    "the n-gram rows that give unseen words a vector."
                )
            self._file = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        damaged = UserError(
            f"{path} is cut short or damaged: it does not match its header. Delete it and get it again."
        )
        try:
            header = HEADER.unpack_from(self._file)
            _, _, width, *_, buckets, shortest, longest, _, _, entries, words, _, _, pruned = header
            dictionary = re.compile(rb"(?s)(?:%s){%d}+" % (WORD + REST, entries)).match(self._file, HEADER.size)
            if not dictionary:
                raise damaged
            quantised, rows, columns = MATRIX.unpack_from(self._file, dictionary.end())
            if quantised or pruned >= 0:
                raise UserError(f"{path} is a quantised (.ftz) model. Set words.file to the .bin that it came from.")
            start = dictionary.end() + MATRIX.size
            end = start + 4 * rows * columns
            _, output_rows, _ = MATRIX.unpack_from(self._file, end)  # the output layer, which only training uses
        except (struct.error, OverflowError):
            raise damaged from None
        length = end + MATRIX.size + 4 * output_rows * width
        if (rows, columns, len(self._file)) != (words + buckets, width, length):
            raise damaged
        if width != WIDTH:
            raise UserError(f"{path} holds {width}-d vectors. Set words.file to a file of {WIDTH}-d ones.")
        self._dictionary_end, self._words = dictionary.end(), words
        self._ngrams = (buckets, shortest, longest if buckets else 0)
        self._rows = np.frombuffer(self._file, "<f4", rows * width, start).reshape(rows, width)
        self._token = lru_cache(maxsize=20_000)(self._token_vector)  # a few words make up most of all text

    def embed(self, tokens: Sequence[str]) -> Words:
        vectors = np.array([self._token(token) for token in tokens], np.float32).reshape(-1, WIDTH)
        return Words(fasttext=vectors, phoc=np.packbits(phoc(tokens), axis=1))

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        vectors = np.zeros((len(words), WIDTH), np.float32)
        for vector, word in zip(vectors, words, strict=True):
            own = self._index.get(word.encode())
            rows = [] if own is None else [own]
            if word != "</s>":  # fastText's end of line has no n-grams
                rows += [self._words + bucket for bucket in ngram_buckets(word, *self._ngrams)]
            if rows:
                vector[:] = self._rows[rows].sum(axis=0) * np.float32(1 / len(rows))  # fastText's own rounding
        return vectors

    def _token_vector(self, token: str) -> np.ndarray:
        """The paper's rule: `Joe's` is the mean of `joe` and `'s`."""
        return self.vectors(simple_word(token).split(" ")).mean(axis=0)

    @cached_property
    def _index(self) -> dict[bytes, int]:
        entries = re.compile(rb"(?s)(%s)%s" % (WORD, REST)).findall(self._file, HEADER.size, self._dictionary_end)
        return dict(zip(entries, range(self._words), strict=False))  # a classifier's labels follow its words


def ngram_buckets(word: str, buckets: int, shortest: int = SHORTEST, longest: int = LONGEST) -> list[int]:
    """The hash of each n-gram of `<word>`: FNV-1a over sign-extended bytes, with n counted in characters."""
    characters = [character.encode() for character in f"<{word}>"]
    found = []
    for start in range(len(characters)):
        value = 2166136261
        for n, character in enumerate(characters[start : start + longest], 1):
            for byte in character:
                value = (value ^ (byte if byte < 128 else byte | 0xFFFFFF00)) * 16777619 & 0xFFFFFFFF
            if n >= shortest and (n > 1 or 0 < start < len(characters) - 1):  # a bracket alone is no n-gram
                found.append(value % buckets)
    return found


def write_bin(path: Path, words: Sequence[str], rows: np.ndarray) -> None:
    """`rows` holds one row for each word, then one for each n-gram bucket."""
    training = (5, 5, 1, 5, 1, 3, 2)  # fastText's defaults for skip-gram, with the loss that needs no tables to load
    ngrams = (len(rows) - len(words), SHORTEST, LONGEST)
    dictionary = (len(words), len(words), 0, len(words), -1)
    with writing(path) as temporary, temporary.open("wb") as file:
        file.write(HEADER.pack(MAGIC, 12, rows.shape[1], *training, *ngrams, 100, 1e-4, *dictionary))
        file.writelines(word.encode() + struct.pack("<xqb", 1, 0) for word in words)
        file.write(MATRIX.pack(False, *rows.shape))
        file.write(np.ascontiguousarray(rows, "<f4").data)
        file.write(MATRIX.pack(False, 0, rows.shape[1]))
