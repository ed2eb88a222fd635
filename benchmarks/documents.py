"""M4C trained with the `documents` preset on a set's `train.jsonl`, and scored on its `val.jsonl`."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.extract import ROOT
from benchmarks.ready_sets import Asked, by_image, data_folder
from benchmarks.timing import Options, Result
from m4c.model import Answer, Model
from m4c.model.scoring.metrics import is_unanswerable, score
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.reader import Store

SURE = 0.9
OTHER_QUESTIONS = ["Who is the cashier?", "What is the table number?"]  # that no receipt was labelled for


@dataclass(frozen=True, kw_only=True)
class Trained:
    model: Model
    store: Store
    training: list[Asked]
    validation: list[Asked]
    seconds: float  # of training

    def answers(self, asked: Asked, texts: Sequence[str] = ()) -> list[Answer]:
        record = self.store.read(asked.path.name, list(self.model.saved.recipes))
        return self.model.answer(record, texts or [question.text for question in asked.questions])


def trained(options: Options, dataset: str) -> Trained:
    """On all training images, or the first `--limit` by name. A tenth of those choose the checkpoint and calibrate."""
    data, labels = data_folder(options), options.scratch / "labels.jsonl"
    training = by_image(data, dataset, "train")[: options.limit]
    rows = [{"image": q.image, "question": q.text, "answers": q.answers} for one in training for q in one.questions]
    labels.write_text("".join(json.dumps(row) + "\n" for row in rows))
    m4c(options, "extract", "--preset=documents", "--images", data / dataset / "images")
    seconds = m4c(options, "train", "--preset=documents", "--train", labels)["seconds"]
    return Trained(
        model=Model.load(options.scratch / "runs/model", options.device),
        store=Store(options.scratch / "runs/features"),
        training=training,
        validation=by_image(data, dataset, "val"),
        seconds=seconds,
    )


def m4c(options: Options, *arguments: str | Path | float) -> dict[str, Any]:
    command = [sys.executable, ROOT / "cli.py", *arguments, f"--set=run.device={options.device}", "--json"]
    return json.loads(subprocess.check_output(list(map(str, command)), cwd=options.scratch))


def run(options: Options, dataset: str) -> Result:
    done = trained(options, dataset)
    pairs = [pair for one in done.validation for pair in zip(one.questions, done.answers(one), strict=True)]
    present = [(question, answer) for question, answer in pairs if not is_unanswerable(question.answers)]
    absent = [answer.status == "no answer" for question, answer in pairs if is_unanswerable(question.answers)]
    sure = [is_right(answer.answer, question) for question, answer in pairs if answer.confidence >= SURE]
    others = [answer.status == "no answer" for one in done.validation for answer in done.answers(one, OTHER_QUESTIONS)]

    shops = {_shop(asked.questions) for asked in done.training}
    seen = {asked.path.name: _shop(asked.questions) in shops for asked in done.validation if _shop(asked.questions)}
    groups = defaultdict(list)
    for question, answer in pairs:
        shop = [f"{'seen' if seen[question.image] else 'unseen'} shops"] if question.image in seen else []
        for group in filter(None, ["all", question.kind, *shop]):
            groups[group].append(is_right(answer.answer, question))
    return {
        "training_images": len(done.training),
        "training_seconds": done.seconds,
        "right": {group: {"share": fmean(marks), "questions": len(marks)} for group, marks in groups.items()},
        "accuracy": score([question for question, _ in pairs], [answer.answer for _, answer in pairs])["accuracy"],
        "answerable_anls": score([q for q, _ in present], [answer.answer for _, answer in present])["anls"],
        "absent_found": fmean(absent) if absent else None,
        "other_questions_declined": fmean(others),
        "sure": len(sure) / len(pairs),
        "right_when_sure": fmean(sure) if sure else None,
    }


def is_right(answer: str, question: Question) -> bool:
    """By letters and digits, since these sets' labels space and punctuate as they like."""
    return _letters(answer) in map(_letters, question.answers)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _shop(questions: Sequence[Question]) -> str:
    return next((_letters(question.answers[0]) for question in questions if question.kind == "company"), "")


sroie, wildreceipt, funsd = (partial(run, dataset=name) for name in ("sroie", "wildreceipt", "funsd"))
