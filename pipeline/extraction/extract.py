"""Fills a store: finds the inputs, computes what the cache lacks, and links the results in."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.cache.prune import running_job
from m4c.pipeline.cache.results import adopt
from m4c.pipeline.extraction.inputs import Source, gather
from m4c.pipeline.extraction.plan import Plan, results_folder
from m4c.pipeline.extraction.runner import Runner
from m4c.pipeline.extraction.worker import Context
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages import words
from m4c.pipeline.stages.extractor import SHARED_SIDE
from m4c.pipeline.stages.images import UnreadableImage, open_image
from m4c.pipeline.stages.recipes import IMPORTED, recipe_for
from m4c.pipeline.store.manifest import Manifest
from m4c.pipeline.store.pulled import stage_in_dvc_cache
from m4c.pipeline.store.records import STAGES, Recipe, Stage
from m4c.pipeline.store.shards import shard_path
from m4c.pipeline.store.writer import changing, publish, require_space

NAMED_FAILURES = 20  # on standard error; the result and `inspect` have them all


def extract(
    settings: PipelineSettings,
    *,
    images: Path | None,
    ocr_from: Sequence[Path],
    out: Path,
    only: Stage | None = None,
    replace: bool = False,
    names: Collection[str] | None = None,
    rotations: Path | None = None,
    stages: Collection[Stage] | None = None,
) -> dict[str, Any]:
    """Make `out` hold exactly the images in `images` (or the rows of `ocr_from`), or those of them in `names`."""
    has_ocr = bool(ocr_from) or (images is not None and settings.ocr.engine != "none")
    on = {"ocr": has_ocr, "regions": images is not None and settings.regions.detector != "none", "words": has_ocr}
    on = {stage: possible and (stages is None or stage in stages) for stage, possible in on.items()}
    has_ocr = on["ocr"]
    if not any(on.values()):
        raise UserError("There is nothing to extract. Give --ocr-from, or --images with an OCR engine or a detector.")
    asked = [only] if only else list(STAGES)
    with changing(out) as old, running_job() as marker:
        for stage in asked:
            _adopt(out, stage, old.get(stage))
        manifests = dict.fromkeys(asked, Manifest())  # a stage that is off says so
        if not (stages := [stage for stage in asked if on[stage]]):
            publish(out, manifests)
            return {"images": 0, "computed": 0, "reused": 0, "failed": []}

        stored_ocr = _stored_ocr(out, old) if has_ocr and "ocr" not in stages else None
        failures: dict[str, str] = {}
        if stored_ocr:
            sources = _follow(stored_ocr, images if only == "regions" else None, names, rotations)
        else:
            sources, failures = gather(images, ocr_from, names, rotations)
            if not replace:
                _guard(out, [old[stage] for stage in asked if stage in old], sources)
        recipes = {stage: IMPORTED if stage == "ocr" and ocr_from else recipe_for(stage, settings) for stage in stages}
        plan = Plan(out, recipes, sources, old, stored_ocr)
        plan.failures[stages[0]] |= failures | _still_unreadable(old.get(stages[0]), sources)
        computed = _compute(plan, settings, marker)

        failed = dict(stored_ocr.failures) if stored_ocr else {}
        failed |= {name: reason for found in plan.failures.values() for name, reason in found.items()}
        stored = sources.keys() - failed.keys()
        _report(failed, stored)
        publish(out, manifests | plan.assemble())
        for results in plan.results.values():
            results.tidy()
    return {
        "images": len(stored),
        "computed": len(stored & computed),
        "reused": len(stored - computed),
        "failed": [{"image": name, "reason": reason} for name, reason in sorted(failed.items())],
    }


def _compute(plan: Plan, settings: PipelineSettings, marker: Path) -> set[str]:
    """Gives the names of the images that needed work."""
    jobs = plan.jobs()
    region_bytes = 4096 * (settings.regions.max_objects + settings.regions.grid**2 + 10)
    typical = {"ocr": 500, "regions": region_bytes, "words": 15_000}
    for folder in (cache_dir(), plan.out):
        require_space(sum(typical[stage] for job in jobs for stage in job.stages), folder)
    if any("words" in job.stages for job in jobs):
        words.prepare(settings.words)
    context = Context(
        recipes={stage: _absolute(recipe) for stage, recipe in plan.recipes.items()},
        folders={stage: results.folder for stage, results in plan.results.items()},
        cache=cache_dir(),
        marker=marker,
        device=settings.run.device,
    )
    with ExitStack() as stack:
        runner = Runner(plan, context, settings.run, stack)
        if jobs:
            runner.finish(jobs)
        if plan.keys.get("regions") and plan.lacks_fc7():
            runner.save_fc7()
    return {job.name for job in jobs}


def _absolute(recipe: Recipe) -> Recipe:
    """Workers on a cluster have another working folder."""
    given = {key: recipe.settings.get(key) for key in ("file", "config")}
    paths = {key: str(Path(path).absolute()) for key, path in given.items() if path and Path(path).exists()}
    return Recipe(settings=recipe.settings | paths, identity=recipe.identity)


def _adopt(out: Path, stage: Stage, manifest: Manifest | None) -> None:
    """What the store holds counts as cached, also when DVC has just deleted it to run this stage."""
    found = (manifest, partial(shard_path, out / stage)) if manifest else stage_in_dvc_cache(out / stage)
    if found and found[0].fingerprint.isalnum():
        adopt(results_folder(stage, found[0].fingerprint), *found)


def _stored_ocr(out: Path, old: dict[Stage, Manifest]) -> Manifest:
    if "ocr" not in old or not old["ocr"].recipe:
        raise UserError(f"{out} holds no OCR to build on. Run `extract --only ocr` first, or leave out --only.")
    return old["ocr"]


def _follow(
    ocr: Manifest, images: Path | None, names: Collection[str] | None, rotations: Path | None
) -> dict[str, Source]:
    """The sources of a later stage are the images that the store's OCR was read from."""
    if images is None:
        parts = {name: key.split("-") if ocr.fingerprint else ["", "0"] for name, key in ocr.images.items()}
        return {name: Source(digest=part[0], degrees=int(part[1])) for name, part in parts.items()}
    sources, _ = gather(images, [], names, rotations)
    for name in sorted((sources.keys() | ocr.images.keys()) - ocr.failures.keys()):
        source = sources.get(name)
        if source is None or not ocr.images.get(name, "").startswith(f"{source.digest}-{source.degrees}-"):
            raise UserError(
                f"The store's OCR was not read from the images now in {images}: {name} is new, gone, turned or "
                "changed. Run `extract --only ocr` first, or leave out --only."
            )
    return {name: sources[name] for name in ocr.images}


