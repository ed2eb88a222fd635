"""Brings bottom-up-attention's TSV files and RAMEN's HDF5 files into a store, one image at a time."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import orjson
from tqdm import tqdm

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.formats.table import BadRow, image_name
from m4c.pipeline.store.manifest import MANIFEST
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Record, Regions
from m4c.pipeline.store.writer import write_store

RECIPE = Recipe(settings={}, identity={"detector": "imported bottom-up attention"})
MAX_ROW_BYTES = 64 << 20  # a real row has about 1 MB at most
MAX_NUMBERS = MAX_ROW_BYTES // 4

Rows = Iterator[tuple[int, Regions]]  # by image id


def import_tsv(
    files: Sequence[Path], out: Path, name_format: str = "", questions: Sequence[Path] = ()
) -> dict[str, Any]:
    """Images are named by `name_format`, or else as in `questions`, and then only those asked about are kept."""
    return _import((row for file in files for row in _tsv_rows(file)), out, _namer(name_format, questions))


def import_hdf5(
    file: Path, out: Path, name_format: str = "", ids: Path | None = None, questions: Sequence[Path] = ()
) -> dict[str, Any]:
    rows = _hdf5_rows(file, ids or file.with_name(f"{file.stem}_ids_map.json"))
    return _import(rows, out, _namer(name_format, questions))


def _import(rows: Rows, out: Path, name_of: Callable[[int], str | None]) -> dict[str, Any]:
    """Adds to what was imported into `out` before, since a data set's splits come in separate files."""
    result = {"imported": 0, "skipped": 0, "kept": 0, "width": 0}

    def records() -> Iterator[tuple[str, Record]]:  # runs while the store is locked
        earlier = Store(out) if any(out.glob(f"*/{MANIFEST}")) else None
        if earlier and earlier.recipes != {"regions": RECIPE}:
            raise UserError(f"{out} holds other features, which this would replace. Choose another --out.")
        before = earlier.read(earlier.names[0]).regions if earlier else None
        width, names = before.appearance.shape[1] if before else 0, set()
        for image_id, regions in tqdm(rows, "import", unit=" images", disable=None):
            width = width or regions.appearance.shape[1]
            if regions.appearance.shape[1] != width:
                raise UserError(
                    f"Image {image_id} has features {regions.appearance.shape[1]} wide, and those before it {width}. "
                    "Import each detector's features into a store of its own."
                )
            if (name := name_of(image_id)) is None:
                result["skipped"] += 1
                continue
            names.add(name)
            yield name, Record(regions=regions)
        if not names:
            raise UserError("There is no image to import. Check the files, and that any questions are about them.")
        result.update(imported=len(names), width=width)
        if earlier:
            kept = [name for name in earlier.names if name not in names]
            result["kept"] = len(kept)
            yield from ((name, earlier.read(name)) for name in kept)

    write_store(out, records(), {"regions": RECIPE})
    return {"store": str(out), "images": result["imported"] + result["kept"]} | result


def _namer(name_format: str, questions: Sequence[Path]) -> Callable[[int], str | None]:
    if bool(name_format) == bool(questions):
        raise UserError("Name the images with either --names or --questions.")
    if name_format:
        try:
            if image_name(name_format.format(id=1)) != image_name(name_format.format(id=2)):
                return lambda image_id: image_name(name_format.format(id=image_id))
        except (LookupError, ValueError, AttributeError, TypeError, BadRow):
            pass
        raise UserError(f"--names {name_format!r} must hold {{id}}, as in 'COCO_val2014_{{id:012d}}.jpg'.")
    names: dict[int, str] = {}
    for image in sorted({question.image for path in questions for question in read_questions(path)}):
        numbers = re.findall(r"\d+", Path(image).stem)
        if not numbers or names.setdefault(int(numbers[-1]), image) != image:
            raise UserError(f"The name {image} does not end in a number of its own. Import each split with --names.")
    return names.get


def _tsv_rows(path: Path) -> Rows:
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), 1):
            if line.isspace():
                continue
            try:
                *head, boxes, features = line.rstrip().split(b"\t", 5)
                image_id, width, height, count = map(int, head)
                if min(width, height, count) < 1 or len(line) == MAX_ROW_BYTES:
                    raise ValueError(f"a size or count is under 1, or the row is over {MAX_ROW_BYTES >> 20} MB")
                pixels, appearance = (
                    np.frombuffer(base64.b64decode(x, validate=True), "<f4") for x in (boxes, features)
                )
                fractions = pixels.reshape(count, 4) / [width, height, width, height]
                regions = _regions(fractions, appearance.reshape(count, -1), (width, height))
            except ValueError as error:
                raise UserError(
                    f"{path}, line {number}: not image_id, image_w, image_h, num_boxes, boxes and features ({error}). "
                    "If the file is cut short, download it again."
                ) from None
            yield image_id, regions


def _hdf5_rows(path: Path, ids: Path) -> Rows:
    try:
        rows = sorted((int(row), int(key)) for key, row in orjson.loads(ids.read_bytes())["image_id_to_ix"].items())
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{ids} is not a JSON file with `image_id_to_ix`. Name the right one with --ids.") from None
    try:
        with h5py.File(path) as file:
            features = _dataset(file, "image_features", "features")
            # Pixel boxes come without the image's size, so only fractions will do.
            spatial = _dataset(file, "spatial_features", "box_features", "boxes")
            shapes: list[Any] = [getattr(each, "shape", None) or () for each in (features, spatial)]
            if any(len(shape) != 3 for shape in shapes) or shapes[0][:2] != shapes[1][:2] or shapes[1][2] < 4:
                raise ValueError(
                    "it needs `image_features` [images, N, width], and `spatial_features` or `box_features` "
                    f"[images, N, 4 or more], but holds {', '.join(file) or 'nothing'}"
                )
            if max(count * width for _, count, width in shapes) > MAX_NUMBERS:
                raise ValueError(f"an image has over {MAX_NUMBERS:,} numbers")
            if rows and not 0 <= rows[0][0] <= rows[-1][0] < len(features):
                raise ValueError(f"it has {len(features)} images, and {ids} names others")
            for row, image_id in rows:
                appearance, boxes = features[row], spatial[row][:, :4]
                if boxes.max(initial=0) > 2:
                    raise ValueError(f"the boxes of image {image_id} are pixels, not fractions")
                real = appearance.any(1)  # rows of zeros are padding
                yield image_id, _regions(boxes[real], appearance[real], None)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot import {path}: {error}. Give a whole HDF5 file as RAMEN has it.") from None


def _dataset(file: h5py.File, *names: str) -> Any:
    return next((file[name] for name in names if name in file), None)


def _regions(boxes: np.ndarray, appearance: np.ndarray, size: tuple[int, int] | None) -> Regions:
    """The files hold neither labels nor scores."""
    if not appearance.shape[1]:
        raise ValueError("the features are empty")
    return Regions(
        boxes=boxes.clip(0, 1),
        labels=["object"] * len(boxes),
        scores=np.ones(len(boxes), np.float32),
        appearance=appearance,
        word_appearance=np.zeros((0, appearance.shape[1]), np.float16),
        size=size,
    )
