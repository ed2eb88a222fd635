"""`Model`: asks a model about any image, from Python."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Self, overload

import numpy as np
from PIL import Image

from m4c.model.answering.answer import Answer, as_answer
from m4c.model.networks.network import Example
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.saved.load import load_model
from m4c.model.scoring.answerer import Answerer
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.processes import Processes
from m4c.pipeline.base.device import choose_device
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import Precision, changed, merged
from m4c.pipeline.extraction.single import cached_record
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.table import MAX_TEXT
from m4c.pipeline.project.paths import READY
from m4c.pipeline.settings import RunSettings
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.images import ImageSource
from m4c.pipeline.store.records import Record

AnyImage = str | PathLike[str] | bytes | bytearray | IO[bytes] | np.ndarray | Image.Image
Images = list[AnyImage] | tuple[AnyImage, ...]
Questions = list[str] | tuple[str, ...]


@dataclass(frozen=True)
class Photo:
    """An image that has been read. Questions about it need no further extraction."""

    model: "Model"
    record: Record

    @overload
    def ask(self, question: str) -> Answer: ...
    @overload
    def ask(self, question: Questions) -> list[Answer]: ...
    def ask(self, question: str | Questions) -> Answer | list[Answer]:
        """An answer for a question, and a list for a list."""
        texts = [question] if isinstance(question, str) else list(question)
        answers = self.model.answer(self.record, texts)
        return answers[0] if isinstance(question, str) else answers


class Model:
    """A model, with the OCR engine, detector and word vectors that its features came from. Threads may share one."""

    def __init__(
        self, saved: SavedModel, device: str = "auto", precision: Precision = "auto", cache: bool = True
    ) -> None:
        self.saved, self.device, self.cache = saved, device, cache
        self.answerer = Answerer(saved.network, EvaluateSettings(precision=precision), Processes(choose_device(device)))
        self._extractor: Extractor | None = None
        self._starting, self._answering = threading.Lock(), threading.Lock()

    @classmethod
    def load(
        cls,
        source: str | PathLike[str] = READY,
        device: str = "auto",
        precision: Precision = "auto",
        *,
        parts: Sequence[str] = (),
        settings: Sequence[str] = (),
        cache: bool = True,
    ) -> Self:
        """Load `ready`, a folder, or a Hugging Face id such as `owner/name`.

        `parts` names the classes of your own that the model may import, and `settings` are as for `--set`.
        """
        run = RunSettings(device=device, parts=list(parts))
        params = Params(run=run, evaluate=EvaluateSettings(precision=precision))
        return cls.from_settings(source, merged(params, changed(Params(), settings)), cache)

    @classmethod
    def from_settings(cls, source: str | PathLike[str], params: Params, cache: bool = True) -> Self:
        return cls(load_for_photos(source, params), params.run.device, params.evaluate.precision, cache)

    def save(self, folder: str | PathLike[str], replace: bool = False) -> None:
        """Write the model's folder, with a model card as its `README.md` unless it has one already."""
        self.saved.save(Path(folder), replace, card=True)

    def read(self, image: AnyImage) -> Photo:
        """Extract as `m4c extract` would with the model's settings. Only a path's results go to the cache."""
        source = _source(image)
        with self._starting:
            extractor = self._extractor = self._extractor or Extractor(self.saved.recipes, self.device)
        if self.cache and isinstance(source, Path):
            return Photo(self, cached_record(extractor, source))
        return Photo(self, extractor.record(source))

    @overload
    def ask(self, image: AnyImage, question: str) -> Answer: ...
    @overload
    def ask(self, image: AnyImage, question: Questions) -> list[Answer]: ...
    @overload
    def ask(self, image: Images, question: str) -> list[Answer]: ...
    @overload
    def ask(self, image: Images, question: Questions) -> list[list[Answer]]: ...
    def ask(self, image: AnyImage | Images, question: str | Questions) -> object:
        """Ask one question or a list of them. A list of images gives a list, with that result for each."""
        check_questions([question] if isinstance(question, str) else question)
        if isinstance(image, list | tuple):
            return [self.read(each).ask(question) for each in image]
        return self.read(image).ask(question)

    def answer(self, record: Record, questions: Sequence[str]) -> list[Answer]:
        check_questions(questions)
        examples = [Example(Question(id=0, image="", text=text), record) for text in questions]
        predictions, size = [], self.answerer.batch_size
        for start in range(0, len(examples), size):
            with self._answering:
                predictions += self.answerer.answer(examples[start : start + size])
        return [as_answer(text, found, record) for text, found in zip(questions, predictions, strict=True)]


def load_for_photos(source: str | PathLike[str], settings: Params) -> SavedModel:
    """Weights and vectors files that the settings name stand in for the model's own paths, which may have moved."""
    model = load_model(source, settings)
    for stage, recipe in model.recipes.items():
        if recipe.settings.get("file") and (file := getattr(settings, stage).file):
            recipe.settings["file"] = file
    return model


def check_questions(questions: Sequence[str]) -> None:
    if not all(isinstance(text, str) and text.strip() and len(text) <= MAX_TEXT for text in questions):
        raise UserError(f"A question must be text of between 1 and {MAX_TEXT:,} characters.")


def _source(image: AnyImage) -> ImageSource:
    if isinstance(image, Image.Image):
        return image
    if isinstance(image, str | PathLike):
        return Path(image)
    if isinstance(image, np.ndarray):
        return _from_array(image)
    content = image.read() if hasattr(image, "read") else image
    if not isinstance(content, bytes | bytearray | memoryview):
        raise UserError(
            f"An image is a path, bytes, a file opened with 'rb', a NumPy array or a PIL image, not {type(image)}."
        )
    return bytes(content)


def _from_array(pixels: np.ndarray) -> Image.Image:
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise UserError(
            f"An array must be uint8, and [height, width] or [height, width, 3 or 4] in RGB order. This one is "
            f"{pixels.dtype} {list(pixels.shape)}. For several images, give a list."
        )
    return Image.fromarray(pixels)
