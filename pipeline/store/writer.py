"""Changes a store: one writer at a time, manifests last, and other people's files left alone."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import writing
from m4c.pipeline.base.locks import locked
from m4c.pipeline.store.artefacts import Artefacts, write_artefacts
from m4c.pipeline.store.codec import encode
from m4c.pipeline.store.manifest import MANIFEST, DamagedManifest, Manifest, read_manifest
from m4c.pipeline.store.records import STAGES, Recipe, Record, Stage
from m4c.pipeline.store.retired import retire
from m4c.pipeline.store.shards import SHARD_NAME, Contents, shard_path, write_shard

LEFTOVER = re.compile(r"\.(shard|manifest\.json|[0-9a-f]{32}\.lmdb)\.[0-9a-f]{8}\.tmp")  # of a writer that was killed
SHARD_BYTES = 32 << 20


def write_store(
    path: Path,
    records: Iterable[tuple[str, Record]],
    recipes: dict[Stage, Recipe],
    *,
    artefacts: dict[Stage, Artefacts] | None = None,
    failures: dict[str, str] | None = None,
) -> None:
    """Make `path` a store of ready-made records, each with the stages in `recipes`. Holds one shard in memory."""
    with changing(path):
        streams = {stage: _Stream(path / stage) for stage in STAGES if stage in recipes}
        images: dict[str, str] = {}
        for name, record in records:
            if name in images:
                raise UserError(f"The image {name} is given twice. Give each image once.")
            images[name] = f"{len(images):08}"
            for stage, stream in streams.items():
                try:
                    stream.add(images[name], encode(vars(getattr(record, stage))))
                except ValueError as error:
                    raise UserError(f"Cannot store {name}: {error}. Correct or remove that image.") from None
        manifests = dict.fromkeys(STAGES, Manifest())
        for stage, stream in streams.items():
            stream.flush()
            manifests[stage] = Manifest(
                recipe=recipes[stage],
                after=manifests["ocr"].digest,
                images=images,
                shards=stream.shards,
                artefacts=write_artefacts(path / stage, (artefacts or {}).get(stage, {})),
                failures=failures or {},
            )
        publish(path, manifests)


class _Stream:
    def __init__(self, folder: Path) -> None:
        self.folder, self.size = folder, 0
        self.waiting: dict[str, bytes] = {}
        self.shards: dict[str, Contents] = {}

    def add(self, key: str, value: bytes) -> None:
        self.waiting[key] = value
        self.size += len(value)
        if self.size >= SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            checksum, contents = write_shard(self.folder, self.waiting)
            self.shards[checksum] = contents
        self.waiting, self.size = {}, 0


@contextmanager
def changing(path: Path) -> Iterator[dict[Stage, Manifest]]:
    """Wait for other writers, and yield the manifests that the store has. Turns disk errors into advice."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        with locked(path / ".lock", f"Another run is writing {path}. Waiting for it to finish."):
            yield {stage: manifest for stage in STAGES if (manifest := _existing(path / stage))}
    except OSError as error:
        raise UserError(
            f"Cannot use {error.filename2 or error.filename or path}: {error.strerror or error}. "
            "Free some space or make it writable, or choose another place with --out or M4C_CACHE. "
            "Then run again: finished work is kept."
        ) from None


def require_space(needed: int, folder: Path) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"The results need about {needed / 1e6:,.1f} MB more, but the disk of {folder} has {free / 1e6:,.1f} MB "
            "free. Free some space (see `m4c cache prune`), or use another disk with M4C_CACHE and --out."
        )


def _existing(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder / MANIFEST)
    except DamagedManifest:
        if not any(SHARD_NAME.fullmatch(file.name) for file in folder.iterdir()):
            raise UserError(f"{folder / MANIFEST} is not a store's manifest. Move it, or use another --out.") from None
        say(f"{folder / MANIFEST} is damaged, and will be written again.")
        return None


def publish(path: Path, manifests: dict[Stage, Manifest]) -> None:
    """With their shards in place, write the manifests, then remove the shards that they no longer name."""
    for stage, manifest in manifests.items():
        file, content = path / stage / MANIFEST, manifest.to_bytes()
        if not file.exists() or file.read_bytes() != content:
            with writing(file) as temporary:
                temporary.write_bytes(content)
    remove_unnamed(path, manifests)


def remove_unnamed(path: Path, manifests: dict[Stage, Manifest]) -> None:
    unnamed = []
    for stage, manifest in manifests.items():
        named = {shard_path(path / stage, checksum) for checksum in manifest.checksums}
        for file in (path / stage).iterdir():
            if LEFTOVER.fullmatch(file.name):
                file.unlink()
            elif SHARD_NAME.fullmatch(file.name) and file not in named:
                unnamed.append(file)
    retire(path, unnamed)