def _guard(out: Path, old: list[Manifest], sources: dict[str, Source]) -> None:
    """A name must not silently come to mean another picture, nor a wrong folder empty a store."""
    before = next((manifest for manifest in old if manifest.images), None)
    if before is None:
        return
    if not before.fingerprint:
        raise UserError(f"{out} holds imported features. Use another --out, or add --replace to overwrite them.")
    contents, lost = {source.digest for source in sources.values()}, []
    for name, key in before.images.items():
        digest, now = key.partition("-")[0], sources.get(name)
        moved = now is None and digest and digest in contents
        same = now is not None and (not digest or digest == now.digest)
        if not (moved or same):
            lost.append(name)
    if 2 * len(lost) > len(before.images):
        raise UserError(
            f"{len(lost)} of the {len(before.images)} images in {out} are gone or changed, such as {lost[0]}. "
            "Use another --out for these images, or add --replace to let them take the others' place."
        )


def _still_unreadable(old: Manifest | None, sources: dict[str, Source]) -> dict[str, str]:
    """Failures are never cached. But to try again a file that failed to decode, no worker need start."""
    failures = {}
    for name, reason in old.failures.items() if old else ():
        if reason.startswith("unreadable") and name in sources and (path := sources[name].path):
            try:
                open_image(path, SHARED_SIDE)
            except UnreadableImage as error:
                failures[name] = f"unreadable: {error.reason}"
    return failures


def _report(failed: dict[str, str], stored: set[str]) -> None:
    for name in sorted(failed)[:NAMED_FAILURES]:
        say(f"Failed {name!r}: {failed[name]}")
    if not stored:
        raise UserError(f"No image could be used ({len(failed)} failed), so the store is unchanged. Check the inputs.")
    if failed:
        say(f"{len(failed)} of {len(failed) + len(stored)} images failed. The next run will try them again.")
