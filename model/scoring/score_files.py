"""`m4c score`: a file of predictions against a file of questions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from m4c.model.scoring.metrics import score
from m4c.model.scoring.settings import Metric
from m4c.pipeline.formats.predictions import read_predictions
from m4c.pipeline.formats.questions import read_questions


def score_files(questions: Path, predictions: Path, metric: Metric = "auto") -> dict[str, Any]:
    """The two may be one file, in which `predict` has put its answers beside the true ones."""
    asked = read_questions(questions)
    answers = read_predictions(predictions, asked)
    if questions.samefile(predictions):  # a row without a true answer would be scored against itself
        asked = [replace(question, answers=()) if question.model_labelled else question for question in asked]
    return score(asked, answers, metric)
