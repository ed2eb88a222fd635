"""Runs a network on questions."""

import itertools
from collections.abc import Iterator, Sequence

import torch
from tqdm import tqdm

from m4c.model.data.examples import Item, read_examples
from m4c.model.data.feeds import ReplayedAnswers
from m4c.model.data.loader import to_device
from m4c.model.networks.network import Example, Network, Prediction
from m4c.model.networks.replay import choose_execution
from m4c.model.networks.windows import best_of, in_turns, views
from m4c.model.scoring.calibration import calibrated
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.precision import autocast
from m4c.model.training.processes import Processes
from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Stage


class Answerer:
    """A network on its device, in its precision. Validation, `evaluate`, `predict` and `ask` all answer through it."""

    def __init__(self, network: Network, settings: EvaluateSettings, processes: Processes) -> None:
        self.execution, self.processes = settings.execution, processes
        self.batch_size = settings.batch_size
        self.dtype = choose_dtype(settings.precision, processes.device)
        self.network = network.eval().to(processes.device).for_answering(self.dtype)

    def answer(self, examples: Sequence[Example]) -> list[Prediction]:
        windows = [own if len(own := self.network.windows(example)) > 1 else [] for example in examples]
        turns = in_turns(windows)
        found: list[list[Prediction]] = [[] for _ in examples]
        for (index, _), prediction in zip(turns, self._answer_each(views(examples, turns)), strict=True):
            found[index].append(prediction)
        chosen = [best_of(own, answers) if own else answers[0] for own, answers in zip(windows, found, strict=True)]
        return self._calibrated(examples, chosen)

    def _answer_each(self, examples: Iterator[Example]) -> Iterator[Prediction]:
        device = self.processes.device
        while group := list(itertools.islice(examples, self.batch_size)):
            for portion in self.network.portions(group, device):
                with torch.no_grad(), autocast(device, self.dtype):
                    predictions = self.network.answer(to_device(self.network.batcher(portion, None), device))
                yield from predictions

    def _calibrated(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> list[Prediction]:
        pairs = zip(examples, predictions, strict=True)
        return [calibrated(prediction, example.record.ocr, self.network.calibration) for example, prediction in pairs]

    def answer_all(
        self, questions: Sequence[Question], store: Store, stages: Sequence[Stage]
    ) -> list[Prediction | None]:
        """None for a question whose image is not in the store. Each question goes to exactly one process."""
        order = sorted((i for i, q in enumerate(questions) if q.image in store), key=lambda i: questions[i].image)
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        own: dict[int, Prediction] = {}
        rank, count = self.processes.rank, self.processes.count
        mine = batches[rank::count]
        answered = self._answer_groups([[(questions[index], store) for index in batch] for batch in mine], stages)
        shown = tqdm(mine, "answer", leave=False, disable=True if rank else None)
        for batch, predictions in zip(shown, answered, strict=True):
            own.update(zip(batch, predictions, strict=True))
        found = {index: prediction for part in self.processes.gather(own) for index, prediction in part.items()}
        return [found.get(index) for index in range(len(questions))]

    def _answer_groups(self, groups: Sequence[Sequence[Item]], stages: Sequence[Stage]) -> Iterator[list[Prediction]]:
        device = self.processes.device
        execution = choose_execution(self.execution, self.network, device, len(groups))
        if execution != "plain" and self.processes.count == 1:
            read = [read_examples(group, ["ocr"]) for group in groups]
            if all(len(self.network.windows(example)) <= 1 for group in read for example in group):
                replayed = ReplayedAnswers(self.network, device, self.dtype, execution)
                return map(self._calibrated, read, replayed(groups, stages))
        return (self.answer(read_examples(group, stages)) for group in groups)


def answers_of(predictions: Sequence[Prediction | None]) -> list[str | None]:
    return [prediction.answer if prediction else None for prediction in predictions]
