"""The report on a store alone: the words and objects that were found."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from m4c.model.apps.report.gallery import gallery, write_gallery
from m4c.model.apps.scenes import clip, likely_objects
from m4c.model.apps.sharing import check_name, short_path
from m4c.pipeline.base.outputs import output_file
from m4c.pipeline.store.reader import Store

OUTCOMES = {"words": "With words", "blank": "No words", "unreadable": "Unreadable image"}
COMMONEST = 10


def report_store(features: Path, *, images: Path | None, out: Path) -> dict[str, Any]:
    check_name(out)
    store = Store(features)
    with output_file(out, [features]) as temporary:
        words: Counter[str] = Counter()
        objects: Counter[str] = Counter()
        cards = [{"image": name, "outcome": "unreadable"} for name in store.failures]
        for name in store.names:
            record = store.read(name, ("ocr", "regions"))
            tokens = record.ocr.tokens if record.ocr else []
            words.update(token.lower() for token in tokens)
            if record.regions:
                objects.update(record.regions.labels[row] for row in likely_objects(record.regions))
            cards.append({"image": name, "outcome": "words" if tokens else "blank"})
        totals = {"images": len(store), "words": words.total(), "objects": objects.total()}
        totals["failed"] = len(store.failures)
        written = write_gallery(
            temporary,
            "store.html",
            gallery(cards, store, images) | {"labels": OUTCOMES, "errors": []},
            sources={"Features": short_path(features)},
            totals=totals,
            commonest={
                title: [(clip(text), count) for text, count in counter.most_common(COMMONEST)]
                for title, counter in (("words", words), ("objects", objects))
            },
            recipes={stage: list(_facts(recipe.identity)) for stage, recipe in store.recipes.items()},
        )
    return {"report": str(out)} | written | totals


def _facts(identity: dict[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    """A name and a value in words for each entry, however deep it lies."""
    for key, value in identity.items():
        name = f"{above} {short_path(key).replace('_', ' ')}".strip()
        if isinstance(value, dict):
            yield from _facts(value, name)
        elif text := _in_words(value):
            yield name, text


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(" ".join(fact) for fact in _facts(value))
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else short_path(str(value))
