"""Answers a file of questions about a folder of photos."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from m4c.model.answering.ask import load_for_photos
from m4c.model.params import Params
from m4c.model.saved.folder import check_features
from m4c.model.scoring.evaluate import Answerer
from m4c.model.training.processes import Processes
from m4c.pipeline.base.device import choose_device
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir, writing
from m4c.pipeline.extraction.extract import extract
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import Row, column_name, with_numbers
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.stages.recipes import is_imported
from m4c.pipeline.store.reader import Store

ADDED = ("answer", "confidence", "status")
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


def predict(params: Params, *, model: str, images: Path, questions: Path, out: Path) -> dict[str, Any]:
    if out.suffix.lower() not in (".csv", ".jsonl") or out.is_dir():
        raise UserError(f"Cannot write answers to {out}. Name a file that ends with .csv or .jsonl.")
    if out.exists() and out.samefile(questions):
        raise UserError(f"{questions} holds the questions, and would be overwritten. Choose another --out.")
    asked, files, saved = read_questions(questions), find_images(images), load_for_photos(model, params)
    names = {question.image for question in asked} & files.keys()
    if not names:
        example = f"it holds such as {min(files)!r}" if files else "it holds no images"
        raise UserError(
            f"None of the images that the questions name, such as {asked[0].image!r}, is in {images}: {example}. "
            "An image's name is its path below --images."
        )
    if not saved.recipes:
        raise UserError(f"{model} does not look at photos. Use `m4c evaluate` for a question-only baseline.")
    # Building an `Extractor` loads nothing, and refuses weights that are no longer the model's before any work is done.
    settings = Extractor(saved.recipes).settings.model_copy(update={"run": params.run})
    answerer = Answerer(saved.network, params.evaluate, Processes(choose_device(params.run.device)))

    cache_dir().mkdir(parents=True, exist_ok=True)
    # The temporary file comes first, so that a place that cannot be written is found out before the long part.
    with writing(out) as temporary, TemporaryDirectory(prefix="predict-", dir=cache_dir()) as folder:
        temporary.touch()
        extracted = extract(settings, images=images, ocr_from=[], out=Path(folder), names=names)
        store = Store(folder)  # it lies in the cache, so its shards are links
        check_features({stage: made for stage, made in saved.recipes.items() if not is_imported(made)}, store)
        predictions = answerer.answer_all(asked, store, list(saved.recipes))

        given = list(dict.fromkeys(column for question in asked for column in question.row))
        added, rows, statuses = added_columns(given), [], Counter[str]()
        for question, prediction in zip(asked, predictions, strict=True):
            status = "ok" if prediction else "unreadable image" if question.image in names else "missing image"
            found = (prediction.answer, round(prediction.confidence, 4)) if prediction else (None, None)
            rows.append(question.row | dict(zip(added, (*found, status), strict=True)))
            statuses[status] += 1
        if out.suffix.lower() == ".csv":
            write_csv(temporary, given + added, rows)
        else:
            lines = (json.dumps(with_numbers(row), ensure_ascii=False) + "\n" for row in rows)
            temporary.write_text("".join(lines), "utf-8", errors="backslashreplace")

    if tuple(added) != ADDED:
        say(f"{questions} has such columns already, so the new ones are called {', '.join(added)}.")
    if unanswered := len(asked) - statuses["ok"]:
        say(f"{unanswered} of {len(asked)} questions got no answer. The column `{added[-1]}` says why.")
    counts = {
        "answered": statuses["ok"],
        "missing": statuses["missing image"],
        "unreadable": statuses["unreadable image"],
    }
    work = {key: extracted[key] for key in ("images", "computed", "reused", "failed")}
    return {"out": str(out), "questions": len(asked), **counts, **work, "columns": added}


def added_columns(given: Sequence[str]) -> list[str]:
    """Names that the input lacks in any spelling. Beside a true `answer`, `m4c score` looks for a `prediction`."""
    taken, names = {column_name(name) for name in given}, []
    for name in ADDED:
        while name in taken:
            name = "prediction" if name == "answer" else f"predicted_{name}"
        names.append(name)
    return names


def write_csv(path: Path, columns: Sequence[str], rows: Sequence[Row]) -> None:
    """With a byte-order mark, without which Excel does not read UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_cell, columns))
        writer.writerows([as_cell(row.get(column)) for column in columns] for row in rows)


def as_cell(value: Any) -> str:
    """An apostrophe goes before whatever a spreadsheet would run as a formula. A signed number is safe."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(with_numbers(value), ensure_ascii=False)
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
