"""Turns the rows of wide tables and of the public data sets' own files into those of a plain questions file."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.table import Row
from m4c.pipeline.formats.vqa_annotations import read_annotations
from m4c.pipeline.formats.wide import is_wide, long_rows

Rows = Iterator[tuple[str, Row]]
Layout = Callable[[Row], list[Row]]

OCRVQA_SPLITS = {1: "train", 2: "val", 3: "test"}


def translate(path: Path, rows: Rows) -> Rows:
    """Knows a data set by its first row. A plain questions file's rows pass as they are."""
    head = next(rows, None)
    if head is None:
        return
    layout = _layout(path, head[1])
    if layout is None:
        yield from long_rows(path, [head, *rows]) if is_wide(head[1]) else chain([head], rows)
        return
    for place, row in chain([head], rows):
        try:
            translated = layout(row)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            raise UserError(
                f"{path}, {place}: this does not follow its data set's layout ({error!r}). Fetch the file again."
            ) from None
        for number, one in enumerate(translated, 1):
            yield place if len(translated) == 1 else f"{place}, question {number}", one


def _layout(path: Path, row: Row) -> Layout | None:
    if "image" in row:
        return None
    if "imageURL" in row:
        return _ocrvqa
    if "image_id" in row and row.keys() & {"set_name", "image_classes"} and "file_path" not in row:
        return _textvqa
    if "image_filename" in row and row.keys() & {"program", "question_index"}:
        return _clevr
    if "question_type" in row and "question" not in row:
        raise UserError(f"{path} holds annotations. Give the questions file: its annotations are found beside it.")
    if isinstance(row.get("image_id"), int) and "question_id" in row and not row.keys() & {"answer", "answers"}:
        return _vqa(path)
    if row.keys() >= {"file_path", "set_name"}:
        return lambda row: [row | {"public_dataset": "stvqa"}]
    if row.keys() >= {"image_filename", "image_index"}:
        return lambda row: [row | {"public_dataset": "clevr-humans"}]
    return None


def _textvqa(row: Row) -> list[Row]:
    about = {"question_id": row["question_id"], "image": f"{row['image_id']}.jpg"}
    return [about | {"question": row["question"], "answers": row.get("answers"), "public_dataset": "textvqa"}]


def _ocrvqa(book: Row) -> list[Row]:
    image = book["key"] + PurePosixPath(urlsplit(book["imageURL"]).path).suffix
    about = {"image": image, "url": book["imageURL"], "split": OCRVQA_SPLITS[book["split"]], "public_dataset": "ocrvqa"}
    return [
        {"question_id": f"{book['key']}-{number}", "question": question, "answer": answer} | about
        for number, (question, answer) in enumerate(zip(book["questions"], book["answers"], strict=True))
    ]


def _clevr(row: Row) -> list[Row]:
    """A question's family is the last function of its program."""
    last = (row.get("program") or [{}])[-1]
    family = last.get("function") or last.get("type")
    if family in ("equal_integer", "less_than", "greater_than"):
        family = "compare_numbers"
    about = {"question_id": row.get("question_index"), "image": row["image_filename"], "type": family}
    return [about | {"question": row["question"], "answer": row.get("answer"), "public_dataset": "clevr"}]


def _vqa(path: Path) -> Layout:
    """VQA, TDIUC, C-VQA and VQA-CP keep the answers in a second file, which test splits lack."""
    file, annotations = read_annotations(path)
    coco_split = re.search(r"(train|val|test)(?:-dev)?(20\d\d)", path.name)

    def layout(row: Row) -> list[Row]:
        if file and row["question_id"] not in annotations:
            raise UserError(f"{file} has no answers to question {row['question_id']}. It does not belong to {path}.")
        split = row.get("coco_split") or (coco_split and coco_split[1] + coco_split[2])
        image = f"{row['image_id']:012d}.jpg"  # as COCO names it since 2017, where the split is not known
        about = {"question_id": row["question_id"], "image": f"COCO_{split}_{image}" if split else image}
        return [
            about | {"question": row["question"], "public_dataset": "vqa"} | annotations.get(row["question_id"], {})
        ]

    return layout
