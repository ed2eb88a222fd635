"""Refuses an `extract` that would mix a store with its inputs, or change what a store's names mean."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.extraction.inputs import Source
from m4c.pipeline.store.keys import ResultKey
from m4c.pipeline.store.manifest import MANIFEST, Manifest
from m4c.pipeline.store.records import STAGES


def check_place(out: Path, inputs: Iterable[Path | None]) -> None:
    """Users and DVC delete or replace a store as a whole, and must not lose the images with it."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out is {out}, which is a file. A store is a folder: name another.")
    store = _real(out)
    new = not any((out / stage / MANIFEST).exists() for stage in STAGES)
    for given in filter(None, inputs):
        path = _real(given)
        if any(path.is_relative_to(store / stage) for stage in STAGES) or (new and path.is_relative_to(store)):
            raise UserError(f"The store {out} would hold {given}, which is its input. Give --out a folder of its own.")
        # With `--images .`, even the default --out lies among the images, and with `--images ~` the cache does.
        unavoidable = Path.cwd().is_relative_to(path) or store.is_relative_to(_real(cache_dir()))
        if new and store.is_relative_to(path) and not unavoidable:
            raise UserError(f"The store {out} would lie inside {given}, which is its input. Choose an --out beside it.")


def check_not_imported(out: Path, old: Iterable[Manifest]) -> None:
    """Imported features are in no cache, and could not be made again."""
    if any(manifest.images and not manifest.fingerprint for manifest in old):
        raise UserError(f"{out} holds imported features. Use another --out, or add --replace to overwrite them.")


def check_same_images(out: Path, old: Iterable[Manifest], sources: Mapping[str, Source]) -> None:
    """A name must not silently come to mean another picture, nor a wrong folder empty a store."""
    before = next((manifest for manifest in old if manifest.images), None)
    if before is None:
        return
    contents, lost = {source.image_hash for source in sources.values()}, []
    for name, key in before.images.items():
        then, now = ResultKey.parse(key).image, sources.get(name)
        moved = now is None and then and then in contents
        unchanged = now is not None and (not then or then == now.image_hash)
        if not (moved or unchanged):
            lost.append(name)
    if 2 * len(lost) > len(before.images):
        raise UserError(
            f"{len(lost)} of the {len(before.images)} images in {out} are gone or changed, such as {lost[0]}. "
            "Use another --out for these images, or add --replace to let them take the others' place."
        )


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a link that points to itself
