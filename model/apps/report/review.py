"""The page on which to check and correct `predict`'s answers, and to save them as a questions file."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from m4c.model.apps.page import render
from m4c.model.apps.report.causes import places
from m4c.model.apps.report.gallery import Card, text_bytes
from m4c.model.apps.report.photos import add_photos, stored_scene
from m4c.model.apps.report.review_table import Entry, ReviewTable
from m4c.model.apps.scenes import Mark, Scene, answer_marks, clip, word_mark
from m4c.model.apps.sharing import check_name, short_path
from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.outputs import output_file
from m4c.pipeline.extraction.scratch import temporary_store
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.question import UNANSWERABLE
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import MAX_TEXT
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Ocr

TABLE_BYTES = 50_000_000  # every row is in the page, so that the saved file is whole
CARD_BYTES = 80_000_000  # for the cards, with their photos and words
MOST_PHOTOS = 1000
PHOTO_SIDE = 1200
FIRST_PAGES = 5  # of a document, these have their picture, and those that hold an answer
MOST_PLACES = 5  # at which one answer is marked
SCRIPTS = [f"report/templates/{name}.js" for name in ("address", "decisions", "table", "picking", "review")]


def report_review(params: Params, predictions: Path, *, images: Path, out: Path) -> dict[str, Any]:
    check_name(out)
    questions, files = read_questions(predictions), find_images(images)
    matches = match_names((question.image for question in questions), files, images)
    if not matches.found:
        raise UserError(
            f"None of the images that {predictions} names is in {images}: {matches.describe_missing()}. "
            "Give the --images that `predict` had."
        )
    if matches.missing:
        say(f"Not in {images}: {matches.describe_missing()}.")
    table = ReviewTable(matches.renamed(questions))
    if text_bytes(saving := table.for_saving()) > TABLE_BYTES:
        raise UserError(f"The rows of {predictions} take over {TABLE_BYTES // 10**6} MB. Review it in several parts.")

    ranked = sorted(table.entries, key=lambda entry: (entry.checked, entry.confidence or 0))
    ranked = [entry for entry in ranked if entry.question.image in files]
    names = list(dict.fromkeys(entry.question.image for entry in ranked))[:MOST_PHOTOS]
    if params.ocr.engine == "none":  # the words are wanted here, whatever a model reads
        params = params.model_copy(update={"ocr": OcrSettings()})
    with output_file(out, [predictions]) as temporary, temporary_store(params, images, names, ["ocr"]) as (store, _):
        ranked = [entry for entry in ranked if entry.question.image not in store.failures]
        cards, scenes = _cards(ranked, store, files)
        counts = {"questions": len(questions), "shown": len(cards), "left_out": len(ranked) - len(cards)}
        counts |= {"without_image": len(questions) - len(ranked), "photos": len(scenes)}
        saved_as = f"{predictions.stem.removesuffix('-checked')}-checked.csv"
        data = {"cards": cards, "scenes": scenes, "table": saving, "savedAs": saved_as, "unanswerable": UNANSWERABLE}
        commands = [["extract", "--images", short_path(images)], ["train", "--train", saved_as]]
        page = render(
            "report/templates/review.html",
            SCRIPTS,
            data | {"longest": MAX_TEXT},
            name=predictions.name,
            commands=[shlex.join(["m4c", *command]) for command in commands],
            counts=counts,
        )
        size = temporary.write_bytes(page)
    if counts["left_out"]:
        say(f"The page holds the {len(cards):,} most doubtful answers. For the rest, review the file that it saves.")
    say(f"Open {out} in a browser. Its Save button gives {saved_as}, which `m4c train --train` reads.")
    return {"report": str(out), "bytes": size} | counts


def _cards(ranked: Sequence[Entry], store: Store, files: dict[str, Path]) -> tuple[list[Card], list[Scene]]:
    """Of as many entries as fit, from the first."""
    cards: list[Card] = []
    scenes: dict[str, Scene] = {}
    seen: Counter[str] = Counter()
    size = 0
    for entry in ranked:
        name = entry.question.image
        if name not in store or size > CARD_BYTES:
            break
        if name not in scenes:
            scenes[name] = stored_scene(store, name)
            size += text_bytes(scenes[name])
        scene, card = scenes[name], _card(entry, store.read(name, ["ocr"]).ocr)
        wanted = {*range(1, min(FIRST_PAGES, len(scene["pages"])) + 1), *(page for page, *_ in card["marks"])}
        if lacking := [page for page in sorted(wanted) if "photo" not in scene["pages"][page - 1]]:
            size += add_photos(scene, store, files[name], lacking, PHOTO_SIDE, legible=True)
        # The browser keeps a decision under this key, so a page that is made anew finds it, unless the row has changed.
        key = fingerprint([store.content_id(name), name, entry.question.text, entry.answer, entry.checked])
        seen[key] += 1
        cards.append(card | {"image": name, "key": f"{key}-{seen[key]}"})
        size += text_bytes(cards[-1])
    numbers = {name: number for number, name in enumerate(scenes)}
    return [card | {"image": numbers[card["image"]]} for card in cards], list(scenes.values())


def _card(entry: Entry, ocr: Ocr | None) -> Card:
    return {
        "row": entry.row,
        "question": clip(entry.question.text),
        "answer": entry.answer,
        "prediction": clip(entry.prediction),
        "truths": entry.truths,
        "confidence": entry.confidence,
        "status": "no answer" if entry.prediction == UNANSWERABLE else "ok",
        "isDoubtful": entry.status == "doubtful" and not entry.truths,
        "checked": entry.checked,
        "words": [{"text": clip(word.text), "source": word.source} for word in entry.words],
        "marks": _marks(entry, ocr) if ocr else [],
    }


def _marks(entry: Entry, ocr: Ocr) -> list[Mark]:
    """The boxes in the file, if the photo still has those words. Otherwise, wherever the answer is printed."""
    copied = [word for word in entry.words if word.source == "ocr"]
    still_there = all(any(word.text.casefold() in token.casefold() for token in ocr.tokens) for word in copied)
    if entry.answer == entry.prediction and still_there and (marks := answer_marks(entry.words, ocr)):
        return marks
    found = sorted(places(entry.answer, ocr.tokens), key=lambda rows: str(ocr.page_of(rows[0])) != entry.page)
    return [word_mark(ocr, row) for rows in found[:MOST_PLACES] for row in rows]
