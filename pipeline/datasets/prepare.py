"""The `prepare` stage: brings a data set into one layout, an `images` folder beside files of questions."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import write_json
from m4c.pipeline.base.outputs import is_ours, output_folder
from m4c.pipeline.datasets.demo import make_demo
from m4c.pipeline.datasets.public import prepare_public
from m4c.pipeline.datasets.settings import PREPARED, DataSettings
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import Row

SUMMARY = "summary.json"


def prepare(settings: DataSettings) -> dict[str, Any]:
    """Fill the prepared folder. It changes only once the new content is whole, and the user's files in it stay."""
    with output_folder(PREPARED, _inputs_inside(settings), ours=_written_without_receipt()) as draft:
        summary = {"name": settings.dataset, "folder": PREPARED.as_posix()} | _fill(draft, settings)
        write_json(draft / SUMMARY, summary)
    return summary


def _inputs_inside(settings: DataSettings) -> list[str]:
    """What the settings name in the prepared folder, and would not be made again."""
    named = (
        [settings.source] if settings.dataset else [settings.images, settings.train, settings.val, settings.ocr_from]
    )
    return [path for path in named if path and Path(path).expanduser().resolve().is_relative_to(PREPARED.resolve())]


def _written_without_receipt() -> set[str]:
    """Version 0.1 left no receipt, but wrote its summary last. What that names is ours, unless it changed later."""
    summary = PREPARED / SUMMARY
    if not summary.is_file() or is_ours(PREPARED, SUMMARY):
        return set()
    finished = summary.stat().st_mtime_ns

    def unchanged(names: Iterable[str]) -> set[str]:
        return {
            name for name in names if (PREPARED / name).is_file() and (PREPARED / name).stat().st_ctime_ns <= finished
        }

    try:
        described = orjson.loads(summary.read_bytes())
        if described["folder"] != PREPARED.as_posix():
            return set()
        tables = unchanged(f"{split}.jsonl" for split in described.get("questions", ()))
        images = {f"images/{question.image}" for table in tables for question in read_questions(PREPARED / table)}
    except (ValueError, KeyError, TypeError, UserError):
        return set()
    return {SUMMARY} | tables | unchanged(images | {"ocr.jsonl", "rotations.json", "missing.json"})


def _fill(folder: Path, settings: DataSettings) -> dict[str, Any]:
    if not settings.dataset:
        if not (settings.images or settings.ocr_from):
            raise UserError("There is nothing to prepare. Set data.name to a data set, or data.images to your photos.")
        return {}
    return _demo(folder, settings) if settings.dataset == "demo" else _public(folder, settings)


def _demo(folder: Path, settings: DataSettings) -> dict[str, Any]:
    counts = {"train": settings.demo_train_images, "val": settings.demo_val_images}
    splits = {split: make_demo(folder / "images", split, count, settings.seed) for split, count in counts.items()}
    questions = {split: _write(folder / f"{split}.jsonl", rows) for split, rows in splits.items()}
    return {"images": sum(counts.values()), "questions": questions}


def _public(folder: Path, settings: DataSettings) -> dict[str, Any]:
    splits = prepare_public(settings, folder)
    for split, questions in splits.items():
        if split != "test" and not any(question.answers for question in questions):
            raise UserError(
                f"The {split} split of {settings.name} has no answers. Put the whole data set in data.source, "
                "with any annotations file beside its questions."
            )
    counts = {
        split: _write(folder / f"{split}.jsonl", (_row(q, settings.dataset) for q in questions))
        for split, questions in splits.items()
    }
    if settings.images or not settings.photos:
        return {"questions": counts}

    names = {split: {question.image for question in questions} for split, questions in splits.items()}
    every = set().union(*names.values())
    missing = {name for name in every if not (folder / "images" / name).is_file()}
    for split, wanted in names.items():
        if len(lost := wanted & missing) > len(wanted) / 2:
            raise UserError(
                f"{len(lost):,} of the {len(wanted):,} {split} images are missing, such as {min(lost)}. "
                "Unpack the data set's images in the folder that data.source names."
            )
    if missing:
        write_json(folder / "missing.json", sorted(missing))
        say(f"{len(missing):,} images could not be had (see {PREPARED}/missing.json). Their questions are kept.")
    return {"images": len(every) - len(missing), "missing_images": len(missing), "questions": counts}


def _row(question: Question, dataset: str) -> Row:
    row = {"question_id": question.id, "image": question.image, "question": question.text}
    optional = {"answers": question.answers, "type": question.kind}
    return row | {key: value for key, value in optional.items() if value} | {"public_dataset": dataset}


def _write(path: Path, rows: Iterable[Row]) -> int:
    with path.open("wb") as file:
        return sum(file.write(orjson.dumps(row) + b"\n") > 0 for row in rows)
