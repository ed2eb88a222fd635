"""The ready model's four sets of questions: the images that it is fitted on, and the others that it is scored on."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import Options
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions

PHOTOS, DOCUMENTS = "totaltext", ("wildreceipt", "funsd", "sroie")
SETS = (PHOTOS, *DOCUMENTS)
FITTED_DOCUMENTS, SCORED_DOCUMENTS = 24, 30  # of each set
MOST_FITTED_QUESTIONS = 5  # of an image


@dataclass(frozen=True)
class Asked:
    dataset: str
    path: Path
    questions: list[Question]


def data_folder(options: Options) -> Path:
    if not options.data:
        raise SystemExit(f"This benchmark needs --data, a folder that holds {', '.join(SETS)}.")
    return options.data


def held_out(options: Options) -> Iterator[Asked]:
    """Every second photo from the second on, and the first validation documents by name."""
    data = data_folder(options)
    yield from by_image(data, PHOTOS, "questions")[1::2][: options.limit]
    for dataset in DOCUMENTS:
        yield from by_image(data, dataset, "val")[: options.limit or SCORED_DOCUMENTS]


def for_fitting(options: Options) -> Iterator[Asked]:
    """The other photos, and training documents drawn at random."""
    data = data_folder(options)
    yield from by_image(data, PHOTOS, "questions")[::2][: options.limit]
    for dataset in DOCUMENTS:
        images = by_image(data, dataset, "train")
        for asked in random.Random(0).sample(images, len(images))[: options.limit or FITTED_DOCUMENTS]:
            count = min(len(asked.questions), MOST_FITTED_QUESTIONS)
            yield Asked(dataset, asked.path, random.Random(0).sample(asked.questions, count))


def by_image(data: Path, dataset: str, split: str) -> list[Asked]:
    groups: dict[str, list[Question]] = {}
    for question in read_questions(data / dataset / f"{split}.jsonl"):
        groups.setdefault(question.image, []).append(question)
    return [Asked(dataset, data / dataset / "images" / image, groups[image]) for image in sorted(groups)]
