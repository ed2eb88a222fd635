"""Short seeded trainings of both recipes, on questions that use corrections, near matches and shared images."""

import random
from dataclasses import replace
from unittest import mock

import numpy as np
import torch

from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.network import Corpus, Example
from m4c.model.params import Params
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.formats.question import Question
from tests.model.tiny import QUESTIONS, tiny_encoder, tiny_record

TINY_PAPER = ["model.m4c.question_layers=1", "model.m4c.joint_layers=2", "model.m4c.width=16", "model.m4c.heads=2"]
RECIPES = {"default": (None, ["model.m4c.joint_layers=2"]), "paper": ("paper", TINY_PAPER)}


def varied_examples(images=12):
    """Two questions about each image. The first image has no words, and every fifth no objects."""
    rng, chance, examples = np.random.default_rng(0), random.Random(0), []
    words = ["Joe's", "1,000", "STOP", "stoop", "coca", "Cola", "cocacola", "TOTAL:", "x" * 30, "東京", ""]
    for index in range(images):
        record = tiny_record(chance.choices(words, k=2 * index), rng, index % 5)
        for text in chance.sample(QUESTIONS, 2):
            answers = chance.choices(["stop", "coca cola", "yes", "joe's total", "1,000", f"1,{index:03}"], k=2)
            question = Question(id=len(examples), image=f"{index}.jpg", text=text, answers=tuple(answers))
            question = replace(question, public_dataset="textvqa")
            examples.append(Example(question, record))
    return examples


def started(params, examples, kind=M4C):
    questions, records = [example.question for example in examples], [example.record for example in examples]
    corpus = Corpus(
        questions=questions,
        vocabulary_questions=questions,
        sample=records[-1],
        records=records,
        fc7=None,
        word_vectors=lambda words: np.ones((len(words), 300)),
    )
    torch.manual_seed(0)
    return kind.start(params.model, corpus)


def recipe_params(folder, recipe, *changes):
    preset, sizes = RECIPES[recipe]
    encoder = f"model.m4c.encoder={tiny_encoder(folder / 'encoder')}"
    return load_settings(Params, preset, [encoder, *sizes, "model.m4c.steps=12", "train.precision=fp32", *changes])[0]


def scores_of(network, batch):
    """The scores that `forward` hands to the loss: [steps, vocabulary + most words]."""
    with mock.patch.object(network.recipe, "loss", wraps=network.recipe.loss) as loss:
        network(batch)
    return loss.call_args.args[0]


def asked(*answers, index=0):
    return Question(id=index, image=f"{index}.jpg", text=QUESTIONS[index % 3], answers=answers)
