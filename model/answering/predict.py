"""`predict`: answers a file of questions about a folder of images, or asks the same questions of every image."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice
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
from m4c.pipeline.formats.cells import ShortDate
from m4c.pipeline.formats.columns import IMAGE
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import Row, by_column, column_name, read_table
from m4c.pipeline.formats.table_writer import table_format, write_table
from m4c.pipeline.formats.wide import ABOUT_FIELD, field_question, wide_rows
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.stages.ocr.unread import extraction_notes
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
    files = find_images(images, skipped := Counter[str]())
    for note in () if questions else extraction_notes(skipped, (), ()):
        say(note)
    if not files:
        raise UserError(f"There are no images in {images}. Is it the right folder, and mounted?")
    # The output comes first, so that a place that cannot be written is found out before the long part.
    with output_file(out, [questions, model, *files.values()]) as temporary:
        _check_no_labels(out)
        from_file = _about_files(read_questions(questions), files, images) if questions else []
        saved = load_for_photos(model, params)
        asked = from_file or _for_every_image(files, {_header(text): text for text in ask} or _fields(saved, model))
        results, extracted = _answer(params, saved, model, images, asked, files)
        for result in results:
            if result["confidence"] is not None and result["confidence"] < min_confidence:
                result["status"] = "doubtful"

        kept = ["answer", "confidence", "status", "labelled_by"]
        kept += ["page"] * any(result["pages"] > 1 for result in results) + ["words"] * (suffix == ".jsonl")
        if (not from_file or all(map(_is_empty_field, asked))) and _fit_side_by_side(asked):
            rows = [{"image": q.row["image"], "field": q.field_name} for q in asked]
            rows = wide_rows(row | {key: found[key] for key in kept} for row, found in zip(rows, results, strict=True))
            columns = added = list(dict.fromkeys(column for row in rows for column in row))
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
    rows = ({"image": name, "field": field, "question": fields[field]} for name, field in pairs)
    return [
        Question(id=number, image=row["image"], text=row["question"], field_name=row["field"], row=row)
        for number, row in enumerate(rows)
    ]


def _is_empty_field(question: Question) -> bool:
    """Whether it stands for one blank cell of a table that has a row an image."""
    only_a_cell = question.row.keys() <= {"image", "field", "question", "answer"}
    return only_a_cell and not question.answers and question.text == field_question(question.field_name or "")


def _fit_side_by_side(asked: list[Question]) -> bool:
    """Whether each answer has a cell of its own. Beside a field `total`, the column `total status` is taken."""
    fields = {column_name(question.field_name or "") for question in asked}
    cells = {(question.row["image"], column_name(question.field_name or "")) for question in asked}
    return len(cells) == len(asked) and fields.isdisjoint(
        f"{field}_{about}" for field in fields for about in ABOUT_FIELD
    )


def _header(question: str) -> str:
    """A column's header is read back as a question only if it looks like one."""
    return question if field_question(question) == question else f"{question.rstrip('.')}?"


def _check_no_labels(out: Path) -> None:
    """Only an earlier output is replaced, and only one that nobody has reviewed."""
    if not out.exists() or not out.stat().st_size:
        return
    columns: list[str] = []
    with suppress(UserError):
        columns = [column_name(name) for _, row in islice(read_table(out, IMAGE), 1) for name in row]
    if "checked" in columns or not all(any(c.endswith(end) for c in columns) for end in ("confidence", "status")):
        raise UserError(
            f"{out} may hold a person's labels, and would be overwritten. Choose another --out, or delete it."
        )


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
    result: Row = {"answer": None, "confidence": None, "page": None, "words": [], "pages": 1, "labelled_by": "model"}
    if prediction is None:
        return result | {"status": "unreadable image" if in_folder else "missing image"}
    record = store.read(question.image, ["ocr"])
    answer = as_answer(question.text, prediction, record)
    pages = record.ocr.page_count if record.ocr else 1
    return result | answer.as_json() | {"confidence": round(answer.confidence, 4), "pages": pages}


def _long_rows(asked: list[Question], results: list[Row], kept: list[str]) -> tuple[list[Row], list[str], list[str]]:
    """The questions' own rows with the results added, all the columns, and the new ones."""
    own_rows = list(map(_own_row, asked))
    given = list(dict.fromkeys(column for row in own_rows for column in row))
    added = dict(zip(kept, added_columns(given, kept), strict=True))
    if added["answer"] != "answer" and "labelled_by" not in map(column_name, given) and any(q.answers for q in asked):
        del added["labelled_by"]  # it would seem to describe the user's own answers
    if renamed := [name for key, name in added.items() if name != key]:
        say(f"The questions have such columns already, so the new ones are called {', '.join(renamed)}.")
    rows = [row | {name: new[key] for key, name in added.items()} for row, new in zip(own_rows, results, strict=True)]
    return rows, [*given, *added.values()], list(added.values())


def _own_row(question: Question) -> Row:
    """A workbook's date stands for several spellings, which its cell would lose in another file."""
    is_date = isinstance(by_column(question.row).get("answer"), ShortDate)
    return question.row | {"answers": list(question.answers)} if is_date else question.row
