"""Brings MMF's imdbs and features into a store and questions files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from tqdm import tqdm

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.outputs import output_file
from m4c.pipeline.importers.mmf_features import Features, read_fc7
from m4c.pipeline.importers.mmf_imdb import Imdb, ImdbImage, read_imdb
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages import words
from m4c.pipeline.stages.recipes import IMPORTED, recipe_for
from m4c.pipeline.store.manifest import MANIFEST
from m4c.pipeline.store.records import Recipe, Record, Regions, Stage
from m4c.pipeline.store.writer import write_store

VISUAL_GENOME_WIDTH = 2048
MMF_OBJECTS = 100  # MMF reads no more rows than this, and its imdbs have no more boxes


def recipes_for(settings: PipelineSettings, object_width: int, word_width: int) -> dict[Stage, Recipe]:
    """Equal for a store and a checkpoint that are imported apart. Downloads the word vectors if need be."""
    if settings.words.vectors == "wiki.en" and not settings.words.file:
        say("Word vectors: wiki.en.bin, an 8.5 GB download. To use MMF's copy, add --set words.file=PATH.")
    words.prepare(settings.words)
    recipes: dict[Stage, Recipe] = {"ocr": IMPORTED}
    if object_width or word_width:
        # MMF's files do not say which detector made them, so a detector is named only if it could have.
        detector, widths = settings.regions, {object_width, word_width} - {0}
        visual_genome = detector.weights in ("", "visual-genome") and not detector.file
        could_have = detector.detector == "frcnn" and (not visual_genome or widths == {VISUAL_GENOME_WIDTH})
        recipes["regions"] = Recipe(
            settings=detector.model_dump() if could_have else {},
            identity={
                "engine": "imported",
                "detector": "MMF's",
                "object_width": object_width,
                "word_width": word_width,
            },
        )
    return recipes | {"words": recipe_for("words", settings)}


def import_data(
    settings: PipelineSettings,
    imdbs: Sequence[Path],
    *,
    objects: Path | None,
    ocr: Path | None,
    fc7: Path | None,
    out: Path,
) -> dict[str, Any]:
    """Writes `out/features`, and `out/<name>.jsonl` for each imdb."""
    store, files = out / "features", [out / f"{path.stem}.jsonl" for path in imdbs]
    if len(set(files)) < len(files):
        raise UserError("Two imdbs have the same file name. Import each data set into an --out of its own.")
    if taken := [*(path.parent.parent for path in store.glob(f"*/{MANIFEST}")), *filter(Path.exists, files)]:
        raise UserError(
            f"{taken[0]} is there already. Choose another --out, or delete it. "
            "To have several imdbs in one store, repeat --imdb in one command."
        )
    loaded = [read_imdb(path) for path in imdbs]
    images = _all_images(loaded)
    with ExitStack() as stack:
        for imdb, file in zip(loaded, files, strict=True):  # they get their names once the store is whole
            temporary = stack.enter_context(output_file(file, imdbs))
            temporary.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in imdb.questions))
        object_rows, word_rows = (
            _FeatureRows(stack.enter_context(closing(Features(path))) if path else None, loaded)
            for path in (objects, ocr)
        )
        widths = {object_rows.width, word_rows.width} - {0}
        fc7_layer = read_fc7(fc7, widths) if fc7 and widths else None
        recipes = recipes_for(settings, object_rows.width, word_rows.width)
        embedder = words.load(settings.words)

        def records() -> Iterator[tuple[str, Record]]:
            for name, image in tqdm(images.items(), "import", unit=" images", disable=None):
                regions = _regions(name, image, object_rows, word_rows) if widths else None
                yield name, Record(ocr=image.ocr, regions=regions, words=embedder.embed(image.ocr.tokens))

        write_store(store, records(), recipes, artefacts={"regions": {"fc7": fc7_layer}} if fc7_layer else None)
    if widths and not fc7_layer:
        say("The store has no fc7. A checkpoint has its own, but to train as the paper does, import with --fc7.")
    questions = {str(file): len(imdb.questions) for imdb, file in zip(loaded, files, strict=True)}
    return {"store": str(store), "stages": list(recipes), "images": len(images), "questions": questions}


def _all_images(imdbs: Sequence[Imdb]) -> dict[str, ImdbImage]:
    images: dict[str, ImdbImage] = {}
    for imdb in imdbs:
        for name, image in imdb.images.items():
            if images.setdefault(name, image).ocr.tokens != image.ocr.tokens:
                raise UserError(
                    f"{name} has other OCR words in {imdb.path} than in an imdb before it. "
                    "Import each OCR system's imdbs into an --out of their own."
                )
    return images


class _FeatureRows:
    """The images' rows in one set of features, all equally wide. Without features, their width is 0."""

    def __init__(self, features: Features | None, imdbs: Sequence[Imdb]) -> None:
        self.features, self.width = features, 0
        self.keys: dict[str, str] = {}
        if not features:
            return
        for imdb in imdbs:
            for name, key in features.find(imdb).items():
                if self.keys.setdefault(name, key) != key:
                    raise UserError(f"{name} is another image in {imdb.path}. Import it into an --out of its own.")
        tables = map(features.read, self.keys.values())
        self.width = next((rows.shape[1] for rows in tables if rows.ndim == 2 and rows.shape[1]), 0)

    def read(self, name: str, count_without_features: int) -> np.ndarray:
        if not self.features:
            return np.zeros((count_without_features, 0), np.float32)
        rows = self.features.read(self.keys[name])
        if rows.size and rows.shape[1] != self.width:
            raise UserError(
                f"In {self.features.path}, {name} has features {rows.shape[1]} wide, and other images {self.width}. "
                "Give the features of one detector."
            )
        return rows if rows.size else np.zeros((0, self.width), np.float32)


def _regions(name: str, image: ImdbImage, objects: _FeatureRows, ocr: _FeatureRows) -> Regions:
    tokens = image.ocr.tokens
    word_appearance = ocr.read(name, len(tokens))
    if ocr.features and (
        len(word_appearance) != len(tokens) or ocr.features.tokens(ocr.keys[name]) not in (None, tokens)
    ):
        raise UserError(
            f"The {len(word_appearance)} rows of {name} in {ocr.features.path} were not made for its {len(tokens)} "
            "words in the imdb. Give --ocr the features of this imdb's OCR: ocr_en and ocr_ml differ."
        )
    appearance, boxes = objects.read(name, 0), np.zeros((0, 4), np.float32)
    if objects.features:
        # Boxes are stored beside the features too, and may differ. MMF's models saw the imdb's.
        if image.object_boxes is None:
            raise UserError(f"The imdb has no obj_normalized_boxes for {name}. Give an imdb that was made for M4C.")
        boxes = image.object_boxes
        if len(boxes) == MMF_OBJECTS:
            appearance = appearance[:MMF_OBJECTS]
        if len(boxes) < len(appearance) or boxes[len(appearance) :].any():  # boxes of zeros are padding
            raise UserError(
                f"{name} has {len(appearance)} rows in {objects.features.path}, but {len(boxes)} object boxes in the "
                "imdb. Give --objects the features that belong to this imdb."
            )
    return Regions(
        boxes=boxes[: len(appearance)],
        labels=["object"] * len(appearance),
        scores=np.ones(len(appearance), np.float32),
        appearance=appearance,
        word_appearance=word_appearance,
        size=image.ocr.size,
    )
