"""Pairs questions with the records of their images."""

import os
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from torch.utils.data import Dataset

from m4c.model.networks.network import Example
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.keys import image_hash
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Record, Stage

MOST_ABSENT = 0.1  # of the images; more than this means the wrong store, not a few dead links
PHOTOS_COMPARED = 20

Item = tuple[Question, Store]


class StoreDataset(Dataset[Example]):
    """A store as a PyTorch data set: each item is an `Example`, with a `question` and its image's `record`.

    Questions about images that could not be read are left out. Records differ in size, so give the `DataLoader` a
    `collate_fn`. Workers may be forked or spawned.
    """

    def __init__(
        self, store: str | PathLike[str], questions: str | PathLike[str], stages: Sequence[Stage] | None = None
    ) -> None:
        self.store = Store(Path(store))
        self.stages = stages
        self.questions = answerable(read_questions(Path(questions)), self.store)

    def __len__(self) -> int:
        return len(self.questions)

    def __getitem__(self, index: int) -> Example:
        question = self.questions[index]
        return Example(question, self.store.read(question.image, self.stages))


def match_images(questions: Sequence[Question], store: Store) -> list[Question]:
    """Every question, with its image spelled as in the store. Absent images are named, and too many are an error."""
    matches = match_names((question.image for question in questions), [*store.names, *store.failures])
    absent, named = len(matches.missing), len(matches.missing) + len(matches.found)
    unreadable = [name for name in matches.found.values() if name in store.failures]
    lacks = f"The store {store.path} lacks {absent:,} of the {named:,} images that the questions name"
    if absent > max(1, MOST_ABSENT * named) or 2 * absent > named:
        raise UserError(
            f"{lacks}: {matches.describe_missing()}. Extract those images, or name the right store with --features."
        )
    if 2 * (absent + len(unreadable)) > named:
        raise UserError(
            f"{len(unreadable):,} of the {named:,} images that the questions name could not be read, such as "
            f"{unreadable[0]!r}: {store.failures[unreadable[0]]}. Replace them, and run `m4c extract` again."
        )
    _check_same_photos(matches.found, store)
    if absent:
        say(f"{lacks}: {matches.describe_missing()}.")
    return matches.renamed(questions)


def _check_same_photos(found: dict[str, str], store: Store) -> None:
    """`val/1.jpg` matches `1.jpg` in a store of `train/` too. Where the file is at hand, its content tells."""
    shortened = [(given, name) for given, name in found.items() if given.count("/") > name.count("/") and name in store]
    for given, name in shortened[:: 1 + len(shortened) // PHOTOS_COMPARED]:
        if os.path.isfile(given) and store.image_hash(name) not in ("", image_hash(Path(given))):
            raise UserError(
                f"The questions name {given}, which is not the photo that the store {store.path} holds as {name}. "
                "Extract its folder, or name the right store with --features."
            )
    if shortened:
        say(f"Names such as {shortened[0][0]} are taken to mean the store's {shortened[0][1]}.")


def answerable(questions: Sequence[Question], store: Store) -> list[Question]:
    """The questions whose image is in the store, spelled as it is there."""
    return [question for question in match_images(questions, store) if question.image in store]


def read_examples(items: Sequence[Item], stages: Sequence[Stage]) -> list[Example]:
    """Questions about one image share its record."""
    records: dict[tuple[int, str], Record] = {}
    for question, store in items:
        if (id(store), question.image) not in records:
            records[id(store), question.image] = store.read(question.image, stages)
    return [Example(question, records[id(store), question.image]) for question, store in items]
