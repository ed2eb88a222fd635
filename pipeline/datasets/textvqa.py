"""TextVQA 0.5.1: its questions, images, the images' rotations, and Rosetta's words."""

import csv
from collections.abc import Collection
from pathlib import Path

import orjson

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import write_json
from m4c.pipeline.datasets.settings import DataSettings
from m4c.pipeline.datasets.source import Source, unzip_images
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import read_table

SITE = "https://dl.fbaipublicfiles.com/textvqa"
OPEN_IMAGES = "https://storage.googleapis.com/openimages/2018_04"
CHECKSUMS = {
    "TextVQA_0.5.1_train.json": "95f5c407db56cba56a177799dcd685a7cc0ec7c0d851b59910acf7786d31b68a",
    "TextVQA_0.5.1_val.json": "4ceb5aadc1a41719d0a3e4dfdf06838bcfee1db569a9a65ee67d31c99893081d",
    "TextVQA_0.5.1_test.json": "d8d4b738101087bac5a6182d22d9aef3772e08e77827e6cf6116808910b75db2",
    "train_val_images.zip": "ecf35005640d0708eae185aab1c0a10f89b2db7420b29185a1ed92a8f4290498",
    "test_images.zip": "1276b908994c444c46484fb21e9e15fcda1be9c675f6ad727489e52eea68cbcd",
}
TRAIN_IMAGES = ("images/train_val_images.zip", "train/train-images-boxable-with-rotation.csv")
TEST_IMAGES = ("images/test_images.zip", "test/test-images-with-rotation.csv")


def prepare_textvqa(source: Source, settings: DataSettings, folder: Path) -> dict[str, list[Question]]:
    def get(path: str, site: str = SITE) -> Path:
        name = path.rpartition("/")[2]
        return source.get(name, f"{site}/{path}", CHECKSUMS.get(name))

    names = ["train", "val", "test"] if settings.test else ["train", "val"]
    splits = {split: read_questions(get(f"data/TextVQA_0.5.1_{split}.json")) for split in names}
    images = {split: {question.image for question in questions} for split, questions in splits.items()}

    if settings.dataset == "textvqa" and (settings.rosetta or not settings.photos) and not settings.ocr_from:
        with (folder / "ocr.jsonl").open("wb") as file:
            for split in splits:
                for _, row in read_table(get(f"data/TextVQA_Rosetta_OCR_v0.2_{split}.json"), ["image_id"]):
                    if f"{row.get('image_id')}.jpg" in images[split]:
                        file.write(orjson.dumps(row) + b"\n")

    if settings.photos:
        rotations: dict[str, int] = {}
        parts = {TRAIN_IMAGES: images["train"] | images["val"], TEST_IMAGES: images.get("test", set())}
        for (archive, table), wanted in parts.items():
            if not wanted:
                continue
            missing = source.copy_images(wanted, folder / "images") if not settings.images else set()
            if len(missing) > len(wanted) / 2:  # a few that are lost do not call for 7 GB
                unzip_images(get(archive), missing, folder / "images")
            rotations |= _rotations(get(table, OPEN_IMAGES), wanted)
        write_json(folder / "rotations.json", rotations)
    return splits


def _rotations(table: Path, images: Collection[str]) -> dict[str, int]:
    """Degrees counter-clockwise, for the images that are not stored upright. The table has 1.7 million rows."""
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = ((f"{row['ImageID']}.jpg", row["Rotation"]) for row in csv.DictReader(file))
            angles = {name: round(float(angle or 0)) for name, angle in rows if name in images}
    except (KeyError, ValueError, csv.Error) as error:
        raise UserError(f"{table} is not Open Images' table of rotations ({error!r}). Fetch it again.") from None
    return {name: angle for name, angle in sorted(angles.items()) if angle}
