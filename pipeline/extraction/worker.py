"""What a worker does: compute a batch of images, put the results in the cache, and report where they are."""

import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.memory import keep_freed_memory
from m4c.pipeline.cache.results import save
from m4c.pipeline.extraction.inputs import Source, image_digest
from m4c.pipeline.stages.extractor import Extractor, Photo
from m4c.pipeline.stages.images import UnreadableImage
from m4c.pipeline.stages.recipes import differences, is_imported, recipe_for, settings_for
from m4c.pipeline.store.codec import decode, encode
from m4c.pipeline.store.manifest import FC7
from m4c.pipeline.store.records import Ocr, Recipe, Stage
from m4c.pipeline.store.shards import Contents, Shard, open_shard, value_digest
from m4c.pipeline.store.writer import encode_fc7

SAVE_SECONDS = 30  # the most work that a killed worker loses, beside the image in hand


def result_key(stage: Stage, source: Source, ocr_digest: str = "") -> str:
    """Names a result among those of one fingerprint. Every stage's keys start alike, and so sort alike."""
    if stage == "ocr":
        return f"{source.digest}-{source.degrees}-{source.row_digest}"
    return f"{source.digest}-{source.degrees}-{ocr_digest}"


class Job(NamedTuple):
    name: str
    source: Source
    stages: tuple[Stage, ...]  # those still to compute
    ocr: tuple[Path, str] | None  # the shard and key of its OCR, if that is stored already

    @property
    def decodes(self) -> bool:
        return self.source.path is not None and self.stages != ("words",)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What all the jobs of a run share. Every path is absolute."""

    recipes: dict[Stage, Recipe]
    folders: dict[Stage, Path]  # where in the cache each stage's results go
    cache: Path
    marker: Path  # a file in the cache that exists only during this run
    device: str


@dataclass
class Outcome:
    shards: list[tuple[Stage, str, Contents]] = field(default_factory=list)
    failures: list[tuple[Stage, str, str]] = field(default_factory=list)  # stage, name, reason


def work(context: Context, jobs: Sequence[Job], device: str, threads: int) -> Outcome:
    """With no jobs, only load the detector and save its fc7."""
    keep_freed_memory()
    with _lock:  # a dask worker may have several threads, but has one set of models
        extractor, outcome = _extractor(context, device, threads), Outcome()
        done: dict[Stage, dict[str, bytes]] = {stage: {} for stage in context.recipes}
        if not jobs:
            done["regions"][FC7] = encode_fc7(extractor.engine("regions").fc7())
        saved = time.monotonic()
        for job in jobs:
            _compute(job, extractor, done, outcome)
            if time.monotonic() - saved > SAVE_SECONDS:
                _save(context, done, outcome)
                saved = time.monotonic()
        _save(context, done, outcome)
        return outcome


def load_models(context: Context, stages: Sequence[Stage], device: str, threads: int) -> bool:
    with _lock:
        for stage in stages:
            if not is_imported(context.recipes[stage]):
                _extractor(context, device, threads).engine(stage)
    return True


def forget_models() -> None:
    _loaded.clear()


def _compute(job: Job, extractor: Extractor, done: dict[Stage, dict[str, bytes]], outcome: Outcome) -> None:
    source = job.source
    photo = Photo(source.path, source.degrees) if source.path and job.decodes else None
    if photo and (reason := _check(photo, source)):
        outcome.failures.append((job.stages[0], job.name, reason))
        return
    stored = _read(*job.ocr) if job.ocr else None
    for stage in job.stages:
        if stage == "ocr" and source.row:
            value = encode(vars(source.row.to_ocr(photo.open()[1] if photo else None)))
        else:
            extractor.engine(stage)  # a model that does not load is no fault of this image
            try:
                value = extractor.compute(stage, photo, Ocr(**decode(stored)) if stored else None)
            except Exception as error:
                reason = str(error) if isinstance(error, UserError) else f"{stage} failed: {error!r}"
                outcome.failures.append((stage, job.name, reason))
                if stage == "ocr":
                    return
                continue  # `words` does not need `regions`
        done[stage][result_key(stage, source, value_digest(stored) if stored else "")] = value
        if stage == "ocr":
            stored = memoryview(value)


def _check(photo: Photo, source: Source) -> str:
    """Why the image cannot be used, if so."""
    assert source.path is not None
    try:
        photo.open()
        return "" if image_digest(source.path) == source.digest else "it changed during the run"
    except UnreadableImage as error:
        return f"unreadable: {error.reason}"
    except OSError as error:
        return f"unreadable: {error.strerror}"


def _read(path: Path, key: str) -> memoryview:
    if path not in _last_shard:  # neighbouring jobs mostly have theirs in one shard
        _last_shard.clear()
        _last_shard[path] = open_shard(path)
    return _last_shard[path].get(key)


def _save(context: Context, done: dict[Stage, dict[str, bytes]], outcome: Outcome) -> None:
    _last_shard.clear()
    for stage, values in done.items():
        if values:
            outcome.shards.append((stage, *save(context.folders[stage], values)))
            values.clear()


def _extractor(context: Context, device: str, threads: int) -> Extractor:
    os.environ["M4C_CACHE"] = str(context.cache)
    key = fingerprint([list(map(vars, context.recipes.values())), str(context.cache), device, threads])
    if key not in _loaded:
        settings = settings_for(context.recipes)
        for stage, recipe in context.recipes.items():
            if not is_imported(recipe) and (changes := differences(recipe, recipe_for(stage, settings))):
                raise UserError(
                    f"A worker's `{stage}` is not what this run began with: {changes}. "
                    "Give every machine the same packages and weights, and run again."
                )
        _loaded.clear()
        _loaded[key] = Extractor(context.recipes, device, threads)
    return _loaded[key]


_lock = threading.Lock()
_loaded: dict[str, Extractor] = {}
_last_shard: dict[Path, Shard] = {}
