"""The gallery's data, of bounded size: cards, what was found in their images, and small copies of the photos."""

import base64
import io
import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from m4c.pipeline.base.errors import say
from m4c.pipeline.stages.images import UnreadableImage, find_images, open_image
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Regions

TEXT_BYTES = 8_000_000
PHOTO_BYTES = 12_000_000
MOST_PHOTOS = 400
PHOTO_SIDE = 560
MOST_WORDS, MOST_OBJECTS, LONGEST_TEXT = 100, 10, 300
LEAST_SCORE = 0.25  # a store keeps a fixed number of objects, and most of them are guesses

Card = dict[str, Any]  # `image` and `outcome`, and whatever else gallery.js shows


def gallery(cards: Sequence[Card], store: Store, images: Path | None) -> dict[str, Any]:
    """Lists, not objects keyed by name: JavaScript gives some names a meaning of their own."""
    scenes: dict[str, dict[str, Any]] = {}
    kept, size = [], 0
    for card in _mixed(cards):
        name = card["image"]
        new = {} if name in scenes else {name: _scene(store, name)}
        size += len(htmlsafe_json_dumps([card, new], separators=(",", ":")))
        if size > TEXT_BYTES:
            break
        kept.append(card)
        scenes |= new
    photos = _photos([name for name in scenes if name in store], store, images) if images else {}
    kept.sort(key=lambda card: card["image"] not in photos)
    return {"cards": kept, "total": len(cards), "scenes": list(scenes.items()), "photos": list(photos.items())}


def clip(text: str) -> str:
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"


def likely_objects(regions: Regions) -> list[str]:
    """Their labels. Objects are stored best first."""
    return regions.labels[: (regions.scores >= LEAST_SCORE).sum()]


def thousandths(box: np.ndarray) -> list[int]:
    return [round(edge * 1000) for edge in box.tolist()]


def _mixed(cards: Sequence[Card]) -> list[Card]:
    """A seeded order in which the outcomes take turns, so that rare ones get photos too."""
    groups = defaultdict(list)
    for card in random.Random(0).sample(cards, len(cards)):
        groups[card["outcome"]].append(card)
    return [card for turn in zip_longest(*groups.values()) for card in turn if card]


def _scene(store: Store, name: str) -> dict[str, Any]:
    """Each word and object is its text, followed by its box if it has one."""
    if name not in store:
        return {"failure": clip(store.failures.get(name, "it is not in the store")), "words": [], "objects": []}
    record = store.read(name, ("ocr", "regions"))
    ocr, regions = record.ocr, record.regions
    return {
        "size": (ocr and ocr.size) or (regions and regions.size) or None,
        "words": _boxed(ocr.tokens[:MOST_WORDS], ocr.boxes) if ocr else [],
        "more": max(0, len(ocr.tokens) - MOST_WORDS) if ocr else 0,
        "objects": _boxed(likely_objects(regions)[:MOST_OBJECTS], regions.boxes) if regions else [],
    }


def _boxed(texts: list[str], boxes: np.ndarray | None) -> list[list[Any]]:
    return [[clip(text), *([] if boxes is None else thousandths(boxes[i]))] for i, text in enumerate(texts)]


def _photos(names: list[str], store: Store, folder: Path) -> dict[str, str]:
    files, photos, size = find_images(folder), {}, 0
    if absent := [name for name in names if name not in files]:
        say(f"{len(absent)} images are not in {folder}, such as {absent[0]!r}. The report shows only their boxes.")
    for name in [name for name in names if name in files][:MOST_PHOTOS]:
        try:
            address = _thumbnail(files[name], _degrees(store, name))
        except UnreadableImage as error:
            say(f"{error} The report shows only its boxes.")
            continue
        if (size := size + len(address)) > PHOTO_BYTES:
            break
        photos[name] = address
    return photos


def _degrees(store: Store, name: str) -> int:
    """How far `extract` turned the image. Its key is the content's hash, the degrees, and what else it depends on."""
    manifest = store.manifests[store.stages[0]]
    return int(manifest.images[name].split("-")[1]) if manifest.fingerprint else 0


def _thumbnail(path: Path, degrees: int) -> str:
    """Pixels only: where and when a photo was taken stays out of the report."""
    image, _ = open_image(path, PHOTO_SIDE)
    image.thumbnail((PHOTO_SIDE, PHOTO_SIDE))
    image = image.rotate(degrees, expand=True)
    image.save(buffer := io.BytesIO(), "JPEG", quality=65, optimize=True, comment=b"")
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
