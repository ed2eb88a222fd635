"""Which results a store needs, which of them the cache lacks, and the manifests once it has them all."""

from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir, fingerprint
from m4c.pipeline.cache.results import Results
from m4c.pipeline.extraction.inputs import Source
from m4c.pipeline.extraction.worker import Job, Outcome, result_key
from m4c.pipeline.store.manifest import FC7, FORMAT, Manifest
from m4c.pipeline.store.records import Recipe, Stage
from m4c.pipeline.store.shards import is_intact, link_shard, shard_path
from m4c.pipeline.store.writer import require_space

PER_SHARD: dict[Stage, int] = {"ocr": 4096, "regions": 64, "words": 1024}  # on average; at most about 30 MB
VERSION = 1  # of how images are decoded and given to the stages: raise it when that changes a result


def stage_fingerprint(stage: Stage, recipe: Recipe) -> str:
    return fingerprint([stage, recipe.identity, VERSION, FORMAT])


def results_folder(stage: Stage, name: str) -> Path:
    return cache_dir() / "results" / f"{stage}-{name}"


class Plan:
    def __init__(
        self,
        out: Path,
        recipes: dict[Stage, Recipe],
        sources: dict[str, Source],
        old: dict[Stage, Manifest],
        stored_ocr: Manifest | None,
    ) -> None:
        """`stored_ocr` is the store's OCR, where the stages in `recipes` build on it and do not make it."""
        self.out, self.recipes, self.stored_ocr = out, recipes, stored_ocr
        # In the order of their keys, so that packing uses up the workers' shards one after another.
        self.sources = dict(sorted(sources.items(), key=lambda item: result_key("ocr", item[1])))
        self.failures: dict[Stage, dict[str, str]] = {stage: {} for stage in recipes}
        self.keys: dict[Stage, dict[str, str]] = {stage: {} for stage in recipes}  # of the results found so far
        self.results: dict[Stage, Results] = {}
        for stage, recipe in recipes.items():
            folder = results_folder(stage, stage_fingerprint(stage, recipe))
            folder.mkdir(parents=True, exist_ok=True)
            self.results[stage] = Results(folder, old[stage].shards if stage in old else ())
        self._open = list(self.sources)  # the images that may still lack something
        for checksum in stored_ocr.shards if stored_ocr else ():
            if not is_intact(path := shard_path(out / "ocr", checksum), checksum):
                raise UserError(f"The shard {path} is damaged or missing. Run `extract --only ocr` to repair it.")

    def jobs(self) -> list[Job]:
        jobs = [job for name in self._open if (job := self._job(name))]
        self._open = [job.name for job in jobs]
        return jobs

    def _job(self, name: str) -> Job | None:
        source, missing = self.sources[name], []
        folder, shard, key, digest = self.out / "ocr", "", "", ""  # where its OCR is, and the hash of that
        if self.stored_ocr:
            shard = self.stored_ocr.places[key := self.stored_ocr.images[name]]
            digest = self.stored_ocr.shards[shard][key]
        for stage, results in self.results.items():
            wanted = result_key(stage, source, digest)
            if name in self.failures[stage]:
                if stage == "ocr":
                    return None
            elif found := results.find(wanted):
                self.keys[stage][name] = wanted
                if stage == "ocr":
                    folder, key, (shard, digest) = results.folder, wanted, found
            elif stage == "ocr":  # the other stages' keys follow from its result
                return Job(name, source, tuple(self.recipes), None)
            else:
                missing.append(stage)
        if not missing:
            return None
        return Job(name, source, tuple(missing), (shard_path(folder, shard).absolute(), key) if shard else None)

    def lacks_fc7(self) -> bool:
        return "regions" in self.results and not self.results["regions"].find(FC7)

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
            ocr = manifests.get("ocr", self.stored_ocr)
            failures = dict(sorted(self.failures[stage].items()))
            images = {name: key for name, key in sorted(self.keys[stage].items()) if name not in failures}
            shards = results.pack({*images.values(), *([FC7] if stage == "regions" else [])}, PER_SHARD[stage])
            new = [checksum for checksum in shards if not is_intact(shard_path(self.out / stage, checksum), checksum)]
            if results.folder.stat().st_dev != self.out.stat().st_dev:  # the links will be copies
                require_space(sum(shard_path(results.folder, checksum).stat().st_size for checksum in new), self.out)
            for checksum in new:
                link_shard(shard_path(results.folder, checksum), shard_path(self.out / stage, checksum), checksum)
            manifests[stage] = Manifest(
                recipe=self.recipes[stage],
                fingerprint=stage_fingerprint(stage, self.recipes[stage]),
                after=ocr.digest if ocr else "",
                images=images,
                shards=shards,
                failures=failures,
            )
        return manifests
