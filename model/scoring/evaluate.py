"""Answers questions from a store, and scores the answers."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from m4c.model.data.examples import match_images
from m4c.model.data.training import validation_questions
from m4c.model.networks.network import Prediction
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel, check_features
from m4c.model.saved.load import load_model
from m4c.model.saved.notes import public_name, text_settings
from m4c.model.scoring.answerer import Answerer, answers_of
from m4c.model.scoring.coverage import coverage
from m4c.model.scoring.metrics import score
from m4c.model.scoring.settings import Metric
from m4c.model.scoring.thresholds import describe_thresholds, thresholds
from m4c.model.training.processes import join
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.outputs import check_output, output_file
from m4c.pipeline.formats.labels import describe_labels
from m4c.pipeline.formats.predictions import write_predictions
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    model: SavedModel
    store: Store
    questions: list[Question]
    predictions: list[Prediction | None]  # None where the image could not be read
    metric: Metric
    scores: dict[str, Any]


def run_evaluation(
    params: Params, model: str | PathLike[str], features: Path, questions: Path | None, outputs: Sequence[Path] = ()
) -> Evaluation:
    """Without `questions`, those that validated the model. The caller's `outputs` are refused if they are inputs."""
    saved, store = load_model(model, params), Store(features)
    for path in outputs:
        check_output(path, [model, features, questions, *saved.files])
    check_features(saved.recipes, store, f"the model {model}")
    if questions:
        return score_model(params, saved, store, match_images(read_questions(questions), store))
    return score_model(params, saved, store, validation_questions(saved.training.get("validation"), store))


def score_model(params: Params, saved: SavedModel, store: Store, asked: list[Question]) -> Evaluation:
    processes = join(params.run.device)
    unreadable = sum(question.image not in store for question in asked)
    covered = coverage([(question, store) for question in asked], saved.network if "ocr" in saved.recipes else None)
    if processes.first:
        if unreadable:
            say(
                f"{unreadable} questions are about images that are unreadable or not in the store. They count as wrong."
            )
        for note in filter(None, [describe_labels(asked), covered.warning]):
            say(note)
    predictions = Answerer(saved.network, params.evaluate, processes).answer_all(asked, store, list(saved.recipes))
    metric = saved.metric if params.evaluate.metric == "auto" else params.evaluate.metric
    scores = score(asked, answers_of(predictions), metric)
    scores |= {"coverage": covered.share, "unreadable": unreadable}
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
    if metrics and os.path.realpath(metrics) == os.path.realpath(predictions):
        raise UserError(f"--predictions and --metrics both name {metrics}. Give each a file of its own.")
    done = run_evaluation(params, model, features, questions, [predictions, *([metrics] if metrics else [])])
    rows = thresholds(done.questions, done.predictions, done.metric)
    result = {"model": os.fspath(model)} | done.scores | {"thresholds": rows}
    if join(params.run.device).first:
        answers = [answer or "" for answer in answers_of(done.predictions)]
        with output_file(predictions) as temporary:
            write_predictions(temporary, done.questions, answers, predictions.suffix or ".json")
        if metrics:  # with the settings that the model was made with, which params.yaml may no longer hold
            about = {"name": public_name("model", os.fspath(model))} | done.model.network.settings.in_use()
            for _, section, key in text_settings(about):
                section[key] = public_name(key, section[key])
            with output_file(metrics) as temporary:
                temporary.write_text(json.dumps(result | {"model": about}, indent=2) + "\n")
        if rows:
            say(describe_thresholds(rows))
    return result | {"predictions": str(predictions)}
