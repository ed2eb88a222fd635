"""Finds and decodes images, for every caller."""

import io
import math
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageFilter, ImageOps, ImageSequence, ImageStat, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from m4c.pipeline.base.errors import UserError, printable
from m4c.pipeline.stages import pdf
from m4c.pipeline.stages.limits import MAX_PAGES, MAX_PIXELS
from m4c.pipeline.stages.quiet import no_warnings

pillow_heif.register_heif_opener()

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".avif",
    ".heic",
    ".heif",
    ".tif",
    ".tiff",
    ".bmp",
    ".gif",
    ".pdf",
)
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")  # some of Pillow's others run programs
NEW_SUBFILE_TYPE, ORIENTATION = 254, 274  # TIFF and Exif tags

ImageSource = Path | bytes | Image.Image


class UnreadableImage(UserError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(source if isinstance(source, Path | str) else "the image", reason)
        self.reason = reason

    def __str__(self) -> str:
        return printable(f"Cannot read {self.args[0]}: {self.reason}.")


def find_images(folder: Path, skipped: Counter[str] | None = None) -> dict[str, Path]:
    """Name -> file, sorted. A name is the path below `folder`. Links are followed; hidden files and folders are not.

    What is passed over is counted in `skipped`, by type.
    """
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the folder that holds the images.")
    found: dict[str, Path] = {}
    skipped = Counter() if skipped is None else skipped

    def walk(here: Path, prefix: str, above: frozenset[Path]) -> None:
        if (real := here.resolve()) in above:  # a link back up the tree
            return
        for entry in os.scandir(here):
            if entry.name.startswith("."):
                continue
            name = prefix + os.fsencode(entry.name).decode(errors="replace")  # names go into JSON
            kind = _kind(entry)
            if kind == "folder":
                walk(here / entry.name, name + "/", above | {real})
            elif kind not in SUFFIXES:
                skipped[kind] += 1
            elif name in found:
                raise UserError(f"Two files in {folder} are called {name} once read as UTF-8. Rename one.")
            else:
                found[name] = here / entry.name

    try:
        walk(folder, "", frozenset())
    except OSError as error:
        raise UserError(f"Cannot list {error.filename}: {error.strerror}. Make it readable, or move it.") from None
    return dict(sorted(found.items()))


def _kind(entry: os.DirEntry[str]) -> str:
    """A link that leads nowhere counts by its suffix, so that it is named when it fails to open."""
    with suppress(OSError):
        if entry.is_dir():
            return "folder"
        if not entry.is_file() and entry.stat():
            return "pipe or device"  # reading one may never end
    return os.path.splitext(entry.name)[1].lower() or "no suffix"


def count_pages(source: ImageSource) -> int:
    """Only PDF and TIFF files have several. Of an animation or a burst of photos, the first picture is read."""
    if isinstance(source, Image.Image):
        return 1
    with _decoding(source):
        if is_pdf(source):
            pages = pdf.count_pages(source)
        else:
            with _open(source) as image:
                pages = len(list(islice(_pages(image), MAX_PAGES + 1)))
    if pages > MAX_PAGES:
        raise UnreadableImage(source, f"it has more than {MAX_PAGES} pages; split it into several files")
    return pages


def open_image(source: ImageSource, max_side: int | None = None, page: int = 1) -> tuple[Image.Image, tuple[int, int]]:
    """The upright RGB image and its true size. A large JPEG comes smaller, but its long side is at least `max_side`.

    Oblong pixels, as in a fax, are made square. The true size still counts the file's own.
    """
    with _decoding(source):
        if isinstance(source, Image.Image):
            return _decode(source.copy(), None)
        if is_pdf(source):
            drawn = pdf.render(source, page)
            return drawn, drawn.size
        with _open(source) as image:
            next(islice(_pages(image), page - 1, None))
            return _decode(image, max_side)


def own_words(source: ImageSource, page: int) -> list[pdf.PdfWord]:
    """The words that the file holds as text, as only a PDF can."""
    with _decoding(source):
        return [] if isinstance(source, Image.Image) or not is_pdf(source) else pdf.own_words(source, page)


def is_pdf(source: Path | bytes) -> bool:
    """By content. Viewers let some text come before the header; an image would have a zero byte there."""
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        before, header, _ = file.read(1024).partition(b"%PDF-")
    return bool(header) and b"\0" not in before


@contextmanager
def _decoding(source: ImageSource) -> Iterator[None]:
    try:
        with no_warnings():  # of odd metadata, and of sizes below our own limit
            yield
        return
    except pdf.BadPdf as error:
        reason = str(error)
    except Image.DecompressionBombError:
        reason = f"it has more than {MAX_PIXELS // 10**6} megapixels; make it smaller"
    except UnidentifiedImageError:
        reason = "it is not a JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PDF file"
    except MemoryError:  # no fault of the file's
        raise
    except Exception as error:  # decoders raise every kind of error on damaged files
        reason = getattr(error, "strerror", None) or f"it is damaged ({str(error).strip()})"
    raise UnreadableImage(source, reason)


def _open(source: Path | bytes) -> Image.Image:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)


def _pages(image: Image.Image) -> Iterator[None]:
    """Move `image` to each of its pages in turn."""
    yield
    if isinstance(image, TiffImageFile):
        for _ in islice(ImageSequence.Iterator(image), 1, None):
            if not image.tag_v2.get(NEW_SUBFILE_TYPE, 0) & 0b101:  # neither a thumbnail nor a mask
                yield


def _decode(image: Image.Image, max_side: int | None) -> tuple[Image.Image, tuple[int, int]]:
    width, height = image.size
    across, down = _stretch(image)
    if width * across * height * down > MAX_PIXELS:
        raise Image.DecompressionBombError
    if max_side:
        scale = max_side / max(width, height)
        image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
    drafted = image.size
    sideways = image.getexif().get(ORIENTATION) in (5, 6, 7, 8)
    ImageOps.exif_transpose(image, in_place=True)
    upright = _to_rgb(image)
    if upright.size != drafted:
        width, height = height, width
    if across != down:
        across, down = (down, across) if sideways else (across, down)
        upright = upright.resize((round(upright.width * across), round(upright.height * down)))
        upright = upright.filter(ImageFilter.GaussianBlur(0.4 * max(across, down)))  # evens out the coarse steps
    return upright, (width, height)


def _stretch(image: Image.Image) -> tuple[float, float]:
    """By how much the width and the height must grow to make the pixels square."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        across, down = map(float, image.info.get("dpi", ()))
        finer, coarser = max(across, down), min(across, down)
        if coarser >= 50 and 1.1 < finer / coarser < 4.5:  # anything else is no scanner's, but a careless program's
            return finer / across, finer / down
    return 1, 1


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # `convert` would clip all above 255 to white
        levels = np.nan_to_num(np.array(image, np.float32), copy=False, posinf=0, neginf=0)
        levels -= levels.min(initial=0)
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
