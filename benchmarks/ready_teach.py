"""The ready model labels receipts, and M4C trains on its answers. Both are scored on the true labels of others."""

import time
from collections.abc import Sequence

from benchmarks.documents import m4c
from benchmarks.ready_sets import SCORED_DOCUMENTS, Asked, by_image, data_folder
from benchmarks.timing import Options, Result
from m4c.model import Model
from m4c.model.scoring.metrics import score

RECEIPTS = 150
MIN_CONFIDENCE = 0.3


def run(options: Options) -> Result:
    data, images = data_folder(options), options.scratch / "receipts"
    unlabelled = by_image(data, "sroie", "train")[: options.limit or RECEIPTS]
    images.mkdir()
    for asked in unlabelled:
        (images / asked.path.name).symlink_to(asked.path)

    asks = [f"--ask={text}" for text in dict.fromkeys(q.text for asked in unlabelled for q in asked.questions)]
    start, doubt = time.perf_counter(), f"--min-confidence={MIN_CONFIDENCE}"
    labels = m4c(options, "predict", "--model=ready", "--images", images, *asks, doubt, "--out=labels.csv")
    labelling = time.perf_counter() - start
    m4c(options, "extract", "--preset=documents", "--images", images)
    training = m4c(options, "train", "--preset=documents", "--train=labels.csv", "--out=student")["seconds"]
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
