"""Which results a store needs, which of them the cache lacks, and the manifests once it has them all."""

from dataclasses import dataclass, replace
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import results_folder
from m4c.pipeline.cache.results import Results
from m4c.pipeline.extraction.demands import DEMANDS
from m4c.pipeline.extraction.inputs import Inputs
from m4c.pipeline.extraction.worker import Job, Outcome
from m4c.pipeline.store.codec import decode
from m4c.pipeline.store.manifest import Manifest
from m4c.pipeline.store.records import Recipe, Stage
from m4c.pipeline.store.shards import is_intact, link_shard, open_shard, shard_path
from m4c.pipeline.store.writer import require_space


@dataclass(frozen=True)
class Wanted:
    """What a run is to leave in a store."""

    out: Path
    recipes: dict[Stage, Recipe]  # of the stages to run, in their order
    fingerprints: dict[Stage, str]
    inputs: Inputs  # whose failures are the first stage's
    stored_ocr: Manifest | None  # the store's OCR, where the stages build on it and do not make it

    def is_met_by(self, old: dict[Stage, Manifest]) -> bool:
        """Whether the store has it all. That is far quicker to see than to plan, for a large one."""
        if not self.recipes.keys() <= old.keys():
            return False
        first, ocr = next(iter(self.recipes)), old["ocr"] if "ocr" in self.recipes else self.stored_ocr
        for stage, recipe in self.recipes.items():
            made, after = old[stage], ocr.digest if ocr and stage != "ocr" else ""
            if (made.recipe, made.fingerprint, made.after) != (recipe, self.fingerprints[stage], after):
                return False
            if made.failures != (self.inputs.failures if stage == first else {}):
                return False
        sources, failures = self.inputs.sources, self.inputs.failures
        if not self.stored_ocr:  # else `after` has vouched for the images
            keys = {name: source.key(first) for name, source in sources.items() if name not in failures}
            if any(old[stage].images != keys for stage in self.recipes if stage == "ocr" or not ocr):
                return False
        return all(self.has_shard(stage, checksum) for stage in self.recipes for checksum in old[stage].checksums)

    def has_shard(self, stage: Stage, checksum: str) -> bool:
        return is_intact(shard_path(self.out / stage, checksum), checksum)


class Plan:
    def __init__(self, wanted: Wanted, old: dict[Stage, Manifest]) -> None:
        self.wanted, self.old = wanted, old
        # In the order of their keys, so that packing uses up the workers' shards one after another.
        self.sources = dict(sorted(wanted.inputs.sources.items(), key=lambda item: item[1].key("ocr")))
        self.failures: dict[Stage, dict[str, str]] = {stage: {} for stage in wanted.recipes}
        self.failures[next(iter(wanted.recipes))] |= wanted.inputs.failures
        self.keys: dict[Stage, dict[str, str]] = {stage: {} for stage in wanted.recipes}  # of the results found so far
        self.results: dict[Stage, Results] = {}
        for stage, fingerprint in wanted.fingerprints.items():
            folder = results_folder(stage, fingerprint)
            folder.mkdir(parents=True, exist_ok=True)
            self.results[stage] = Results(folder, old[stage].shards if stage in old else ())
        self._open = list(self.sources)  # the images that may still lack something
        for checksum in wanted.stored_ocr.shards if wanted.stored_ocr else ():
            if not wanted.has_shard("ocr", checksum):
                path = shard_path(wanted.out / "ocr", checksum)
                raise UserError(f"The shard {path} is damaged or missing. Run `extract --only ocr` to repair it.")

    def jobs(self) -> list[Job]:
        jobs = [job for name in self._open if (job := self._job(name))]
        self._open = [job.name for job in jobs]
        return jobs

    def _job(self, name: str) -> Job | None:
        source, missing = self.sources[name], []
        folder, shard, key, digest = None, "", "", ""  # where its OCR is, and the hash of that
        if stored := self.wanted.stored_ocr:
            shard, digest = stored.places[key := stored.images[name]], stored.value_digest(name)
        for stage, results in self.results.items():
            wanted = source.key(stage, digest)
            if name in self.failures[stage]:
                if stage == "ocr":
                    return None
            elif found := results.find(wanted):
                self.keys[stage][name] = wanted
                if stage == "ocr":
                    folder, key, (shard, digest) = results.folder, wanted, found
            elif stage == "ocr":  # the other stages' keys follow from its result
                return Job(name, source, tuple(self.results), None)
            else:
                missing.append(stage)
        if not missing:
            return None
        path = shard_path(folder or self.wanted.out / "ocr", shard).absolute()
        return Job(name, source, tuple(missing), (path, key) if shard else None)

    def lacking_artefacts(self) -> list[Stage]:
        """The stages whose engines have yet to be asked for theirs."""
        computed = (stage for stage, recipe in self.wanted.recipes.items() if self.keys[stage] and not recipe.imported)
        return [stage for stage in computed if self.results[stage].artefacts() is None]

    def take(self, outcome: Outcome) -> None:
        for stage, checksum, contents in outcome.shards:
            self.results[stage].add(checksum, contents)
        for failure in outcome.failures:
            self.fail(*failure)

    def fail(self, stage: Stage, name: str, reason: str) -> None:
        self.failures[stage][name] = reason

    def assemble(self) -> dict[Stage, Manifest]:
        """Put each stage's shards in the store, and give its manifest. The result is that of one `--only` a stage."""
        manifests: dict[Stage, Manifest] = {}
        for stage, results in self.results.items():
            ocr = manifests.get("ocr", self.wanted.stored_ocr)
            failures = dict(sorted(self.failures[stage].items()))
            images = {name: key for name, key in sorted(self.keys[stage].items()) if name not in failures}
            manifest = Manifest(
                recipe=self.wanted.recipes[stage],
                fingerprint=self.wanted.fingerprints[stage],
                after=ocr.digest if ocr else "",
                images=images,
                shards=results.pack(set(images.values()), DEMANDS[stage].per_shard),
                artefacts=results.artefacts() or {},
                failures=failures,
            )
            self._link(stage, manifest)
            manifests[stage] = self._with_unread(manifest) if stage == "ocr" else manifest
        return manifests

    def _link(self, stage: Stage, manifest: Manifest) -> None:
        cached, out = self.results[stage].folder, self.wanted.out
        new = [checksum for checksum in manifest.checksums if not self.wanted.has_shard(stage, checksum)]
        if cached.stat().st_dev != out.stat().st_dev:  # the links will be copies
            require_space(sum(shard_path(cached, checksum).stat().st_size for checksum in new), out)
        for checksum in new:
            link_shard(shard_path(cached, checksum), shard_path(out / stage, checksum), checksum)

    def _with_unread(self, ocr: Manifest) -> Manifest:
        """Notes the images without words, and those with unread text. Only new shards need be opened for that."""
        old = self.old["ocr"] if "ocr" in self.old and self.old["ocr"].fingerprint == ocr.fingerprint else Manifest()
        wordless, unread = ({old.images[name] for name in names} for names in (old.wordless, old.unread))
        for checksum in ocr.shards.keys() - old.shards.keys():
            shard, keys = open_shard(shard_path(self.wanted.out / "ocr", checksum)), ocr.shards[checksum].keys()
            wordless, unread = wordless - keys, unread - keys
            for key in keys:
                fields = decode(shard.get(key))
                wordless.update(() if fields["tokens"] else [key])
                unread.update([key] if fields["unread"] else ())
        return replace(
            ocr,
            wordless=[name for name, key in ocr.images.items() if key in wordless],
            unread=[name for name, key in ocr.images.items() if key in unread],
        )
