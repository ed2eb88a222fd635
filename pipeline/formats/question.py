"""The one form that every data set's questions take."""

from dataclasses import dataclass, field
from typing import Any

UNANSWERABLE = "unanswerable"  # the answer which says that the image does not say


@dataclass(frozen=True, kw_only=True, slots=True)
class Question:
    id: int | str  # as it came, else the row's position; ids are matched as text
    image: str  # the path below the images folder, with forward slashes
    text: str
    answers: tuple[str, ...] = ()
    kind: str | None = None  # the data set's own type: VQA's answer type, TDIUC's question type, CLEVR's family
    public_dataset: str | None = None  # the data set that it comes from, whose official scorer then marks it
    field_name: str | None = None  # its column in a wide table, which has one row a document
    model_labelled: bool = False  # a model gave the answers, and no person has checked them
    set_aside: str | None = None  # the status, such as `doubtful`, because of which the row's answer was not taken
    row: dict[str, Any] = field(default_factory=dict, compare=False)  # the columns of a user's file, as they came
