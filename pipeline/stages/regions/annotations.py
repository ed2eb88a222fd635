"""Labelled boxes for `train-detector`, from CLEVR's scenes or a COCO-format file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.table import BadRow, image_name

CLEVR_SIZE = (480, 320)


@dataclass(frozen=True, kw_only=True)
class Scene:
    image: str
    size: tuple[int, int]  # (width, height) that the annotations assume
    boxes: np.ndarray  # [objects, 4] float32, fractions of the image
    labels: list[str]


def read_scenes(path: Path) -> list[Scene]:
    try:
        content = json.loads(path.read_bytes())  # which takes UTF-16 and byte-order marks, as Windows writes them
        return [_clevr_scene(scene) for scene in content["scenes"]] if "scenes" in content else _coco_scenes(content)
    except (KeyError, TypeError, ValueError, ZeroDivisionError, BadRow) as error:
        raise UserError(
            f"Cannot read {path} ({type(error).__name__}: {error}). Give CLEVR's scenes file, or a COCO-format file "
            "with images (id, file_name, width, height), annotations (image_id, category_id, bbox) and categories."
        ) from None


def clevr_box(thing: dict[str, Any], right: list[float]) -> list[float]:
    """CLEVR gives centres only. This is RAMEN's estimate of a box in pixels, from an object's size and distance."""
    (x, y, z), (column, row, _) = thing["3d_coords"], thing["pixel_coords"]
    across = x * right[0] + y * right[1]
    depth = y * right[0] - across * right[1]  # not a true rotation, but the constants below were fitted to it
    half = up = down = radius = 3.45 * z * (15 - depth)
    if thing["shape"] == "cube":
        half = up = down = 13 * radius / (10 + depth)
    elif thing["shape"] == "cylinder":
        distance = 9.4 + depth
        down = radius * (6.4 + distance) / (distance + z)
        up = down * (6.4 - z + distance) / (6.4 + z + distance)
        half = 11 * radius / (10 + depth)
    return [column - half, row - up, column + half, row + down]


def _clevr_scene(scene: dict[str, Any]) -> Scene:
    found = [
        (clevr_box(thing, scene["directions"]["right"]), "{size} {color} {material} {shape}".format_map(thing))
        for thing in scene["objects"]
    ]
    return _scene(scene["image_filename"], CLEVR_SIZE, found)


def _coco_scenes(content: dict[str, Any]) -> list[Scene]:
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    found: dict[object, list[tuple[list[float], str]]] = {image["id"]: [] for image in content["images"]}
    for thing in content["annotations"]:
        if not thing.get("iscrowd"):
            x, y, width, height = thing["bbox"]
            found[thing["image_id"]].append(([x, y, x + width, y + height], names[thing["category_id"]]))
    return [_scene(one["file_name"], (one["width"], one["height"]), found[one["id"]]) for one in content["images"]]


def _scene(image: str, size: tuple[int, int], found: list[tuple[list[float], str]]) -> Scene:
    """Boxes are cut to the image, and those with nothing left are dropped."""
    boxes = (np.array([box for box, _ in found], float).reshape(-1, 4) / (size * 2)).clip(0, 1).astype(np.float32)
    solid = (boxes[:, 2:] > boxes[:, :2]).all(1)
    labels = [label for (_, label), kept in zip(found, solid, strict=True) if kept]
    return Scene(image=image_name(str(image)), size=size, boxes=boxes[solid], labels=labels)
