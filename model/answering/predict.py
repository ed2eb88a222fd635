"""`predict`: answers a file of questions about a folder of images, or asks the same questions of every image."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from m4c.model.answering.answer import as_answer
from m4c.model.answering.api import check_questions, load_for_photos
from m4c.model.networks.network import Prediction
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.answerer import Answerer
from m4c.model.training.processes import Processes
from m4c.pipeline.base.device import choose_device
from m4c.pipeline.base.errors import UserError, next_step, say
from m4c.pipeline.base.outputs import output_file
from m4c.pipeline.extraction.scratch import temporary_store
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import Row, column_name
from m4c.pipeline.formats.table_writer import table_format, write_table
from m4c.pipeline.formats.wide import wide_rows
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.store.reader import Store

STATUSES = {
    "answered": ("ok", "no answer", "doubtful"),
    "no_answer": ("no answer",),
    "doubtful": ("doubtful",),
    "missing": ("missing image",),
    "unreadable": ("unreadable image",),
}


def predict(
    params: Params,
    *,
    model: str,
    images: Path,
    out: Path,
    questions: Path | None = None,
    ask: Sequence[str] = (),
    min_confidence: float = 0.0,
) -> dict[str, Any]:
    """With `questions`, the output has their rows. Otherwise it has one row an image, and a column a question."""
    suffix = table_format(out)
    if questions and ask:
        raise UserError("Give either --questions or --ask, not both.")
    check_questions(ask)
    files = find_images(images)
    if not files:
        raise UserError(f"There are no images in {images}. Is it the right folder, and mounted?")
    # The output comes first, so that a place that cannot be written is found out before the long part.
    with output_file(out, [questions, model, *files.values()]) as temporary:
        from_file = _about_files(read_questions(questions), files, images) if questions else []
        saved = load_for_photos(model, params)
        asked = from_file or _for_every_image(files, {text: text for text in ask} or _fields(saved, model))
        results, extracted = _answer(params, saved, model, images, asked, files)
        for result in results:
            if result["confidence"] is not None and result["confidence"] < min_confidence:
                result["status"] = "doubtful"

        kept = ["answer", "confidence", "status", "labelled_by"]
        kept += ["page"] * any(result["pages"] > 1 for result in results) + ["words"] * (suffix == ".jsonl")
        if all(map(_is_empty_field, asked)):
            rows = [{"image": q.row["image"], "field": q.field_name} for q in asked]
            rows = wide_rows(row | {key: found[key] for key in kept} for row, found in zip(rows, results, strict=True))
            columns = added = list(rows[0])
        else:
            rows, columns, added = _long_rows(asked, results, kept)
        write_table(temporary, rows, suffix, columns)

    statuses = Counter(result["status"] for result in results)
    counts = {name: sum(statuses[status] for status in group) for name, group in STATUSES.items()}
    if unanswered := len(asked) - counts["answered"]:
        say(f"{unanswered} of {len(asked)} questions are about a missing or unreadable image, as their status says.")
    say(f"These answers are model-labelled. {next_step('report', '--predictions', out, '--images', images)}")
    work = {key: extracted[key] for key in ("images", "computed", "reused", "failed")}
    return {"model": model, "out": str(out), "questions": len(asked), **counts, **work, "columns": added}


def added_columns(given: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Names that the input lacks in any spelling. Beside a true `answer`, `m4c score` looks for a `prediction`."""
    taken, names = {column_name(name) for name in given}, []
    for name in wanted:
        while name in taken:
            name = "prediction" if name == "answer" else f"predicted_{name}"
        names.append(name)
    return names


def _about_files(asked: list[Question], files: Collection[str], images: Path) -> list[Question]:
    names = match_names((question.image for question in asked), files, images)
    if not names.found:
        raise UserError(
            f"None of the images that the questions name is in {images}: {names.describe_missing()}. "
            f"An image's name is its path below --images, such as {min(files)!r}."
        )
    if names.missing:
        say(f"These are not in {images}: {names.describe_missing()}.")
    return names.renamed(asked)


def _fields(saved: SavedModel, model: str) -> dict[str, str]:
    if not saved.fields:
        raise UserError(f'The model {model} has no fields of its own to ask. Give --ask "QUESTION", or --questions.')
    return saved.fields


def _for_every_image(names: Collection[str], fields: dict[str, str]) -> list[Question]:
    pairs = ((name, field) for name in names for field in fields)
    return [
        Question(id=number, image=name, text=fields[field], field_name=field, row={"image": name})
        for number, (name, field) in enumerate(pairs)
    ]


def _is_empty_field(question: Question) -> bool:
    """Whether it stands for one blank cell of a table that has a row an image."""
    only_a_cell = question.row.keys() <= {"image", "field", "question", "answer"}
    return only_a_cell and bool(question.field_name) and not question.answers


def _answer(
    params: Params, saved: SavedModel, model: str, images: Path, asked: list[Question], files: Collection[str]
) -> tuple[list[Row], dict[str, Any]]:
    if not saved.recipes:
        raise UserError(f"{model} does not look at photos. Use `m4c evaluate` for a question-only baseline.")
    # Building an `Extractor` loads nothing, and refuses weights that are no longer the model's before any work is done.
    settings = Extractor(saved.recipes).settings.model_copy(update={"run": params.run})
    answerer = Answerer(saved.network, params.evaluate, Processes(choose_device(params.run.device)))
    names, stages = {question.image for question in asked if question.image in files}, list(saved.recipes)
    with temporary_store(settings, images, names, stages) as (store, extracted):
        predictions = answerer.answer_all(asked, store, stages)
        pairs = zip(asked, predictions, strict=True)
        return [_result(question, found, store, question.image in names) for question, found in pairs], extracted


def _result(question: Question, prediction: Prediction | None, store: Store, in_folder: bool) -> Row:
    result = {"answer": None, "confidence": None, "page": None, "words": [], "pages": 1, "labelled_by": "model"}
    if prediction is None:
        return result | {"status": "unreadable image" if in_folder else "missing image"}
    record = store.read(question.image, ["ocr"])
    answer = as_answer(question.text, prediction, record)
    pages = record.ocr.page_count if record.ocr else 1
    return result | answer.as_json() | {"confidence": round(answer.confidence, 4), "pages": pages}


def _long_rows(asked: list[Question], results: list[Row], kept: list[str]) -> tuple[list[Row], list[str], list[str]]:
    """The questions' own rows with the results added, all the columns, and the new ones."""
    given = list(dict.fromkeys(column for question in asked for column in question.row))
    added = dict(zip(kept, added_columns(given, kept), strict=True))
    if added["answer"] != "answer" and "labelled_by" not in map(column_name, given):
        del added["labelled_by"]  # it would seem to describe the user's own answers
    if renamed := [name for key, name in added.items() if name != key]:
        say(f"The questions have such columns already, so the new ones are called {', '.join(renamed)}.")
    rows = [q.row | {name: found[key] for key, name in added.items()} for q, found in zip(asked, results, strict=True)]
    return rows, [*given, *added.values()], list(added.values())
