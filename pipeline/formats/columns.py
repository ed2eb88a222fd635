"""The names that the columns of questions and predictions may have, in `column_name`'s spelling."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

from m4c.pipeline.formats.table import Row, as_text

# Of each list, the first that is filled counts.
IMAGE = (
    "image", "image_path", "file_path", "image_name", "image_file", "image_filename", "file_name", "filename", "file",
    "photo", "image_id", "document", "scan",
)  # fmt: skip
QUESTION = ("question", "questions", "question_text")
ID = ("question_id", "questionid", "id")
ANSWER = re.compile(r"answers?(_?#?_?\d+|_s)?")  # answer, answers, answer(s), answer1, answer_2, answer #3


def first_filled(cells: Row, names: tuple[str, ...]) -> Any:
    return next((cells[name] for name in names if name in cells), None)


def newest(columns: Collection[str], name: str) -> str:
    """Where `predict` finds a column's name taken, it puts `predicted_` before it, as often as is needed."""
    while f"predicted_{name}" in columns:
        name = f"predicted_{name}"
    return name


def keyword(cell: Any) -> str:
    """A cell that holds one of a few known words, however it was typed: `Missing image.` gives `missing image`."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", str(cell)).lower()))


def question_id(value: Any) -> int | str:
    return value if type(value) is int and abs(value) < 2**63 else as_text(value, "question_id")


def id_key(value: int | str) -> str:
    """The text by which ids are matched. pandas writes 12 as 12.0 once its column has had a gap."""
    text = str(value)
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text
