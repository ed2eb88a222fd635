"""Reads an imdb: MMF's list of questions, each with its image's words and boxes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.imported_ocr import MAX_WORDS, ImportedRow
from m4c.pipeline.formats.table import BadRow, image_name
from m4c.pipeline.importers.mmf_pickles import read_npy
from m4c.pipeline.store.records import Ocr


@dataclass(frozen=True, kw_only=True)
class ImdbImage:
    ocr: Ocr
    object_boxes: np.ndarray | None  # [objects, 4] fractions
    image_path: str
    feature_path: str  # without `.npy`


@dataclass(frozen=True, kw_only=True)
class Imdb:
    path: Path
    questions: list[dict[str, Any]]  # rows of a questions file
    images: dict[str, ImdbImage]
    textvqa: bool


def read_imdb(path: Path) -> Imdb:
    rows = read_npy(path)
    if not isinstance(rows, np.ndarray) or rows.ndim != 1 or not all(isinstance(row, dict) for row in rows):
        raise UserError(f"{path} is not an imdb, which is an array of dicts. Give one of MMF's imdb_*.npy files.")
    first = 0 if len(rows) and "image_id" in rows[0] else 1  # after the header
    if len(rows) <= first:
        raise UserError(f"{path} holds no questions. Give one of MMF's imdb_*.npy files.")
    textvqa = "image_classes" in rows[first]
    questions = []
    images: dict[str, ImdbImage] = {}
    for number, row in enumerate(rows[first:], first):
        try:
            # Named as in each data set's own files, so that those can be asked of the store too.
            name = image_name(f"{row['image_id']}.jpg" if textvqa else row.get("image_path") or row["image_id"])
            if name not in images:
                images[name] = _image(row)
            elif images[name].ocr.tokens != _tokens(row):
                raise ValueError(f"{name} has other OCR words in an earlier entry")
            questions.append(_question(row, name))
        except (KeyError, TypeError, ValueError, BadRow) as error:
            fault = f"there is no {error.args[0]}" if isinstance(error, KeyError) else error
            raise UserError(f"{path}, entry {number}: {fault}. Give an imdb that was made for M4C.") from None
    return Imdb(path=path, questions=questions, images=images, textvqa=textvqa)


def _question(row: dict[str, Any], image: str) -> dict[str, Any]:
    given = (row.get(key) for key in ("answers", "valid_answers", "all_answers"))
    answers = [str(answer) for answer in next((each for each in given if each is not None), [])]
    if answers[-1:] == ["<copy>"]:
        answers.pop()
    question = {
        "question_id": np.asarray(row["question_id"]).item(),
        "image": image,
        "question": str(row["question_str"] if "question_str" in row and "question" not in row else row["question"]),
        "public_dataset": "mmf",
    }
    return question | {"answers": answers} if answers else question


def _tokens(row: dict[str, Any]) -> list[str]:
    """Empty ones keep their place, since the features are matched to the words by order alone."""
    if len(row["ocr_tokens"]) > MAX_WORDS:
        raise ValueError(f"there are over {MAX_WORDS:,} OCR words")
    return [str(token) for token in row["ocr_tokens"]]


def _image(row: dict[str, Any]) -> ImdbImage:
    tokens, boxes = _tokens(row), _boxes(row["ocr_normalized_boxes"])
    if len(boxes) != len(tokens):
        raise ValueError(f"there are {len(tokens)} OCR words but {len(boxes)} boxes")
    width, height = row.get("image_width"), row.get("image_height")
    size = (int(width), int(height)) if width and height else None
    words = ImportedRow(tokens=tokens, boxes=boxes, relative=True, confidences=None, lines=None, size=size, place="")
    objects = row.get("obj_normalized_boxes")
    return ImdbImage(
        ocr=replace(words.to_ocr(None), boxes=boxes),  # MMF's models saw the boxes unclipped
        object_boxes=None if objects is None else _boxes(objects),
        image_path=str(row.get("image_path") or ""),
        feature_path=str(row.get("feature_path") or "").removesuffix(".npy"),
    )


def _boxes(value: Any) -> np.ndarray:
    boxes = np.asarray(value, np.float32)
    if boxes.size and boxes.shape[1:] != (4,):
        raise ValueError(f"boxes have the shape {list(boxes.shape)}, not [n, 4]")
    return boxes.reshape(-1, 4)
