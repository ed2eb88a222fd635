"""Gets the missing results computed, whatever dies on the way."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.extraction.plan import Plan
from m4c.pipeline.extraction.worker import Context, Job, forget_models, load_models, work
from m4c.pipeline.settings import RunSettings

if TYPE_CHECKING:
    from m4c.pipeline.extraction.cluster import Cluster

IMAGE_BATCH, TEXT_BATCH = 16, 2000
TEXT_IN_PROCESS = 30_000  # so many rows take about as long here as on workers that must first start


class Runner:
    def __init__(self, plan: Plan, context: Context, settings: RunSettings, stack: ExitStack) -> None:
        self.plan, self.context, self.settings, self.stack = plan, context, settings, stack
        self.cluster: Cluster | None = None
        stack.callback(forget_models)

    def finish(self, jobs: list[Job]) -> None:
        """Afterwards each of the plan's images has all its results or a failure."""
        decodes = any(job.decodes for job in jobs)
        # Decoders and models can crash their process, so they run in workers however small the job.
        if decodes or self.settings.scheduler or (len(jobs) > TEXT_IN_PROCESS and self.settings.workers != 1):
            self._start(jobs)
        workers = self.cluster.size if self.cluster else 1
        size = max(1, min(IMAGE_BATCH, len(jobs) // (4 * workers))) if decodes else TEXT_BATCH
        stages = [stage for stage in self.context.recipes if any(stage in job.stages for job in jobs)]
        self._run([jobs[start : start + size] for start in range(0, len(jobs), size)], stages)
        # What is left lost its worker. Try each image by itself, then each of its stages with nothing else running.
        self._run([[job] for job in self.plan.jobs()])
        for _ in stages:
            steps = [[job._replace(stages=job.stages[:1])] for job in self.plan.jobs()]
            for (job,) in self._run(steps, alone=True):
                self.plan.fail(job.stages[0], job.name, f"it crashed its worker in `{job.stages[0]}`")
        if self.plan.jobs():
            raise UserError(f"Results vanish from {self.context.cache} as they are written. Check its disk.")

    def save_fc7(self) -> None:
        self._start([])
        if all(self._run([[]]) for _ in range(2)):
            raise UserError("The workers die while loading the detector. Free some memory, and run again.")

    def _start(self, jobs: Sequence[Job]) -> None:
        if self.cluster is None:
            from m4c.pipeline.extraction.cluster import Cluster

            self.cluster = Cluster(self.settings, self.context, jobs, self.stack)

    def _run(self, batches: list[list[Job]], models: Sequence[str] = (), alone: bool = False) -> list[list[Job]]:
        """Gives the batches that lost their worker. At the first loss, makes sure that `models` can load at all."""
        lost: list[list[Job]] = []
        total = sum(map(len, batches))
        with tqdm(desc=", ".join(models) or "Retrying", total=total, unit=" images", disable=not total) as bar:
            for batch, outcome in self._map(work, batches, alone):
                if outcome is None:
                    if models and not lost:
                        say("A worker died. Its images will be tried again.")
                        self._require_loading(models)
                    lost.append(batch)
                else:
                    self.plan.take(outcome)
                    bar.update(len(batch))
        return lost

    def _require_loading(self, models: Sequence[str]) -> None:
        # The tasks in flight can each bring down a worker on which this one waits.
        attempts = 1 + 2 * (self.cluster.size if self.cluster else 0)
        if not any(loaded for _ in range(attempts) for _, loaded in self._map(load_models, [models], True)):
            raise UserError(
                "The workers die while loading the models, most likely for lack of memory. "
                "Use fewer (--workers), or a machine with more, and run again: finished work is kept."
            )

    def _map(self, function: Callable[..., Any], batches: Sequence[Any], alone: bool) -> Iterator[tuple]:
        if self.cluster:
            return self.cluster.map(function, batches, alone)
        return ((batch, function(self.context, batch, "cpu", 1)) for batch in batches)
