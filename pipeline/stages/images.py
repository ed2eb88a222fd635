"""Finds and decodes images, for every caller."""

import math
import os
import warnings
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, ImageStat, UnidentifiedImageError

from m4c.pipeline.base.errors import UserError

pillow_heif.register_heif_opener()

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif")
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF")  # not all of Pillow's: some of them run programs
MAX_PIXELS = 150_000_000


class UnreadableImage(UserError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(source, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"Cannot read {self.args[0]}: {self.reason}."


def find_images(folder: Path) -> dict[str, Path]:
    """Name -> file, sorted. A name is the path below `folder`. Links are followed; hidden files and folders are not."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the folder that holds the images.")
    found: dict[str, Path] = {}

    def walk(here: Path, prefix: str, above: frozenset[Path]) -> None:
        if (real := here.resolve()) in above:  # a link back up the tree
            return
        for entry in os.scandir(here):
            if entry.name.startswith("."):
                continue
            name = prefix + os.fsencode(entry.name).decode(errors="replace")  # names go into JSON
            if entry.is_dir():
                walk(here / entry.name, name + "/", above | {real})
            elif name.lower().endswith(SUFFIXES) and (entry.is_file() or entry.is_symlink()):
                if name in found:
                    raise UserError(f"Two files in {folder} are called {name} once read as UTF-8. Rename one.")
                found[name] = here / entry.name

    try:
        walk(folder, "", frozenset())
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Make it readable, or move it.") from None
    return dict(sorted(found.items()))


def open_image(source: Path | Image.Image, max_side: int | None = None) -> tuple[Image.Image, tuple[int, int]]:
    """The upright RGB image and its true size. A large JPEG comes smaller, but its long side is at least `max_side`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd metadata, and of sizes below our own limit
            if isinstance(source, Image.Image):
                return _decode(source, None)
            with Image.open(source, formats=FORMATS) as image:
                return _decode(image, max_side)
    except Image.DecompressionBombError:
        reason = f"it has more than {MAX_PIXELS // 10**6} megapixels; make it smaller"
    except UnidentifiedImageError:
        reason = "it is not a JPEG, PNG, WebP, TIFF, BMP, GIF or HEIC image"
    except MemoryError:
        reason = "there is not enough memory to decode it"
    except Exception as error:  # decoders raise every kind of error on damaged files
        reason = getattr(error, "strerror", None) or f"it is damaged ({str(error).strip()})"
    raise UnreadableImage(source, reason)


def _decode(image: Image.Image, max_side: int | None) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if max_side:
        scale = max_side / max(width, height)
        image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    drafted = image.size
    upright = ImageOps.exif_transpose(image)
    return _to_rgb(upright), (width, height) if upright.size == drafted else (height, width)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip all above 255 to white
        levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        levels -= min(levels.min(), 0)
        levels *= 255 / (levels.max() or 1)
        image = Image.fromarray(levels.round().astype(np.uint8))
    if image.has_transparency_data:  # the ground must contrast with what is drawn on it
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        light = ImageStat.Stat(image.convert("L"), alpha).mean[0] > 160 if alpha.getbbox() else False
        ground = Image.new("RGB", image.size, "black" if light else "white")
        ground.paste(image, mask=alpha)
        return ground
    return image if image.mode == "RGB" else image.convert("RGB")
