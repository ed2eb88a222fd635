"""What a training run learns from: questions paired with their stores, and the slice that validates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from m4c.model.data.examples import Item, match_images
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.datasets.split import held_out
from m4c.pipeline.formats.labels import describe_labels
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store

MOST_FIELDS = 50
FIELD_IMAGES = 0.2  # a question is a field if it is asked of this share of the images, and of two or more
FIELD_ROWS = 0.9  # and if this share of all questions are such


@dataclass(frozen=True, kw_only=True)
class Data:
    stores: list[Store]  # the first holds the validation images
    items: list[Item]
    first_file: list[Question]  # the training questions of the first file, whose answers make the vocabulary
    validation: list[Question]
    source: dict[str, Any]  # from which `validation_questions` finds them again
    fields: dict[str, str]
    counts: dict[str, int]  # of the rows that were left out, set aside as doubtful, and labelled by a model


def read_data(
    features: Sequence[Path],
    train: Sequence[Path],
    val: Path | None,
    val_share: float,
    earlier: dict[str, Any] | None = None,
) -> Data:
    """Without `val`, a share of the first file's images validates, and no equal image trains, from any store.

    `earlier` is the `source` of a model that is being fine-tuned.
    """
    if len(features) not in (1, len(train)):
        raise UserError(f"There are {len(features)} stores for {len(train)} --train files. Give one, or one for each.")
    stores = [Store(path) for path in features]
    first, paired = stores[0], stores * (len(train) // len(stores))
    files = [_read(path, store) for path, store in zip(train, paired, strict=True)]
    usable = [[q for q in file if q.answers and q.image in store] for file, store in zip(files, paired, strict=True)]
    for path, questions in zip(train, usable, strict=True):
        if not questions:
            raise UserError(f"No question in {path} has an answer to learn from. Add an `answer` column.")
    items = [(question, store) for file, store in zip(usable, paired, strict=True) for question in file]
    left_out, set_aside = sum(map(len, files)) - len(items), sum(bool(q.set_aside) for file in files for q in file)
    if others := left_out - set_aside:
        say(f"{others} training questions are left out: they have no answer, or their image is unreadable or absent.")

    content = {(store, name): store.content_id(name) for store, name in {(store, q.image) for q, store in items}}
    first_file, source = usable[0], dict[str, Any](file=(val or train[0]).as_posix(), store=first.path.as_posix())
    if val:
        validation = [question for question in _read(val, first) if question.answers]
        if not validation:
            raise UserError(f"No question in {val} has an answer to validate with. Leave --val out, or add answers.")
        theirs = {first.content_id(question.image) for question in validation if question.image in first}
        if seen := theirs.intersection(content.values()):
            say(f"{len(seen)} of the {len(theirs)} images in {val} are trained on too, so its scores may be too high.")
    else:
        held = held_out((content[first, question.image] for question in first_file), val_share)
        contents = {question.image: content[first, question.image] for question in first_file}
        before = _held_before(earlier or {}, contents)
        if not before <= held and before != set(contents.values()):
            say(f"The starting model's {len(before)} validation images validate again: it may have seen the others.")
            held = before
        validation = [question for question in first_file if content[first, question.image] in held]
        first_file = [question for question in first_file if content[first, question.image] not in held]
        # Two imports of one photo differ in content, unless they came with the photo. There the row must tell.
        rows = {(question.image, question.text, question.answers) for question in validation}
        items = [
            (q, store)
            for q, store in items
            if content[store, q.image] not in held
            and ((q.image, q.text, q.answers) not in rows or (store.image_hash(q.image) and first.image_hash(q.image)))
        ]
        source["contents"] = sorted(map(_mark, held))

    model_labelled = sum(question.model_labelled for question in [*(q for q, _ in items), *validation])
    return Data(
        stores=stores,
        items=items,
        first_file=first_file,
        validation=validation,
        source=source,
        fields=fixed_fields([question for file in files for question in file]),
        counts={"left_out": left_out, "set_aside": set_aside, "model_labelled": model_labelled},
    )


def validation_questions(source: dict[str, Any] | None, store: Store) -> list[Question]:
    """The questions that validated a model, from its `Data.source`."""
    if not source:
        raise UserError("This model has no validation questions of its own. Give the questions with --questions.")
    path = Path(source["file"])
    if not path.is_file():
        raise UserError(f"The model was validated with {path}, which is not here. Give the questions with --questions.")
    questions = match_images(read_questions(path), store)
    if names := set(source.get("images", ())):
        questions = [question for question in questions if question.image in names]
    elif "contents" in source:
        marks, images = set(source["contents"]), {q.image for q in questions if q.image in store}
        held = {image for image in images if _mark(store.content_id(image)) in marks}
        questions = [question for question in questions if question.image in held]
    if not questions:
        raise UserError(
            f"The images that validated the model are not found in {path} and {store.path}. Give --questions."
        )
    return questions


def fixed_fields(questions: Sequence[Question]) -> dict[str, str]:
    """Each field's name and question. They are saved with the model, so one-off questions are never among them."""
    images = defaultdict(set)
    for question in questions:
        images[question.text].add(question.image)
    least = max(2, FIELD_IMAGES * len({question.image for question in questions}))
    fixed = [question for question in questions if question.field_name or len(images[question.text]) >= least]
    names: dict[str, str] = {}
    for question in sorted(fixed, key=lambda question: not question.field_name):  # a column's name before its question
        names.setdefault(question.text, question.field_name or question.text)
    few = len(names) <= MOST_FIELDS or all(question.field_name for question in fixed)
    return {name: text for text, name in names.items()} if few and len(fixed) >= FIELD_ROWS * len(questions) else {}


def _read(path: Path, store: Store) -> list[Question]:
    questions = read_questions(path)
    if labels := describe_labels(questions):
        say(f"{path}: {labels}")
    return match_images(questions, store)


def _held_before(source: dict[str, Any], contents: dict[str, str]) -> set[str]:
    """The contents that `source` held out, if most are here. A few equal names would only be chance."""
    names, marks = set(source.get("images", ())), set(source.get("contents", ()))
    found = {content for image, content in contents.items() if image in names or _mark(content) in marks}
    return found if 2 * len(found) > len(names | marks) else set()


def _mark(content_id: str) -> str:
    """Finds an image again in a store, and tells nothing to someone who does not have it."""
    return fingerprint(content_id)[:16]
