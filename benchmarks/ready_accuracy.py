"""The ready model's ANLS beside stock SmolVLM's, and how well it abstains and judges itself."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from benchmarks.ready_sets import SETS, Asked, held_out
from benchmarks.ready_stock import Stock
from benchmarks.timing import Options, Result
from m4c.model import Answer, Model
from m4c.model.scoring.metrics import accuracy, anls, is_unanswerable

KEPT = Path(os.environ.get("M4C_STOCK_ANSWERS", "runs/stock-answers"))  # they take 20 seconds an image
SURE = 0.9


@dataclass(frozen=True)
class Row:
    asked: Asked
    truths: Sequence[str]
    ours: Answer
    stock: str | None  # it is not asked the unanswerable questions


def run(options: Options) -> Result:
    model, stock, rows = Model.load("ready", options.device), Stock(options.device), []
    for asked in tqdm(list(held_out(options)), "images"):
        texts = [question.text for question in asked.questions if not is_unanswerable(question.answers)]
        theirs = stock.kept_answers(asked.path, texts, KEPT / f"{asked.dataset}--{asked.path.name}.json")
        ours = model.ask(asked.path, [question.text for question in asked.questions])
        rows += [Row(asked, q.answers, a, theirs.get(q.text)) for q, a in zip(asked.questions, ours, strict=True)]
    return summary(rows)


def summary(rows: Sequence[Row]) -> Result:
    """Abstaining on an answerable question scores 0."""
    sets = {
        name: _compare([row for row in rows if row.asked.dataset == name and row.stock is not None]) for name in SETS
    }
    means = {side: fmean(scores[side] for scores in sets.values()) for side in ("ours_anls", "stock_anls")}
    error = np.linalg.norm([scores["difference_error"] for scores in sets.values()]) / len(sets)
    lacking = [row.ours.status == "no answer" for row in rows if is_unanswerable(row.truths)]
    present = [row.ours.status == "no answer" for row in rows if not is_unanswerable(row.truths)]
    sure = [accuracy(row.ours.answer, row.truths) for row in rows if row.ours.confidence >= SURE]
    return {
        **sets,
        **means,
        "difference_error": float(error),
        "unanswerable": len(lacking),
        "abstained_on_unanswerable": fmean(lacking) if lacking else None,
        "abstained_on_answerable": fmean(present),
        "questions": len(rows),
        "sure": len(sure) / len(rows),
        "right_when_sure": fmean(sure) if sure else None,
    }


def _compare(rows: Sequence[Row]) -> Result:
    """The standard error is that of the difference, with each image's questions as one sample."""
    marks = np.array([(anls(row.ours.answer, row.truths), anls(row.stock, row.truths)) for row in rows])
    images, image_of = np.unique([row.asked.path.name for row in rows], return_inverse=True)
    leads = marks[:, 0] - marks[:, 1]
    return {
        "images": len(images),
        "questions": len(rows),
        "ours_anls": float(marks[:, 0].mean()),
        "stock_anls": float(marks[:, 1].mean()),
        "difference_error": float(np.linalg.norm(np.bincount(image_of, leads - leads.mean())) / len(rows)),
    }
