"""Which files make up each public data set's splits."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from m4c.pipeline.datasets.ocrvqa import prepare_ocrvqa
from m4c.pipeline.datasets.settings import DataSettings
from m4c.pipeline.datasets.source import Source
from m4c.pipeline.datasets.split import held_out
from m4c.pipeline.datasets.textvqa import prepare_textvqa
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.keys import image_hash

Splits = dict[str, list[Question]]

# The pattern of the file names, and what fills it for training, validation and testing.
QUESTION_FILES = {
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
    pattern, train, val, test = QUESTION_FILES[name]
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
        splits |= _split_off_validation(splits["train"], source, settings)
    if only_train:
        del splits["val"]
    if settings.photos and not settings.images:
        source.copy_images({question.image for part in splits.values() for question in part}, folder / "images")
    return splits


def _split_off_validation(questions: list[Question], source: Source, settings: DataSettings) -> Splits:
    """An image goes to one side with all of its questions. One whose file is not at hand is known by its name."""

    def content_id(image: str) -> str:
        file = Path(settings.images, image).expanduser() if settings.images else source.find(image)
        return image_hash(file) if file and file.is_file() else image

    contents = {image: content_id(image) for image in tqdm({q.image for q in questions}, "split", delay=1)}
    validating = held_out(contents.values(), settings.val_share, settings.seed)
    return {
        "train": [question for question in questions if contents[question.image] not in validating],
        "val": [question for question in questions if contents[question.image] in validating],
    }


def _in_coco(question: Question, source: Source) -> Question:
    """C-VQA mixes COCO's two folders, and does not say which holds an image."""
    names = (f"COCO_{split}_{question.image}" for split in ("train2014", "val2014"))
    return replace(question, image=next((name for name in names if source.find(name)), question.image))
