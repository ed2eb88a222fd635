"""A page with a gallery of bounded size: cards, what was found in their images, and copies of the photos."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from m4c.model.apps.page import render
from m4c.model.apps.report.photos import CHANGED, add_photos, has_photo, stored_scene
from m4c.model.apps.scenes import Scene
from m4c.pipeline.base.errors import say
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.store.reader import Store

TEXT_BYTES = 8_000_000
PHOTO_BYTES = 12_000_000
SHARP_BYTES = 8_000_000  # until so much is spent, photos are kept large enough for their small print
MOST_PHOTOS = 400
MOST_PAGES = 10  # of one document
PHOTO_SIDE = 640
SCRIPTS = [f"report/templates/{name}.js" for name in ("address", "filters", "gallery")]

Card = dict[str, Any]  # `image` and `outcome`, and whatever else gallery.js shows


def gallery(cards: Sequence[Card], store: Store, images: Path | None) -> dict[str, Any]:
    """The page's data. A card names its scene by its place in the list."""
    scenes: dict[str, Scene] = {}
    kept: list[Card] = []
    size = 0
    for card in _mixed(cards):
        name = card["image"]
        new = {} if name in scenes else {name: stored_scene(store, name)}
        size += text_bytes([card, new])
        if size > TEXT_BYTES and kept:
            break
        kept.append(card)
        scenes |= new
    if images:
        _add_photos({name: scene for name, scene in scenes.items() if name in store}, kept, store, images)
    places = {name: place for place, name in enumerate(scenes)}
    return {
        "cards": [card | {"image": places[card["image"]]} for card in kept],
        "scenes": list(scenes.values()),
        "total": len(cards),
        "photos": sum(map(has_photo, scenes.values())),
        "changed": sum(scene.get("notice") == CHANGED for scene in scenes.values()),
    }


def write_gallery(file: Path, template: str, data: dict[str, Any], **values: Any) -> dict[str, Any]:
    size = file.write_bytes(render(f"report/templates/{template}", SCRIPTS, data, **values))
    return {"bytes": size, "shown": len(data["cards"]), "photos": data["photos"], "changed": data["changed"]}


def text_bytes(value: Any) -> int:
    return len(htmlsafe_json_dumps(value, separators=(",", ":")))


def _mixed(cards: Sequence[Card]) -> list[Card]:
    """A seeded order in which the outcomes take turns, so that rare ones are seen, and get photos."""
    groups = defaultdict(list)
    for card in random.Random(0).sample(cards, len(cards)):
        groups[card["outcome"]].append(card)
    return [card for turn in zip_longest(*groups.values()) for card in turn if card]


def _add_photos(scenes: dict[str, Scene], cards: Sequence[Card], store: Store, folder: Path) -> None:
    files = find_images(folder)
    matches = match_names(scenes, files, folder)
    if matches.missing:
        say(f"The report shows only the boxes of images that are not in {folder}: {matches.describe_missing()}.")
    pages: dict[str, dict[int, None]] = defaultdict(dict)  # those that answers came from
    for card in cards:
        pages[card["image"]] |= dict.fromkeys([mark[0] for mark in card.get("marks", [])] or [1])
    size = 0
    for name in [name for name in scenes if name in matches.found][:MOST_PHOTOS]:
        scene, file = scenes[name], files[matches.found[name]]
        plain = list(scene["pages"])
        size += add_photos(scene, store, file, list(pages[name])[:MOST_PAGES], PHOTO_SIDE, size < SHARP_BYTES)
        if size > PHOTO_BYTES:
            scene["pages"] = plain
            break
    if changed := [name for name, scene in scenes.items() if scene.get("notice") == CHANGED]:
        say(f"Photos that have changed since `m4c extract` are left out: {len(changed)}, such as {changed[0]!r}.")
