"""OCR-VQA: one file of questions, and an address for each book's cover. Some addresses are dead."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from m4c.pipeline.base.cache import cache_entry
from m4c.pipeline.base.download import DeadLink, download
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.datasets.settings import DataSettings
from m4c.pipeline.datasets.source import Source, place_image
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions

CONNECTIONS = 16


def prepare_ocrvqa(source: Source, settings: DataSettings, folder: Path) -> dict[str, list[Question]]:
    questions = read_questions(source.get("dataset.json"))
    names = ["train", "val", "test"] if settings.test else ["train", "val"]
    splits = {split: [question for question in questions if question.row.get("split") == split] for split in names}
    if settings.photos and not settings.images:
        urls = {question.image: question.row["url"] for part in splits.values() for question in part}
        missing = source.copy_images(urls, folder / "images")
        _fetch_covers({name: urls[name] for name in sorted(missing)}, folder / "images", tolerated=len(urls) // 100)
    return splits


def _fetch_covers(urls: dict[str, str], images: Path, tolerated: int) -> None:
    """A dead link only loses its cover. Failures that may pass stop the run, once there are more than a few."""
    covers = cache_entry("downloads", "ocrvqa")

    def fetch(name: str) -> UserError | None:
        target = covers / fingerprint(urls[name])
        try:
            download(urls[name], target, progress=False)
        except UserError as error:
            return None if isinstance(error, DeadLink) else error
        if _is_cover(target):
            shutil.copyfile(target, place_image(images, name))
        else:
            target.unlink(missing_ok=True)
        return None

    failures = 0
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        for done, error in enumerate(tqdm(pool.map(fetch, urls), "covers", len(urls), delay=1), 1):
            failures += error is not None
            if failures > tolerated or failures == done == 2 * CONNECTIONS:
                raise UserError(f"{failures} covers could not be fetched; those that were are kept. The last: {error}")
    finally:
        pool.shutdown(cancel_futures=True)


def _is_cover(path: Path) -> bool:
    """In place of a lost cover, a server may send an error page or a single pixel."""
    try:
        with Image.open(path) as image:
            return image.size != (1, 1)
    except (OSError, Image.DecompressionBombError):
        return False
