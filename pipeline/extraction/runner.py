"""Gets the missing results computed, whatever dies on the way."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.progress import progress
from m4c.pipeline.extraction.demands import DEMANDS
from m4c.pipeline.extraction.plan import Plan
from m4c.pipeline.extraction.worker import Context, Job, Place, forget_models, load_models, work
from m4c.pipeline.settings import RunSettings
from m4c.pipeline.store.records import Stage

if TYPE_CHECKING:
    from m4c.pipeline.extraction.cluster import Cluster

IMAGE_BATCH, TEXT_BATCH = 16, 2000
TEXT_IN_PROCESS = 30_000  # so many rows take about as long here as on workers that must first start
PAUSE = 2.0  # seconds before the last try after an error, in which another program may give its memory back


class Runner:
    def __init__(self, plan: Plan, context: Context, settings: RunSettings, stack: ExitStack) -> None:
        self.plan, self.context, self.settings, self.stack = plan, context, settings, stack
        self.cluster: Cluster | None = None
        self.met_error = False
        stack.callback(forget_models)

    def finish(self, jobs: list[Job]) -> None:
        """Afterwards each of the plan's images has all its results, or a fault of its own."""
        decodes = any(job.decodes for job in jobs)
        stages = [stage for stage in self.context.recipes if any(stage in job.stages for job in jobs)]
        # Decoders and models can crash their process, so they run in workers however small the job.
        if decodes or self.settings.scheduler or (len(jobs) > TEXT_IN_PROCESS and self.settings.workers != 1):
            self._start(stages, jobs)
        workers = self.cluster.size if self.cluster else 1
        size = max(1, min(IMAGE_BATCH, len(jobs) // (4 * workers))) if decodes else TEXT_BATCH
        self._run([jobs[start : start + size] for start in range(0, len(jobs), size)], stages)
        # What is left lost its worker or met an error. Try each image by itself, then stage by stage, all alone.
        self._run([[job] for job in self.plan.jobs()])
        if self.met_error and self.plan.jobs():
            time.sleep(PAUSE)
        for _ in stages:
            for job in self.plan.jobs():
                self._last_try(job._replace(stages=job.stages[:1]))
        if self.plan.jobs():
            raise UserError(f"Results vanish from {self.context.cache} as they are written. Check its disk.")

    def save_artefacts(self) -> None:
        if stages := self.plan.lacking_artefacts():
            if any(DEMANDS[stage].reads_image for stage in stages):
                self._start(stages, [])
            self._require_loading(stages)

    def _start(self, stages: Sequence[Stage], jobs: Sequence[Job]) -> None:
        if self.cluster is None:
            from m4c.pipeline.extraction.cluster import Cluster

            self.cluster = Cluster(self.settings, self.context, stages, jobs, self.stack)

    def _run(self, batches: list[list[Job]], stages: Sequence[Stage] = ()) -> None:
        """At the first loss of a worker, makes sure that the models of `stages` can load at all."""
        total, can_load = sum(map(len, batches)), not stages
        with progress(desc=", ".join(stages) or "Retrying", total=total, unit=" images", disable=not total) as bar:
            for batch, outcome in self._map(work, batches):
                if outcome is not None:
                    self.plan.take(outcome)
                    bar.update(len(batch) - len({error.name for error in outcome.errors}))
                    if outcome.errors and not self.met_error:
                        self.met_error, (stage, name, reason) = True, outcome.errors[0]
                        say(f"`{stage}` failed on {name!r}: {reason}. Such images will be tried again.")
                elif not can_load:
                    say("A worker died. Its images will be tried again.")
                    self._require_loading(stages)
                    can_load = True

    def _last_try(self, job: Job) -> None:
        """Only a fault of the image's own may leave it out. After any other, DVC must not count the stage as done."""
        deaths = len(self.cluster.exit_codes) if self.cluster else 0
        ((_, outcome),) = self._map(work, [[job]])
        if outcome is not None and not outcome.errors:
            return self.plan.take(outcome)
        if outcome is None and self.cluster and not self.cluster.was_killed(deaths):
            return self.plan.fail(job.stages[0], job.name, f"it crashed its worker in `{job.stages[0]}`")
        reason = outcome.errors[0].reason if outcome else "its worker was killed, most likely for lack of memory"
        raise UserError(
            f"`{job.stages[0]}` failed three times on {job.name!r}: {reason}. The store is unchanged, and finished "
            "work is kept. Put that right and run again. If memory is short, free some, use fewer --workers, or set "
            "run.device=cpu. If the image itself is at fault, move it out of the folder."
        )

    def _require_loading(self, stages: Sequence[Stage]) -> None:
        # The tasks in flight can each bring down a worker on which this one waits.
        attempts = 1 + 2 * (self.cluster.size if self.cluster else 0)
        if not any(loaded for _ in range(attempts) for _, loaded in self._map(load_models, [stages])):
            raise UserError(
                "The workers die while loading the models, most likely for lack of memory. "
                "Use fewer (--workers), or a machine with more, and run again: finished work is kept."
            )

    def _map(self, function: Callable[..., Any], batches: Sequence[Any]) -> Iterator[tuple]:
        if self.cluster:
            return self.cluster.map(function, batches)
        here = Place(self.context.device, threads=1, own_process=False)
        return ((batch, function(self.context, batch, here)) for batch in batches)
