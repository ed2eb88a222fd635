"""M4C's batch. `tables` holds the images' features; all the rest is small, and says which of their rows to use."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from m4c.model.networks.batch import TypedBatch
from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.networks.m4c.batches.rows import Grid


@dataclass(frozen=True, kw_only=True)
class Features(TypedBatch):
    """Each is [rows, its own width], with a row for each object or OCR word. One that is not used is None."""

    boxes: Tensor | None = None
    appearance: Tensor | None = None
    fasttext: Tensor | None = None
    phoc: Tensor | None = None  # eight bits to a byte
    extra: Tensor | None = None  # the user's own


@dataclass(frozen=True)
class Tables(TypedBatch):
    """The features of a batch's images or, where they stay on the device, of all images."""

    objects: Features = Features()
    words: Features = Features()


@dataclass(frozen=True, kw_only=True)
class Text(TypedBatch):
    """The questions' pieces and the words' further pieces; then, with `word_pieces`, each word's first piece."""

    pieces: Tensor  # [3, pieces]: id, position and segment
    grid: Grid | None  # for the question's own layers, if there are any


@dataclass(frozen=True, kw_only=True)
class Objects(TypedBatch):
    rows: Tensor  # [objects]: in the table
    repeats: Tensor | None  # [tokens]: each token's object, if some image has several questions


@dataclass(frozen=True, kw_only=True)
class Candidates(TypedBatch):
    """What can be copied: the words that were read and their corrections, or else the words' parts."""

    rows: Tensor  # [words]: in the table; a correction or a part has the row of the word that was read
    edits: Tensor  # [words]: 0 for a word as it was read
    breaks: Tensor  # [words]: see `Candidate`
    grid: Grid  # [samples, most words]
    place: Tensor  # [samples, most words]: in the reading order; -1 for none
    writes: Tensor | None  # [samples, most words]: the first choice that writes the same text; only for answering


@dataclass(frozen=True, kw_only=True)
class Steps(TypedBatch):
    """The decoding steps of the right answers. Only the right choices are listed."""

    grid: Grid  # [samples, most steps]
    previous: Tensor  # [samples, most steps]: the choice before each step
    right: Tensor  # [2, right choices]: step in the batch, and choice
    worth: Tensor  # [right choices]: from 0 to 1

    def targets(self, scores: Tensor) -> Tensor:
        """Each choice's worth, in the shape of `scores`: [steps, vocabulary + most words]."""
        return scores.new_zeros(scores.shape).index_put_((self.right[0], self.right[1]), self.worth)


@dataclass(frozen=True, kw_only=True)
class Fields(TypedBatch):
    """Questions that only the decoder sees. The inputs' samples are then pages, and the steps' are questions."""

    page: Tensor  # [questions]: the sample that each is asked of
    pieces: Tensor  # [pieces]: of the words that say what is asked
    starts: Tensor  # [questions]: where its pieces begin


@dataclass(frozen=True, kw_only=True)
class M4CBatch(TypedBatch):
    tables: Tables
    text: Text
    objects: Objects
    words: Candidates
    steps: Steps | None  # only for training
    joint: Grid  # of all tokens: text, objects, words and steps
    read: Grid  # of those whose final states are needed: words and steps
    count: int  # of the steps
    candidates: list[list[Candidate]]  # each sample's; only for answering
    fields: Fields | None = None  # if a page is read once for all its questions
    padded: bool = False

    def by_question(self, rows: Tensor) -> Tensor:
        """[samples, ...] -> [questions, ...]"""
        if self.fields is None:
            return rows
        return F.embedding(self.fields.page, rows.flatten(1)).unflatten(1, rows.shape[1:])  # sums in a fixed order
