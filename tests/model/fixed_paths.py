"""Trains and answers in each of M4C's ways, for the tests that hold them to the plain one on a CPU and on a GPU."""

import torch

from m4c.model.data.feeds import ReplayedAnswers, TrainingFeed
from m4c.model.data.loader import Updates
from m4c.model.networks.network import Example
from m4c.model.scoring.answerer import Answerer
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.optimiser import Optimiser
from m4c.model.training.processes import Processes
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.writer import write_store
from tests.model.seeded_m4c import recipe_params, started, varied_examples

STAGES = ("ocr", "regions", "words")
NO_DROPOUT = ["model.m4c.dropout=0", "model.m4c.attention_dropout=0"]


class Trial:
    def __init__(self, folder, recipe, device, *changes):
        self.params = recipe_params(folder, recipe, *NO_DROPOUT, "train.batch_size=8", *changes)
        self.processes, self.examples = Processes(torch.device(device)), varied_examples()
        if not (folder / "store").exists():
            records = {example.question.image: example.record for example in self.examples}
            write_store(folder / "store", records.items(), dict.fromkeys(STAGES, Recipe(settings={}, identity={})))
        store = Store(folder / "store")
        self.items = [(example.question, store) for example in self.examples]
        self.network = started(self.params, self.examples).to(device)

    def train(self, steps=6, execution="plain", lr=3e-3):
        """Each update's loss and gradient norm. The batches are kept in `self.batches`."""
        updates = Updates(self.items, STAGES, self.network.batcher, self.params.train, self.processes)
        feed = TrainingFeed(self.network, updates, execution)
        self.optimiser = Optimiser(self.network, self.params.train, self.processes, execution, feed.tables)
        self.batches = list(feed(range(steps)))
        return torch.stack([torch.stack(self.optimiser.update(batches, lr)) for batches in self.batches]).cpu()

    def answers(self, execution="plain", size=5):
        answerer = Answerer(self.network, EvaluateSettings(precision="fp32"), self.processes)
        groups = [self.items[start : start + size] for start in range(0, len(self.items), size)]
        if execution == "plain":
            return answerer.answer([Example(question, store.read(question.image)) for question, store in self.items])
        replayed = ReplayedAnswers(answerer.network, self.processes.device, torch.float32, execution)
        return [prediction for group in replayed(groups, STAGES) for prediction in group]


def assert_same_answers(found, expected):
    assert [p.words for p in found] == [p.words for p in expected]
    torch.testing.assert_close([p.confidence for p in found], [p.confidence for p in expected], rtol=1e-3, atol=1e-9)
