"""The three stages, applied to one image. `extract` and `ask` both run this code."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.formats.imported_ocr import MAX_WORDS
from m4c.pipeline.stages.images import open_image
from m4c.pipeline.stages.recipes import MODULES, differences, is_imported, recipe_for, settings_for
from m4c.pipeline.store.codec import PARTS, decode, encode
from m4c.pipeline.store.records import STAGES, Ocr, Recipe, Record, Stage

# Stages that need no more than this share one decoding, yet neither's pixels depend on the other's settings.
SHARED_SIDE = 2000
NEAR_ENOUGH = 0.97  # half of a phone's 4032 pixels will do for 2048


class Photo:
    """An image that is decoded when first needed, then turned by `degrees` counter-clockwise."""

    def __init__(self, source: Path | Image.Image, degrees: int = 0) -> None:
        self.source, self.degrees = source, degrees
        self._decoded: dict[int, tuple[Image.Image, tuple[int, int]]] = {}

    def open(self, max_side: int = 0) -> tuple[Image.Image, tuple[int, int]]:
        side = max(SHARED_SIDE, int(max_side * NEAR_ENOUGH))
        if side not in self._decoded:
            image, size = open_image(self.source, side)
            if self.degrees:
                image, size = image.rotate(self.degrees, expand=True), size[::-1] if self.degrees % 180 else size
            self._decoded[side] = image, size
        return self._decoded[side]


class Extractor:
    """Gives the record that `extract` would store. Each model is loaded once, when it is first needed."""

    def __init__(self, recipes: dict[Stage, Recipe], device: str = "auto", threads: int | None = None) -> None:
        self.settings = settings_for(recipes)
        self.stages = [stage for stage in STAGES if stage in recipes]
        self.device, self.threads = device, threads or min(4, os.cpu_count() or 1)
        self._engines: dict[Stage, Any] = {}
        for stage, recipe in recipes.items():
            if is_imported(recipe) or not (changes := differences(recipe, recipe_for(stage, self.settings))):
                continue
            message = f"`{stage}` is not here what it was when the features were made: {changes}."
            if stage != "ocr":
                raise UserError(f"{message} Put the earlier file back, or extract and train again.")
            say(f"{message} A model can use other OCR, but its answers may differ.")

    def record(self, image: Path | Image.Image) -> Record:
        photo = Photo(image)
        photo.open()  # a bad file is refused before any model is loaded
        parts: dict[str, Any] = {}
        for stage in self.stages:
            parts[stage] = PARTS[stage](**decode(memoryview(self.compute(stage, photo, parts.get("ocr")))))
        return Record(**parts)

    def engine(self, stage: Stage) -> Any:
        if stage not in self._engines:
            self._engines[stage] = MODULES[stage].load(getattr(self.settings, stage), self.device, self.threads)
        return self._engines[stage]

    def compute(self, stage: Stage, photo: Photo | None, text: Ocr | None) -> bytes:
        """One stage's result, as it is stored. Only `words` can do without the photo."""
        if stage == "words":
            return encode(vars(self.engine(stage).embed(text.tokens if text else [])))
        assert photo is not None
        image, size = photo.open(MODULES[stage].max_side(getattr(self.settings, stage)))
        if stage == "ocr":
            found = self.engine(stage).read(image)
            if len(found.tokens) > MAX_WORDS:
                raise UserError(f"It has more than {MAX_WORDS:,} words. Cut it into parts.")
            return encode(vars(found) | {"size": size})
        boxes = np.zeros((0, 4), np.float32) if text is None or text.boxes is None else text.boxes.copy()
        fields = vars(self.engine(stage).detect(image, boxes)) | {"size": size}
        if text and text.boxes is None:
            fields["word_appearance"] = np.zeros((len(text.tokens), fields["word_appearance"].shape[1]), np.float16)
        return encode(fields)
