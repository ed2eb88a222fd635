"""Which files make up each public data set's splits."""

import random
from dataclasses import replace
from pathlib import Path

from m4c.pipeline.datasets.ocrvqa import prepare_ocrvqa
from m4c.pipeline.datasets.settings import DataSettings
from m4c.pipeline.datasets.source import Source
from m4c.pipeline.datasets.textvqa import prepare_textvqa
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions

Splits = dict[str, list[Question]]

# The pattern of the file names, and what fills it for training, validation and testing.
FILES = {
    "stvqa": ("{}_task_3.json", "train", None, "test"),
    "vqa1": ("OpenEnded_mscoco_{}_questions.json", "train2014", "val2014", "test2015"),
    "vqa2": ("v2_OpenEnded_mscoco_{}_questions.json", "train2014", "val2014", "test2015"),
    "tdiuc": ("OpenEnded_mscoco_{}_questions.json", "train2014", "val2014", None),
    "cvqa": ("cvqa_{}_questions.json", "train", None, "test"),
    "vqacp2": ("vqacp_v2_{}_questions.json", "train", None, "test"),
    "clevr": ("CLEVR_{}_questions.json", "train", "val", "test"),
    "clevr-humans": ("CLEVR-Humans-{}.json", "train", "val", "test"),
    "clevr-cogent-a": ("CLEVR_{}_questions.json", "trainA", "valA", "testA"),
    "clevr-cogent-b": ("CLEVR_{}_questions.json", "trainA", "valB", "testB"),
}
REPORTED_ON_TEST = ("cvqa", "vqacp2")


def prepare_public(settings: DataSettings, folder: Path) -> Splits:
    """Put the images into `folder`, and give the questions of each split."""
    source = Source(settings.source)
    if settings.dataset == "textvqa":
        return prepare_textvqa(source, settings, folder)
    if settings.dataset == "textvqa-stvqa":
        extra = _from_files("stvqa", source, settings, folder, only_train=True)  # first: it cannot be downloaded
        return prepare_textvqa(source, settings, folder) | {"train_stvqa": extra["train"]}
    if settings.dataset == "ocrvqa":
        return prepare_ocrvqa(source, settings, folder)
    return _from_files(settings.dataset, source, settings, folder)


def _from_files(name: str, source: Source, settings: DataSettings, folder: Path, only_train: bool = False) -> Splits:
    pattern, train, val, test = FILES[name]
    parts = {"train": train, "val": val, "test": test if settings.test or name in REPORTED_ON_TEST else None}
    files = {
        split: source.get(pattern.format(part))
        for split, part in parts.items()
        if part and (split == "train" or not only_train)
    }
    splits = {split: read_questions(file) for split, file in files.items()}
    if name == "cvqa":
        splits = {split: [_in_coco(question, source) for question in part] for split, part in splits.items()}
    if not val:
        splits["train"], splits["val"] = split_by_image(splits["train"], settings.val_share, settings.seed)
    if only_train:
        del splits["val"]
    if settings.photos and not settings.images:
        source.copy_images({question.image for part in splits.values() for question in part}, folder / "images")
    return splits


def split_by_image(questions: list[Question], share: float, seed: int) -> tuple[list[Question], list[Question]]:
    """Hold out a seeded share of the images, with all of their questions. The file's order does not matter."""
    images = sorted({question.image for question in questions})
    held_out = set(random.Random(seed).sample(images, max(1, round(share * len(images)))))
    return [q for q in questions if q.image not in held_out], [q for q in questions if q.image in held_out]


def _in_coco(question: Question, source: Source) -> Question:
    """C-VQA mixes COCO's two folders, and does not say which holds an image."""
    names = (f"COCO_{split}_{question.image}" for split in ("train2014", "val2014"))
    return replace(question, image=next((name for name in names if source.find(name)), question.image))
