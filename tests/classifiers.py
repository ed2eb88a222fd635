"""Tiny whole-answer networks, and examples for them."""

import numpy as np
import torch

from m4c.model.networks import network_class
from m4c.model.networks.network import Corpus, Example
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.records import Ocr, Record, Regions, Words

SIX = ["ramen", "updn", "ban", "qcg", "rn", "mac"]
ALL = [*SIX, "question-only", "lorra"]
WORDS = ["what", "colour", "is", "the", "cube", "left", "of", "sign"]
ANSWERS = ["red", "blue", "2", "yes"]
WIDTH = 12


def record(rng, objects, tokens=(), grid=False):
    regions = Regions(
        boxes=np.sort(rng.random((objects, 2, 2), np.float32), 1).reshape(objects, 4),
        labels=["thing"] * objects,
        scores=np.ones(objects, np.float32),
        appearance=rng.normal(size=(objects, WIDTH)).astype(np.float16),
        word_appearance=np.zeros((len(tokens), WIDTH), np.float16),
        size=(64, 48),
        grid=rng.normal(size=(4, 6)).astype(np.float16) if grid else None,
    )
    count = len(tokens)
    ocr = Ocr(tokens=list(tokens), boxes=None, confidences=np.ones(count), lines=np.zeros(count), size=None)
    words = Words(fasttext=rng.normal(size=(count, 300)).astype(np.float32), phoc=np.zeros((count, 76), np.uint8))
    return Record(ocr=ocr, regions=regions, words=words)


def examples(objects, lengths, seed=0, grid=False):
    """One example for each pair of a number of objects and a question's length."""
    rng = np.random.default_rng(seed)
    made = []
    for index, (count, length) in enumerate(zip(objects, lengths, strict=True)):
        text, answers = " ".join(rng.choice(WORDS, length)), (ANSWERS[index % len(ANSWERS)],)
        question = Question(id=index, image=f"{index}.jpg", text=text, answers=answers)
        made.append(Example(question, record(rng, count, ["stop", "Red", "exit"][: index % 4], grid)))
    return made


def corpus(made, fc7=None):
    questions = [example.question for example in made]
    return Corpus(
        questions=questions,
        vocabulary_questions=questions,
        sample=made[0].record,
        fc7=fc7,
        word_vectors=lambda words: np.random.default_rng(1).normal(size=(len(words), 300)),
    )


def tiny_network(name, made, fc7=None, **changes):
    own = {"width": 16, "joint_width": 20, "glimpses": 2, "reasoning_steps": 3, "neighbours": 5, "spatial_grid": 3}
    settings = ModelSettings(
        network=name, answers_min_count=1, max_ocr=4, classifier=own | {"dropout_scale": 0} | changes
    )
    torch.manual_seed(0)
    return network_class(name).start(settings, corpus(made, fc7))


def training_batch(network, made):
    return network.batcher(made, np.random.default_rng(0))
