"""What `extract` is asked about: each image's file, content hash, rotation and imported words."""

import errno
import json
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import remembering
from m4c.pipeline.base.progress import progress
from m4c.pipeline.formats.imported_ocr import ImportedRow, read_ocr
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.formats.table import BadRow, image_name
from m4c.pipeline.stages.images import SUFFIXES, find_images
from m4c.pipeline.store.keys import HASH_LENGTH, ResultKey
from m4c.pipeline.store.manifest import Manifest
from m4c.pipeline.store.records import Stage

# Errors that are a file's own, and will be there tomorrow. Any other, such as a network disk's, may pass.
FILE_FAULTS = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ELOOP, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
NO_ROW = "it has no row in the imported OCR"


class Source(NamedTuple):
    path: Path | None = None  # absolute
    image_hash: str = ""  # empty without a file
    degrees: int = 0
    row: ImportedRow | None = None
    row_digest: str = ""

    def key(self, stage: Stage, ocr_digest: str = "") -> str:
        """Of its result in a stage. `ocr_digest` is the hash of its stored OCR, on which the later stages build."""
        return str(ResultKey(self.image_hash, self.degrees, self.row_digest if stage == "ocr" else ocr_digest))


@dataclass(frozen=True)
class Inputs:
    sources: dict[str, Source]  # by name
    failures: dict[str, str] = field(default_factory=dict)  # the reason for each image that cannot be a source
    skipped: Counter[str] = field(default_factory=Counter)  # the folder's other files, by type


def gather(
    images: Path | None, ocr_from: Sequence[Path], names: Collection[str] | None, rotations: Path | None
) -> Inputs:
    rows = read_ocr(ocr_from)
    if images is None:
        wanted = sorted(rows if names is None else set(names))
        sources = {name: Source(row=rows[name], row_digest=rows[name].digest) for name in wanted if name in rows}
        return Inputs(sources, {name: NO_ROW for name in wanted if name not in rows})

    skipped = Counter[str]()
    if not (files := find_images(images.absolute(), skipped)):
        others = ", ".join(f"{count} {kind}" for kind, count in skipped.most_common())
        instead = f", only other files: {others}" if others else ""
        raise UserError(
            f"There are no images ({' '.join(SUFFIXES)}) in {images}{instead}. Is it the right folder, and mounted?"
        )
    rows = _rows_by_file(rows, files, images)
    wanted = list(files) if names is None else sorted(set(names))
    failures = {name: NO_ROW for name in wanted if name not in rows} if ocr_from else {}
    failures |= {name: "it is not in the folder of images" for name in wanted if name not in files}
    hashes = _hashes(images, {name: files[name] for name in wanted if name not in failures}, failures)
    turns = _read_rotations(rotations, files, images) if rotations else {}
    sources = {
        name: Source(files[name], image_hash, turns.get(name, 0), row := rows.get(name), row.digest if row else "")
        for name, image_hash in hashes.items()
    }
    return Inputs(sources, failures, skipped if names is None else Counter())


def follow(ocr: Manifest, images: Path | None, names: Collection[str] | None, rotations: Path | None) -> Inputs:
    """The sources of a later stage are the images that the store's OCR was read from."""
    keys = {name: ResultKey.parse(key) for name, key in ocr.images.items()}
    if images is None:
        return Inputs({name: Source(None, key.image, key.degrees) for name, key in keys.items()})
    sources = gather(images, [], names, rotations).sources
    for name in sorted((sources.keys() | keys.keys()) - ocr.failures.keys()):
        source, key = sources.get(name), keys.get(name)
        if not (source and key and (source.image_hash, source.degrees) == (key.image, key.degrees)):
            raise UserError(
                f"The store's OCR was not read from the images now in {images}: {name} is new, gone, turned or "
                "changed. Run `extract --only ocr` first, or leave out --only."
            )
    return Inputs({name: sources[name] for name in keys})


def _rows_by_file(rows: dict[str, ImportedRow], files: Mapping[str, Path], images: Path) -> dict[str, ImportedRow]:
    """The rows under the names that their images have in the folder."""
    if rows.keys() <= files.keys():
        return rows
    matches, renamed = match_names(rows, files, images), dict[str, ImportedRow]()
    if not matches.found:
        raise UserError(
            f"The imported OCR names no image that is in {images}: {matches.describe_missing()}. "
            "An image's name is its path below --images."
        )
    if matches.missing:
        count = len(matches.missing)
        say(
            f"Left out {count} rows of the imported OCR whose images are not in {images}: {matches.describe_missing()}."
        )
    for given, name in matches.found.items():
        if renamed.setdefault(name, rows[given]).digest != rows[given].digest:
            raise UserError(f"The imported OCR has two different rows for {name}, one of them as {given}. Keep one.")
    return renamed


def _read_rotations(path: Path, files: Mapping[str, Path], images: Path) -> dict[str, int]:
    with suppress(ValueError, TypeError, AttributeError, BadRow):
        content = json.loads(path.read_bytes())  # which takes UTF-16 and byte-order marks, as Windows writes them
        turns = {image_name(name): float(degrees) for name, degrees in content.items()}
        if all(degrees % 90 == 0 for degrees in turns.values()):
            return {name: int(turns[given]) % 360 for given, name in match_names(turns, files, images).found.items()}
    raise UserError(f'{path} must be a JSON object of names and multiples of 90 degrees, such as {{"a.jpg": 270}}.')


def _hashes(folder: Path, files: dict[str, Path], failures: dict[str, str]) -> dict[str, str]:
    """Reads only the files that were touched since the last run on this folder."""

    def read(name: str) -> None:
        try:
            hashes[name] = memo.sha256(name, files[name])[:HASH_LENGTH]
        except OSError as error:
            if error.errno not in FILE_FAULTS:
                raise UserError(
                    f"Cannot read {files[name]}: {error.strerror}. Check its disk, and run again."
                ) from None
            failures[name] = str(error.strerror)

    with remembering(os.path.realpath(folder)) as memo:
        hashes, prefix = dict.fromkeys(files, ""), f"{folder}/"
        for name in files:
            try:  # noqa: SIM105 (`suppress` is slow for so many, and so are `Path`s)
                hashes[name] = memo.recall(name, os.stat(prefix + name))[:HASH_LENGTH]
            except OSError:
                pass  # `read` deals with it
        touched = [name for name, known in hashes.items() if not known]
        with ThreadPoolExecutor(4) as pool:
            list(progress(pool.map(read, touched), "Hashing", len(touched), leave=False, unit=" images", delay=2))
    return {name: image_hash for name, image_hash in hashes.items() if image_hash}
