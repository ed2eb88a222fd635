"""What `extract` is asked about: each image's file, content hash, rotation and imported words."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from tqdm import tqdm

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir, file_sha256, fingerprint, write_json
from m4c.pipeline.formats.imported_ocr import ImportedRow, read_ocr
from m4c.pipeline.stages.images import SUFFIXES, find_images


class Source(NamedTuple):
    path: Path | None = None  # absolute
    digest: str = ""  # of the file's content; empty without a file
    degrees: int = 0
    row: ImportedRow | None = None
    row_digest: str = ""


def image_digest(path: Path) -> str:
    return file_sha256(path)[:32]


def gather(
    images: Path | None, ocr_from: Sequence[Path], names: Collection[str] | None, rotations: Path | None
) -> tuple[dict[str, Source], dict[str, str]]:
    """The sources by name, and the reason for each image that cannot be one."""
    rows = read_ocr(ocr_from)
    if images is None:
        wanted = sorted(rows if names is None else set(names))
        lacking = {name: "it has no row in the imported OCR" for name in wanted if name not in rows}
        return {name: _with_row(Source(), rows[name]) for name in wanted if name in rows}, lacking

    files = find_images(images.absolute())
    if not files:
        raise UserError(f"There are no images ({' '.join(SUFFIXES)}) in {images}. Is it the right folder, and mounted?")
    if rows and (extra := rows.keys() - files.keys()):
        if len(extra) == len(rows):
            raise UserError(
                f"The imported OCR names images such as {min(extra)}, but {images} holds such as {min(files)}. "
                "An image's name is its path below --images."
            )
        say(f"Left out {len(extra)} rows of the imported OCR whose images are not in {images}, such as {min(extra)}.")
    wanted = list(files) if names is None else sorted(set(names))
    failures = {name: "it has no row in the imported OCR" for name in wanted if ocr_from and name not in rows}
    failures |= {name: "it is not in the folder of images" for name in wanted if name not in files}
    digests = _digests(images, {name: files[name] for name in wanted if name not in failures}, failures)
    turns = _read_rotations(rotations) if rotations else {}
    sources = {name: Source(files[name], digest, turns.get(name, 0)) for name, digest in digests.items()}
    return {name: _with_row(source, rows.get(name)) for name, source in sources.items()}, failures


def _with_row(source: Source, row: ImportedRow | None) -> Source:
    return Source(source.path, source.digest, source.degrees, row, row.digest) if row else source


def _read_rotations(path: Path) -> dict[str, int]:
    with suppress(ValueError, TypeError, AttributeError):
        turns = {name: float(degrees) for name, degrees in orjson.loads(path.read_text("utf-8-sig")).items()}
        if all(degrees % 90 == 0 for degrees in turns.values()):
            return {name: int(degrees) % 360 for name, degrees in turns.items()}
    raise UserError(f'{path} must be a JSON object of names and multiples of 90 degrees, such as {{"a.jpg": 270}}.')


def _digests(folder: Path, files: dict[str, Path], failures: dict[str, str]) -> dict[str, str]:
    """Reads only the files that were touched since the last run on this folder."""
    note = cache_dir() / "hashes" / f"{fingerprint(bytes(folder.resolve()).hex())}.json"
    known: dict[str, list[str]] = {}  # name -> [state, digest]
    with suppress(OSError, ValueError):
        known = orjson.loads(note.read_bytes())
    digests, touched = {}, {}
    settled = time.time() - 2  # on a coarse clock, a newer file could change again and keep its times
    for name, path in files.items():
        try:
            stat = path.stat()
        except OSError as error:
            failures[name] = str(error.strerror)
            continue
        state = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        if name in known and known[name][0] == state:
            digests[name] = known[name][1]
        else:
            touched[name] = state if stat.st_ctime < settled or stat.st_ctime_ns % 10**9 else ""

    def read(name: str) -> None:
        try:
            digests[name] = image_digest(files[name])
            known[name] = [touched[name], digests[name]]
        except OSError as error:
            failures[name] = str(error.strerror)

    if touched:
        with ThreadPoolExecutor(4) as pool:
            list(tqdm(pool.map(read, touched), "Hashing", len(touched), leave=False, unit=" images", delay=2))
        write_json(note, known)
    return {name: digests[name] for name in files if name in digests}
