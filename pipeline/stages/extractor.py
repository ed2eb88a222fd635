"""The stages, applied to one image. `extract` and `ask` both run this code."""

import threading
from typing import Any

from m4c.pipeline.base.device import usable_cores
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.stages.images import ImageSource
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.recipes import recipe_for, settings_for, stage_module
from m4c.pipeline.store.codec import PARTS, decode, encode
from m4c.pipeline.store.records import STAGES, Ocr, Recipe, Record, Stage

MOST_THREADS = 4


class Extractor:
    """Gives the record that `extract` would store. Each model is loaded once, when it is first needed.

    Threads may share an extractor. They take turns at each stage, so a part need not be thread-safe itself.
    """

    def __init__(self, recipes: dict[Stage, Recipe], device: str = "auto", threads: int | None = None) -> None:
        self.settings = settings_for(recipes)
        self.stages = [stage for stage in STAGES if stage in recipes]
        self.recipes = {stage: recipe_for(stage, self.settings) for stage in self.stages}
        self.device, self._threads = device, threads
        self._engines: dict[Stage, Any] = {}
        self._turns = {stage: threading.RLock() for stage in STAGES}
        for stage, now in self.recipes.items():
            if not recipes[stage].imported and (changes := recipes[stage].differences(now)):
                message = f"`{stage}` is not here what it was when the features were made: {changes}."
                if stage != "ocr":
                    raise UserError(f"{message} Put the earlier file or code back, or extract and train again.")
                say(f"{message} A model can use other OCR, but its answers may differ.")

    def record(self, image: ImageSource) -> Record:
        document = Document(image)
        document.open()  # a bad file is refused before any model is loaded
        parts: dict[str, Any] = {}
        for stage in self.stages:
            parts[stage] = PARTS[stage](**decode(memoryview(self.compute(stage, document, parts.get("ocr")))))
        return Record(**parts)

    def engine(self, stage: Stage) -> Any:
        with self._turns[stage]:
            if stage not in self._engines:
                threads = self._threads or min(MOST_THREADS, usable_cores())
                self._engines[stage] = stage_module(stage).load(getattr(self.settings, stage), self.device, threads)
            return self._engines[stage]

    def compute(self, stage: Stage, document: Document | None, ocr: Ocr | None) -> bytes:
        """One stage's result, as it is stored. Only `words` can do without the document."""
        with self._turns[stage]:
            result = stage_module(stage).compute(self.engine(stage), getattr(self.settings, stage), document, ocr)
        return encode(vars(result))
