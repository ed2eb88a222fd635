"""Fills a store: finds the inputs, computes what the cache lacks, and links the results in."""

import gc
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from m4c.pipeline.base.device import check_device_name
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir, results_folder
from m4c.pipeline.cache.jobs import running_job
from m4c.pipeline.cache.results import adopt, stage_fingerprint
from m4c.pipeline.extraction.demands import DEMANDS
from m4c.pipeline.extraction.guards import check_not_imported, check_place, check_same_images
from m4c.pipeline.extraction.inputs import Inputs, Source, follow, gather
from m4c.pipeline.extraction.plan import Plan, Wanted
from m4c.pipeline.extraction.runner import Runner
from m4c.pipeline.extraction.worker import Context
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages.images import UnreadableImage
from m4c.pipeline.stages.ocr.unread import extraction_notes
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.recipes import IMPORTED, recipe_for, stage_module, wanted_stages
from m4c.pipeline.store.manifest import Manifest
from m4c.pipeline.store.pulled import stage_in_dvc_cache
from m4c.pipeline.store.records import STAGES, Recipe, Stage
from m4c.pipeline.store.shards import shard_path
from m4c.pipeline.store.writer import changing, publish, remove_unnamed, require_space

NAMED_FAILURES = 20  # on standard error; the result and `inspect` have them all
PATH_SETTINGS = ("file", "config", "model")  # in a stage's section, these may name a local file or folder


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
    """Make `out` hold exactly the images in `images` (or the rows of `ocr_from`), or those of them in `names`.

    The store gets the `stages` given, else those that the settings ask for. With `only`, the others stay as they are.
    """
    check_device_name(settings.run.device)
    check_place(out, [images, *ocr_from, rotations])
    on = wanted_stages(settings, images=images is not None, imported_ocr=bool(ocr_from)) if stages is None else stages
    if not on:
        raise UserError("There is nothing to extract. Give --ocr-from, or --images with an OCR engine or a detector.")
    asked = [only] if only else list(STAGES)
    running = [stage for stage in asked if stage in on]
    off = {stage: Manifest() for stage in asked if stage not in on}  # a stage that is off says so
    with ExitStack() as listing, changing(out) as old, running_job() as marker:
        if gc.isenabled():  # while the lists of images grow, searching them for cycles would take a quarter of the time
            gc.disable()
            listing.callback(gc.enable)
        if not replace and only != "words":
            check_not_imported(out, old.values())
        for stage in asked:
            _adopt(out, stage, old.get(stage))
        if not running:
            publish(out, off)
            return _summary({}, None, set(), Counter())

        stored_ocr = _stored_ocr(out, old) if "ocr" in on and "ocr" not in running else None
        if stored_ocr:
            reads_images = any(DEMANDS[stage].reads_image for stage in running)
            inputs = follow(stored_ocr, images if reads_images else None, names, rotations)
        else:
            inputs = gather(images, ocr_from, names, rotations)
        inputs.failures.update(_still_unreadable(old.get(running[0]), inputs.sources))
        recipes = {stage: IMPORTED if stage == "ocr" and ocr_from else recipe_for(stage, settings) for stage in running}
        fingerprints = {stage: stage_fingerprint(stage, recipe) for stage, recipe in recipes.items()}
        wanted = Wanted(out, recipes, fingerprints, inputs, stored_ocr)
        skipped = _without_store(inputs, images, out)
        if wanted.is_met_by(old):
            publish(out, off)
            remove_unnamed(out, manifests := {stage: old[stage] for stage in running})
            return _summary(manifests, stored_ocr, set(), skipped)

        if not (replace or stored_ocr):
            check_same_images(out, [old[stage] for stage in asked if stage in old], inputs.sources)
        plan = Plan(wanted, old)
        listing.close()
        computed = _compute(plan, settings, marker)
        manifests = plan.assemble()
        summary = _summary(manifests, stored_ocr, computed, skipped)
        publish(out, {stage: (off | manifests)[stage] for stage in asked})
        for results in plan.results.values():
            results.tidy()
        return summary


def _compute(plan: Plan, settings: PipelineSettings, marker: Path) -> set[str]:
    """Gives the names of the images that needed work."""
    jobs = plan.jobs()
    counts = Counter(stage for job in jobs for stage in job.stages)
    needed = sum(count * DEMANDS[stage].typical_bytes(getattr(settings, stage)) for stage, count in counts.items())
    for folder in (cache_dir(), plan.wanted.out):
        require_space(needed, folder)
    for stage in counts:
        if prepare := getattr(stage_module(stage), "prepare", None):  # what need be done only once, for all workers
            prepare(getattr(settings, stage))
    context = Context(
        recipes={stage: _absolute(recipe) for stage, recipe in plan.wanted.recipes.items()},
        folders={stage: results.folder for stage, results in plan.results.items()},
        cache=cache_dir(),
        marker=marker,
        device=settings.run.device,
    )
    with ExitStack() as stack:
        runner = Runner(plan, context, settings.run, stack)
        if jobs:
            runner.finish(jobs)
        runner.save_artefacts()
    return {job.name for job in jobs}


def _absolute(recipe: Recipe) -> Recipe:
    """Workers on a cluster have another working folder."""
    given = {key: recipe.settings.get(key) for key in PATH_SETTINGS}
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


def _still_unreadable(old: Manifest | None, sources: dict[str, Source]) -> dict[str, str]:
    """Failures are never cached. But to try again a file that failed to decode, no worker need start."""
    failures = {}
    for name, reason in old.failures.items() if old else ():
        if reason.startswith("unreadable") and name in sources and (path := sources[name].path):
            try:
                Document(path).open()
            except UnreadableImage as error:
                failures[name] = f"unreadable: {error.reason}"
    return failures


def _without_store(inputs: Inputs, images: Path | None, out: Path) -> Counter[str]:
    """The skipped files, less the store's own where it lies among the images."""
    if not (images and out.resolve().is_relative_to(images.resolve())):
        return inputs.skipped
    return inputs.skipped - Counter(file.suffix for stage in STAGES for file in (out / stage).glob("[!.]*"))


def _summary(
    manifests: dict[Stage, Manifest], stored_ocr: Manifest | None, computed: set[str], skipped: Counter[str]
) -> dict[str, Any]:
    """Says what was not read, and gives the result. Refuses a store in which no image would be left."""
    failed = dict(stored_ocr.failures) if stored_ocr else {}
    failed |= {name: reason for manifest in manifests.values() for name, reason in manifest.failures.items()}
    stored = next(iter(manifests.values()), Manifest()).images.keys() - failed.keys()
    for name in sorted(failed)[:NAMED_FAILURES]:
        say(f"Failed {name!r}: {failed[name]}")
    if manifests and not stored:
        raise UserError(f"No image could be used ({len(failed)} failed), so the store is unchanged. Check the inputs.")
    if failed:
        say(f"{len(failed)} of {len(failed) + len(stored)} images failed. The next run will try them again.")
    ocr = manifests.get("ocr", Manifest())
    for note in extraction_notes(skipped, ocr.wordless, ocr.unread):
        say(note)
    return {
        "images": len(stored),
        "computed": len(stored & computed),
        "reused": len(stored) - len(stored & computed),
        "failed": [{"image": name, "reason": reason} for name, reason in sorted(failed.items())],
        "skipped": dict(skipped),
        "wordless": len(ocr.wordless),
        "unread": len(ocr.unread),
    }
