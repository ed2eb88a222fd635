"""Answers questions from a store, and scores the answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tqdm import tqdm

from m4c.model.data.examples import answerable, read_examples
from m4c.model.data.loader import to_device
from m4c.model.networks.network import Example, Network, Prediction
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel, check_features
from m4c.model.scoring.metrics import can_spell, score
from m4c.model.scoring.settings import EvaluateSettings, Metric
from m4c.model.training.optimiser import autocast
from m4c.model.training.processes import Processes, join
from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import write_json
from m4c.pipeline.formats.predictions import write_predictions
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Stage


class Answerer:
    """A network on its device, in its precision. Validation, `evaluate`, `predict` and `ask` all answer through it."""

    def __init__(self, network: Network, settings: EvaluateSettings, processes: Processes) -> None:
        self.batch_size, self.processes = settings.batch_size, processes
        self.dtype = choose_dtype(settings.precision, processes.device)
        self.network = network.eval().to(processes.device).for_answering(self.dtype)

    def answer(self, examples: Sequence[Example]) -> list[Prediction]:
        device = self.processes.device
        with torch.no_grad(), autocast(device, self.dtype):
            return self.network.answer(to_device(self.network.batcher(examples, None), device))

    def answer_all(
        self, questions: Sequence[Question], store: Store, stages: Sequence[Stage]
    ) -> list[Prediction | None]:
        """None for a question whose image is not in the store. Each question goes to exactly one process."""
        order = sorted((i for i, q in enumerate(questions) if q.image in store), key=lambda i: questions[i].image)
        batches = [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]
        own: dict[int, Prediction] = {}
        rank, count = self.processes.rank, self.processes.count
        for batch in tqdm(batches[rank::count], "answer", leave=False, disable=True if rank else None):
            examples = read_examples([(questions[index], store) for index in batch], stages)
            own.update(zip(batch, self.answer(examples), strict=True))
        found = {index: prediction for part in self.processes.gather(own) for index, prediction in part.items()}
        return [found.get(index) for index in range(len(questions))]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    model: SavedModel
    store: Store
    questions: list[Question]
    predictions: list[Prediction | None]  # None where the image could not be read
    metric: Metric
    scores: dict[str, Any]


def run_evaluation(params: Params, model: str | PathLike[str], features: Path, questions: Path | None) -> Evaluation:
    """Without `questions`, those that validated the model."""
    saved, store = SavedModel.load(model), Store(features)
    check_features(saved.recipes, store)
    asked = read_questions(questions) if questions else _validation_questions(saved)
    unreadable = len(asked) - len(answerable(asked, store))
    if unreadable:
        say(f"{unreadable} questions are about images that are unreadable or not in the store. They count as wrong.")
    answerer = Answerer(saved.network, params.evaluate, join(params.run.device))
    predictions = answerer.answer_all(asked, store, list(saved.recipes))
    metric = saved.metric if params.evaluate.metric == "auto" else params.evaluate.metric
    scores = score(asked, answers_of(predictions), metric)
    scores |= {"coverage": _coverage(asked, store), "unreadable": unreadable}
    return Evaluation(model=saved, store=store, questions=asked, predictions=predictions, metric=metric, scores=scores)


def evaluate(
    params: Params,
    model: str | PathLike[str],
    features: Path,
    questions: Path | None,
    *,
    predictions: Path,
    metrics: Path | None = None,
) -> dict[str, Any]:
    if questions and questions.resolve() in [path.resolve() for path in (predictions, metrics) if path]:
        raise UserError(f"{questions} holds the questions, and would be overwritten. Choose another file to write.")
    done = run_evaluation(params, model, features, questions)
    if join(params.run.device).first:
        write_predictions(predictions, done.questions, [answer or "" for answer in answers_of(done.predictions)])
        if metrics:  # with the settings that the model was made with, which params.yaml may no longer hold
            settings = done.model.network.settings
            own = settings.model_dump(exclude={"classifier" if settings.network == "m4c" else "m4c"})
            write_json(metrics, done.scores | {"model": own})
    return done.scores | {"predictions": str(predictions)}


def answers_of(predictions: Sequence[Prediction | None]) -> list[str | None]:
    return [prediction.answer if prediction else None for prediction in predictions]


def _coverage(questions: Sequence[Question], store: Store) -> float | None:
    """The share of the answers that the OCR words can spell. If it is low, a better model will not help much."""
    answered = [question for question in questions if question.answers]
    if "ocr" not in store.stages or not answered:
        return None
    read = {image: store.read(image, ["ocr"]).ocr for image in {q.image for q in answered} if image in store}
    tokens = {image: ocr.tokens for image, ocr in read.items() if ocr}
    return fmean(can_spell(question.answers, tokens.get(question.image, [])) for question in answered)


def _validation_questions(model: SavedModel) -> list[Question]:
    source = model.training.get("validation")
    if not source or not Path(source["file"]).is_file():
        raise UserError("Give the questions with --questions.")
    images = set(source["images"])
    questions = [q for q in read_questions(Path(source["file"])) if not images or q.image in images]
    if not questions:
        raise UserError(f"{source['file']} no longer holds the model's validation questions. Give --questions.")
    return questions
