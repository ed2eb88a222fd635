"""The report on a store alone: the words and objects that were found."""

from collections import Counter
from pathlib import Path
from typing import Any

from m4c.model.apps.report.gallery import clip, gallery, likely_objects
from m4c.model.apps.report.page import check_name, write_page
from m4c.pipeline.store.reader import Store

OUTCOMES = {"words": "With words", "blank": "No words", "unreadable": "Unreadable image"}
COMMONEST = 10


def report_store(features: Path, *, images: Path | None, out: Path) -> dict[str, Any]:
    check_name(out)
    store = Store(features)
    words: Counter[str] = Counter()
    objects: Counter[str] = Counter()
    cards = [{"image": name, "outcome": "unreadable"} for name in store.failures]
    for name in store.names:
        record = store.read(name, ("ocr", "regions"))
        tokens = record.ocr.tokens if record.ocr else []
        words.update(token.lower() for token in tokens)
        objects.update(likely_objects(record.regions) if record.regions else [])
        cards.append({"image": name, "outcome": "words" if tokens else "blank"})
    counts = Counter(card["outcome"] for card in cards)
    totals = {"images": len(store), "words": words.total(), "objects": objects.total(), "failed": len(store.failures)}
    written = write_page(
        "store.html",
        out,
        gallery(cards, store, images) | {"labels": OUTCOMES},
        sources={"Features": features},
        totals=totals,
        outcomes={outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]},
        types=[],
        commonest={
            title: [(clip(text), count) for text, count in counter.most_common(COMMONEST)]
            for title, counter in (("words", words), ("objects", objects))
        },
        recipes=store.recipes,
    )
    return written | totals
