"""What a training run learns from: questions paired with their stores, and the slice that validates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from m4c.model.data.examples import Item, answerable, hold_out, read_examples
from m4c.model.networks import network_class
from m4c.model.networks.network import Corpus, Network
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel, check_features
from m4c.model.training.processes import Processes
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Stage

SAMPLE = 300  # training questions that are looked at before training


@dataclass(frozen=True, kw_only=True)
class Data:
    stores: list[Store]  # the first holds the validation images
    items: list[Item]
    first_file: list[Question]  # the training questions of the first file, whose answers make the vocabulary
    validation: list[Question]
    source: dict[str, Any]  # where `evaluate` finds the validation questions again
    left_out: int


def read_data(features: Sequence[Path], train: Sequence[Path], val: Path | None, val_share: float) -> Data:
    if len(features) not in (1, len(train)):
        raise UserError(f"There are {len(features)} stores for {len(train)} --train files. Give one, or one for each.")
    stores = [Store(path) for path in features]
    paired = stores * (len(train) // len(stores))
    files = [read_questions(path) for path in train]
    usable = [[q for q in answerable(file, store) if q.answers] for file, store in zip(files, paired, strict=True)]
    left_out = sum(map(len, files)) - sum(map(len, usable))
    for path, questions in zip(train, usable, strict=True):
        if not questions:
            raise UserError(f"No question in {path} has an answer to learn from. Add an `answer` column.")
    if left_out:
        say(f"{left_out} training questions are left out: they have no answer, or their image is unreadable or absent.")
    held = set() if val else hold_out(usable[0], val_share)
    validation = [q for q in (read_questions(val) if val else usable[0]) if q.answers and (val or q.image in held)]
    if not validation:
        raise UserError(f"No question in {val} has an answer, so it cannot validate. Leave --val out, or add answers.")
    answerable(validation, stores[0])
    asked = set() if val else {(q.image, q.text) for q in validation}  # another store may hold the same photos
    items = [(q, store) for file, store in zip(usable, paired, strict=True) for q in file]
    items = [(q, store) for q, store in items if (q.image, q.text) not in asked]
    return Data(
        stores=stores,
        items=[(q, store) for q, store in items if store.path != stores[0].path or q.image not in held],
        first_file=[question for question in usable[0] if question.image not in held],
        validation=validation,
        source={"file": (val or train[0]).as_posix(), "images": sorted(held)},
        left_out=left_out,
    )


def feature_recipes(params: Params, stores: list[Store], earlier: SavedModel | None) -> dict[Stage, Recipe]:
    """How the features that the network will read were made. Every store must agree on that."""
    first, name = stores[0], params.model.network
    stages = list(earlier.recipes) if earlier else network_class(name).stages(params.model, first.stages)
    if earlier:
        check_features(earlier.recipes, first)
    for stage in stages:
        if stage not in first.stages:
            raise UserError(f"The store {first.path} has no `{stage}` stage, which {name} needs. Extract with it on.")
    recipes = {stage: first.recipes[stage] for stage in stages}
    for store in stores[1:]:
        check_features(recipes, store, str(first.path))
    return recipes


def check_learnable(network: Network, data: Data, stages: list[Stage], processes: Processes) -> None:
    """An answer that the network has no way to write teaches it nothing."""
    examples = read_examples(_sample(data), stages)
    lost = sum(not network.batcher([example], np.random.default_rng(0))["count"] for example in examples)
    if lost == len(examples):
        raise UserError(
            "The training answers are neither among the OCR words nor in the vocabulary. Look at the words with "
            "`m4c report --features STORE`, or set model.answers_min_count=1."
        )
    if lost and processes.first:
        say(
            f"About {lost / len(examples):.0%} of the training answers cannot be written from the words and vocabulary."
        )


def _sample(data: Data) -> list[Item]:
    return data.items[:: 1 + len(data.items) // SAMPLE]


def make_corpus(params: Params, data: Data, stages: list[Stage]) -> Corpus:
    def word_vectors(words: Sequence[str]) -> np.ndarray:
        from m4c.pipeline.stages import words as vectors  # M4C never asks, so it needs no FastText file

        return vectors.load(params.words, "cpu", 1).vectors(words)

    # An image without words cannot show whether the words have boxes.
    records = (store.read(question.image, stages) for question, store in data.items)
    question, store = data.items[0]
    sample = next((r for r in records if not r.ocr or r.ocr.tokens), store.read(question.image, stages))
    return Corpus(
        questions=[question for question, _ in data.items],
        vocabulary_questions=data.first_file,
        sample=sample,
        records=(store.read(question.image, stages) for question, store in _sample(data)),
        fc7=data.stores[0].fc7() if "regions" in stages else None,
        word_vectors=word_vectors,
    )
