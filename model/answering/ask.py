"""Asks a saved model about any picture."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from PIL import Image

from m4c.model.answering.answer import Answer, as_answer
from m4c.model.drawing import save_drawing
from m4c.model.networks.network import Example
from m4c.model.params import Params
from m4c.model.saved.card import model_card
from m4c.model.saved.folder import SavedModel, check_free
from m4c.model.scoring.evaluate import Answerer
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.processes import Processes
from m4c.pipeline.base.device import choose_device
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import Precision
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.table import MAX_TEXT
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.store.records import Record

ImageSource = str | PathLike[str] | Image.Image


@dataclass(frozen=True)
class Photo:
    """An image that has been read. Questions about it need no further extraction."""

    model: "Model"
    record: Record

    def ask(self, question: str) -> Answer:
        if not question.strip() or len(question) > MAX_TEXT:
            raise UserError(f"A question must have between 1 and {MAX_TEXT:,} characters.")
        (prediction,) = self.model.answerer.answer([Example(Question(id=0, image="", text=question), self.record)])
        return as_answer(question, prediction, self.record)


class Model:
    """A trained model, with the OCR engine, detector and word vectors that its features came from."""

    def __init__(self, saved: SavedModel, device: str = "auto", precision: Precision = "auto") -> None:
        self.saved, self.device = saved, device
        self.answerer = Answerer(saved.network, EvaluateSettings(precision=precision), Processes(choose_device(device)))

    @classmethod
    def load(cls, source: str | PathLike[str], device: str = "auto", precision: Precision = "auto") -> Self:
        """Load from a folder, or from a Hugging Face id such as `owner/name`."""
        return cls(SavedModel.load(source), device, precision)

    def save(self, folder: str | PathLike[str], replace: bool = False) -> None:
        """Write the model's folder, with a model card as its `README.md` unless it has one already."""
        check_free(Path(folder), replace)
        self.saved.save(Path(folder))
        if not (card := Path(folder, "README.md")).exists():
            card.write_text(model_card(self.saved), "utf-8")

    def read(self, image: ImageSource) -> Photo:
        """Extract from a file or a PIL image, as `m4c extract` would with the model's settings."""
        return Photo(self, self._extractor.record(image if isinstance(image, Image.Image) else Path(image)))

    def ask(self, image: ImageSource, question: str) -> Answer:
        """For several questions about one image, `read` it once and ask the result."""
        return self.read(image).ask(question)

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self.saved.recipes, self.device)


def load_for_photos(source: str | PathLike[str], settings: Params) -> SavedModel:
    """Weights and vectors files that the settings name stand in for the model's own paths, which may have moved."""
    model = SavedModel.load(source)
    for stage, recipe in model.recipes.items():
        if recipe.settings.get("file") and (file := getattr(settings, stage).file):
            recipe.settings["file"] = file
    return model


def ask(params: Params, model: str, image: Path, questions: Sequence[str], draw: Path | None) -> list[dict[str, Any]]:
    if draw and draw.exists() and draw.samefile(image):
        raise UserError(f"--draw would overwrite the photo {image}. Choose another file.")
    photo = Model(load_for_photos(model, params), params.run.device, params.evaluate.precision).read(image)
    answers = [photo.ask(question) for question in questions]
    if draw:
        save_drawing(image, answers, draw)
    return [asdict(answer) | {"words": [asdict(word) for word in answer.words]} for answer in answers]
