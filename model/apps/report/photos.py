"""Puts copies of the photos into a report's scenes, within a budget of bytes."""

import base64
from collections.abc import Iterable
from pathlib import Path

from m4c.model.apps.scenes import Scene, as_jpeg, clip, page_picture, scene_of, shaped_like, word_height
from m4c.model.apps.sharing import short_path, without_folders
from m4c.pipeline.stages.images import UnreadableImage
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.store.keys import image_hash
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Record

QUALITY = 62
CHANGED = "This photo has changed since `m4c extract`, so it is left out. The words and boxes are the earlier photo's."


def stored_scene(store: Store, name: str, absent: str = "it is not in the store") -> Scene:
    if name in store:
        return scene_of(name, store.read(name, ("ocr", "regions")))
    reason = without_folders(store.failures.get(name, absent))
    return scene_of(short_path(name), Record()) | {"notice": clip(f"This image could not be read: {reason}.")}


def add_photos(scene: Scene, store: Store, file: Path, pages: Iterable[int], side: int, legible: bool) -> int:
    """Gives the bytes added. A photo that cannot be shown leaves a notice. With `legible`, small print is kept."""
    name, size = scene["name"], 0
    try:
        if store.image_hash(name) and store.image_hash(name) != image_hash(file):
            scene["notice"] = CHANGED
            return 0
        document = Document(file, store.degrees(name))
        for page in (page for page in pages if page <= min(document.page_count, len(scene["pages"]))):
            picture = page_picture(document, page, side, word_height(scene, page) if legible else None)
            address = "data:image/jpeg;base64," + base64.b64encode(as_jpeg(picture, QUALITY)).decode()
            shape = shaped_like(scene["pages"][page - 1]["size"], picture)
            scene["pages"][page - 1] = {"size": shape, "photo": address}
            size += len(address)
    except (UnreadableImage, OSError) as error:
        reason = error.reason if isinstance(error, UnreadableImage) else str(error.strerror)
        scene["notice"] = clip(f"The photo can no longer be read: {without_folders(reason)}.")
    return size


def has_photo(scene: Scene) -> bool:
    return any("photo" in page for page in scene["pages"])
