"""What a worker does: compute a batch of images, put the results in the cache, and report where they are."""

import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.cache.results import save, save_artefacts, stage_fingerprint
from m4c.pipeline.extraction.demands import DEMANDS
from m4c.pipeline.extraction.inputs import FILE_FAULTS, Source
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.images import UnreadableImage
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.recipes import recipe_for, settings_for
from m4c.pipeline.store.codec import decode, encode
from m4c.pipeline.store.keys import image_hash
from m4c.pipeline.store.records import Ocr, Recipe, Stage
from m4c.pipeline.store.shards import Contents, Shard, open_shard, value_digest

SAVE_SECONDS = 30  # the most work that a killed worker loses, beside the image in hand
# These come from what a stage was given. Any other error, such as torch's RuntimeError, may be the machine's.
IMAGE_FAULTS = (UserError, ValueError, LookupError, ArithmeticError)


class Job(NamedTuple):
    name: str
    source: Source
    stages: tuple[Stage, ...]  # those still to compute
    ocr: tuple[Path, str] | None  # the shard and key of its OCR, if that is stored already

    @property
    def decodes(self) -> bool:
        return self.source.path is not None and any(DEMANDS[stage].reads_image for stage in self.stages)


@dataclass(frozen=True, kw_only=True)
class Context:
    """What all the jobs of a run share. Every path is absolute."""

    recipes: dict[Stage, Recipe]
    folders: dict[Stage, Path]  # where in the cache each stage's results go
    cache: Path
    marker: Path  # a file in the cache that exists only during this run
    device: str


class Place(NamedTuple):
    """Where a batch runs."""

    device: str
    threads: int
    own_process: bool  # else it is the caller's, whose settings must stay as they are


class Failure(NamedTuple):
    stage: Stage
    name: str
    reason: str


@dataclass
class Outcome:
    shards: list[tuple[Stage, str, Contents]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)  # which are the images' own
    errors: list[Failure] = field(default_factory=list)  # which may pass

    def note(self, stage: Stage, name: str, error: Exception) -> None:
        if isinstance(error, UnreadableImage):
            self.failures.append(Failure(stage, name, f"unreadable: {error.reason}"))
        elif isinstance(error, IMAGE_FAULTS):
            reason = str(error) if isinstance(error, UserError) else f"{stage} failed: {error!r}"
            self.failures.append(Failure(stage, name, reason))
        else:
            self.errors.append(Failure(stage, name, f"{type(error).__name__}: {error}".strip().rstrip(".:")))


def work(context: Context, jobs: Sequence[Job], place: Place) -> Outcome:
    with _lock:  # a dask worker may have several threads, but has one set of models
        extractor, outcome = _extractor(context, place), Outcome()
        done: dict[Stage, dict[str, bytes]] = {stage: {} for stage in context.recipes}
        saved = time.monotonic()
        for job in jobs:
            _compute(job, extractor, place, done, outcome)
            if time.monotonic() - saved > SAVE_SECONDS:
                _save(context, done, outcome)
                saved = time.monotonic()
        _save(context, done, outcome)
        return outcome


def load_models(context: Context, stages: Sequence[Stage], place: Place) -> bool:
    """Also saves their artefacts."""
    with _lock:
        for stage in stages:
            if not context.recipes[stage].imported:
                engine = _engine(_extractor(context, place), stage, place)
                save_artefacts(context.folders[stage], engine.artefacts() if hasattr(engine, "artefacts") else {})
    return True


def forget_models() -> None:
    _loaded.clear()


def _compute(
    job: Job, extractor: Extractor, place: Place, done: dict[Stage, dict[str, bytes]], outcome: Outcome
) -> None:
    source = job.source
    try:
        document = _open(source) if job.decodes else None
    except Exception as error:
        return outcome.note(job.stages[0], job.name, error)
    ocr = _read(*job.ocr) if job.ocr else None
    for stage in job.stages:
        row = source.row if stage == "ocr" else None
        if not row:
            _engine(extractor, stage, place)  # a model that does not load is no fault of this image
        try:
            if row:
                value = encode(vars(row.to_ocr(document.open()[1] if document else None)))
            else:
                value = extractor.compute(stage, document, Ocr(**decode(ocr)) if ocr else None)
        except Exception as error:
            outcome.note(stage, job.name, error)
            if stage == "ocr":  # no other stage builds on another
                return
        else:
            done[stage][source.key(stage, value_digest(ocr) if ocr else "")] = value
            ocr = memoryview(value) if stage == "ocr" else ocr


def _open(source: Source) -> Document:
    assert source.path is not None
    document = Document(source.path, source.degrees)
    try:
        try:
            document.open()
        finally:  # a disk's error, or a file that is still being copied, is no sign of a bad image
            if image_hash(source.path) != source.image_hash:
                raise RuntimeError("the file changed during the run")
    except OSError as error:
        if error.errno in FILE_FAULTS:
            raise UnreadableImage(source.path, str(error.strerror)) from None
        raise
    return document


def _engine(extractor: Extractor, stage: Stage, place: Place) -> Any:
    try:
        engine = extractor.engine(stage)
    except (RuntimeError, MemoryError) as error:
        raise UserError(
            f"Cannot load the model of `{stage}`: {type(error).__name__}: {error}\nIf memory is short, free some, use "
            "fewer --workers, or set run.device=cpu. Then run again: finished work is kept."
        ) from error
    if place.own_process:
        _set_threads(place.threads)
    return engine


def _set_threads(count: int) -> None:
    """Loading an engine has imported those of these libraries that it uses."""
    if (torch := sys.modules.get("torch")) and torch.get_num_threads() != count:
        torch.set_num_threads(count)
    if (cv2 := sys.modules.get("cv2")) and cv2.getNumThreads() != count:
        cv2.setNumThreads(count)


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


def _extractor(context: Context, place: Place) -> Extractor:
    key = fingerprint(
        [list(map(vars, context.recipes.values())), list(map(str, context.folders.values())), list(place)]
    )
    if key not in _loaded:
        _check_recipes(context)
        _loaded.clear()
        _loaded[key] = Extractor(context.recipes, place.device, place.threads)
    return _loaded[key]


def _check_recipes(context: Context) -> None:
    """Results must not be filed under a fingerprint that is not theirs."""
    settings = settings_for(context.recipes)
    for stage, recipe in context.recipes.items():
        now = recipe if recipe.imported else recipe_for(stage, settings)
        if not context.folders[stage].name.endswith(stage_fingerprint(stage, now)):
            changes = recipe.differences(now) or "its code differs"
            raise UserError(
                f"A worker's `{stage}` is not what this run began with: {changes}. "
                "Give every machine the same packages, weights and code, and run again."
            )


_lock = threading.Lock()
_loaded: dict[str, Extractor] = {}
_last_shard: dict[Path, Shard] = {}
