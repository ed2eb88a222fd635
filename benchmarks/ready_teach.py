"""The ready model labels receipts, and M4C trains on its answers. Both are scored on the true labels of others."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from benchmarks.extract import ROOT
from benchmarks.ready_sets import SCORED_DOCUMENTS, Asked, by_image, data_folder
from benchmarks.timing import Options, Result
from m4c.model import Model
from m4c.model.scoring.metrics import score

RECEIPTS = 150
MIN_CONFIDENCE = 0.3
STUDENT = ["regions.detector=none", "model.max_ocr=200"]


def run(options: Options) -> Result:
    data, images = data_folder(options), options.scratch / "receipts"
    unlabelled = by_image(data, "sroie", "train")[: options.limit or RECEIPTS]
    images.mkdir()
    for asked in unlabelled:
        (images / asked.path.name).symlink_to(asked.path)

    def m4c(*arguments: object, settings: Sequence[str] = ()) -> tuple[dict[str, Any], float]:
        changes = [f"--set={change}" for change in (*settings, f"run.device={options.device}")]
        command, start = [sys.executable, ROOT / "cli.py", *arguments, *changes, "--json"], time.perf_counter()
        printed = subprocess.check_output(list(map(str, command)), cwd=options.scratch)
        return json.loads(printed), time.perf_counter() - start

    asks = [f"--ask={text}" for text in dict.fromkeys(q.text for asked in unlabelled for q in asked.questions)]
    labels, labelling = m4c(
        "predict", "--model=ready", "--images", images, *asks, "--min-confidence", MIN_CONFIDENCE, "--out=labels.csv"
    )
    m4c("extract", "--images", images, settings=STUDENT)
    _, training = m4c("train", "--train=labels.csv", "--out=student", settings=STUDENT)
    scored = by_image(data, "sroie", "val")[:SCORED_DOCUMENTS]
    teacher = measure(Model.load("ready", options.device, cache=False), scored)
    student = measure(Model.load(options.scratch / "student", options.device, cache=False), scored)
    return {
        "ratio": teacher["seconds"] / student["seconds"],
        "baseline_seconds": teacher["seconds"],
        "ours_seconds": student["seconds"],
        "teacher": teacher,
        "student": student,
        "receipts": len(unlabelled),
        "labels": labels["questions"] - labels["doubtful"],
        "doubtful": labels["doubtful"],
        "labelling_seconds": labelling,
        "training_seconds": training,
    }


def measure(model: Model, scored: Sequence[Asked]) -> Result:
    """The seconds are those of a new receipt with all its questions, OCR included."""
    model.ask(scored[-1].path, "What is the total?")
    start = time.perf_counter()
    answers = [a.answer for asked in scored for a in model.ask(asked.path, [q.text for q in asked.questions])]
    seconds = (time.perf_counter() - start) / len(scored)
    scores = score([question for asked in scored for question in asked.questions], answers)
    return {"seconds": seconds, "accuracy": scores["accuracy"], "anls": scores["anls"]}
