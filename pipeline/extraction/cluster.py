"""Runs batches on dask: on worker processes started here, or on the cluster at `run.scheduler`."""

import itertools
import logging
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import dask.config
import psutil
from distributed import Client, Future, KilledWorker, Nanny, Scheduler, SpecCluster, Worker, get_worker, wait
from distributed.security import Security
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from m4c.pipeline.base.device import usable_cores, usable_gpus
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import file_sha256, fingerprint
from m4c.pipeline.base.process import tune_process
from m4c.pipeline.extraction.worker import Context, Job, Place
from m4c.pipeline.settings import RunSettings
from m4c.pipeline.stages.recipes import uses_torch
from m4c.pipeline.store.records import Stage

LIGHT_WORKER, HEAVY_WORKER = 1 << 30, 3 << 30  # bytes allowed for a worker without torch, and for one with it
CONNECT_SECONDS = 15
PATIENCE = 10  # seconds without a result before the workers are looked at
DASK_SETS = ("PYTHONHASHSEED", "__DASK_PARENT_PID")  # in the environment, beside what its config lists
LOCAL = {
    "distributed.scheduler.allowed-failures": 0,  # we retry in our own way, to find the image at fault
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}


class Cluster:
    """Lives until `stack` closes."""

    def __init__(
        self, run: RunSettings, context: Context, stages: Sequence[Stage], jobs: Sequence[Job], stack: ExitStack
    ) -> None:
        self.context, self.remote = context, bool(run.scheduler)
        self.devices, self.threads = [run.device], 0  # 0 threads: as many as the worker was started with
        self.exit_codes: list[int] = []  # of the local workers that have ended
        self.checks = (code_version(), _paths(context, jobs))
        self.client = self._connect(run.scheduler, stack) if self.remote else self._start(run, stages, len(jobs), stack)
        self.size = max(1, len(self._workers()))

    def map(self, function: Callable[..., Any], batches: Sequence[Any]) -> Iterator[tuple]:
        """Yields each batch and `function`'s result for it, which is None if its worker died."""
        waiting, stalled = iter(batches), 0
        running: dict[Future, Any] = {}
        looked = time.monotonic()
        while True:
            # Few at a time, because a worker that dies takes its whole queue with it.
            for batch in itertools.islice(waiting, max(0, 2 * self.size - len(running))):
                call = _Call(function, self.context, batch, self.checks, self.devices, self.threads)
                running[self.client.submit(call, key=f"extract-{os.urandom(8).hex()}")] = batch
            if not running:
                return
            with suppress(TimeoutError, CancelledError), self.client.as_current():
                wait(list(running), PATIENCE, "FIRST_COMPLETED")
            for future in [future for future in running if future.done()]:
                batch, stalled = running.pop(future), 0
                try:
                    result = future.result()
                except KilledWorker:
                    result = None
                except CancelledError:
                    raise UserError("The dask scheduler has gone. Run again: finished work is kept.") from None
                yield batch, result
            if time.monotonic() - looked > PATIENCE:
                stalled, looked = self._look(stalled), time.monotonic()

    def was_killed(self, number: int) -> bool:
        """Whether the worker that ended after `number` others was killed from outside, as for lack of memory."""
        deadline = time.monotonic() + PATIENCE  # the scheduler may notice before the worker's nanny does
        while not self.remote and len(self.exit_codes) <= number and time.monotonic() < deadline:
            time.sleep(0.05)
        return -signal.SIGKILL in self.exit_codes[number:]

    def _look(self, stalled: int) -> int:
        """Follow a cluster that grows, and do not wait for ever on one that is stuck."""
        workers = self._workers()
        self.size = max(1, len(workers))
        if any(worker["status"] == "running" for worker in workers):
            return 0
        if self.remote and not workers:
            say("The cluster has no workers. Waiting for one to join.")  # a batch queue may yet send some
            return 0
        if stalled >= 2:
            raise UserError(
                "No worker is running: they have paused at their memory limit, or cannot start. Give them more memory "
                "(`dask worker --memory-limit`), or use fewer, and run again: finished work is kept."
            )
        return stalled + 1

    def _workers(self) -> list[dict[str, Any]]:
        return list(self.client.sync(self.client.scheduler.identity)["workers"].values())

    def _start(self, run: RunSettings, stages: Sequence[Stage], images: int, stack: ExitStack) -> Client:
        heavy = any(uses_torch(stage, self.context.recipes[stage]) for stage in stages)
        gpus, cores = usable_gpus(run.device) if heavy else [], usable_cores()
        memory = min(psutil.virtual_memory().available, MEMORY_LIMIT)
        count = max(1, min(run.workers or worker_count(cores, memory, len(gpus), heavy, images), images))
        self.devices = [f"cuda:{gpu}" for gpu in gpus] or ["cpu" if heavy else run.device]
        self.threads = max(1, cores // count) if gpus else 1

        stack.enter_context(_restoring([*dask.config.get("distributed.nanny.pre-spawn-environ"), *DASK_SETS]))
        stack.enter_context(dask.config.set(LOCAL))
        stack.enter_context(dask.config.set(temporary_directory=stack.enter_context(tempfile.TemporaryDirectory())))
        security = Security.temporary()  # else any user of this machine could send the workers code
        place = {"host": "127.0.0.1", "protocol": "tls://", "security": security, "dashboard": False}
        worker = {"nthreads": 1, "memory_limit": 0, "worker_class": _Worker, "silence_logs": logging.CRITICAL}
        worker["exit_codes"] = self.exit_codes
        resource_tracker.ensure_running()  # it would unblock the signal
        # Workers inherit this mask, so that Ctrl-C reaches only this process, which then stops them.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            cluster = SpecCluster(
                scheduler={"cls": _Scheduler, "options": place | {"port": 0}},
                workers={number: {"cls": _Nanny, "options": place | worker} for number in range(count)},
                security=security,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            return stack.enter_context(Client(cluster, set_as_default=False))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _connect(self, address: str, stack: ExitStack) -> Client:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # we report failures ourselves
        try:
            client = stack.enter_context(Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot reach a dask scheduler at {address}: {error}. Check the address.") from None
        if not client.nthreads():
            say(f"Waiting for workers to join {address}.")
            client.wait_for_workers(1)
        try:
            client.run(check_worker, *self.checks)
            client.run_on_scheduler(code_version)  # it unpickles the tasks too
        except (ImportError, AttributeError) as error:
            raise UserError(f"Install this version of m4c on the scheduler and on every worker ({error}).") from None
        return client


def worker_count(cores: int, memory: int, gpus: int, heavy: bool, images: int) -> int:
    """One for each GPU, else for each core; but no more than fit in memory, or than earn their start-up time."""
    fit = memory // (HEAVY_WORKER if heavy else LIGHT_WORKER)
    return max(1, min(gpus or cores, fit, images // (3 if heavy else 10)))


@contextmanager
def _restoring(names: Sequence[str]) -> Iterator[None]:
    """dask sets its workers' environment, such as OMP_NUM_THREADS, by changing this process's."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def code_version() -> str:
    """A hash of the pipeline's source, since two checkouts can differ and have one version number."""
    return fingerprint([file_sha256(file) for file in sorted(Path(__file__).parents[1].rglob("*.py"))])


def check_worker(version: str, paths: dict[str, int]) -> None:
    if code_version() != version:
        raise UserError("A worker has another version of m4c than this machine. Install the same on all of them.")
    for path, mode in paths.items():
        if not os.access(path, mode):
            raise UserError(
                f"A worker cannot {'write to' if mode & os.W_OK else 'read'} {path}. Workers need the images, the "
                "store, the weights and the cache (M4C_CACHE) on a shared disk, at the same paths as here."
            )


def _paths(context: Context, jobs: Sequence[Job]) -> dict[str, int]:
    """What a worker must be able to use. The files show that it sees the same disk, not just a folder of that name."""
    read = [recipe.settings.get("file") for recipe in context.recipes.values()]
    read += [*itertools.islice((job.source.path.parent for job in jobs if job.source.path and job.decodes), 1)]
    read += [*itertools.islice((job.ocr[0] for job in jobs if job.ocr), 1), context.marker]
    return {str(path): os.R_OK for path in read if path} | {str(path): os.W_OK for path in context.folders.values()}


class _Call:
    """One task. As an object, its arguments are pickled whole: dask would search a list for task names."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self) -> Any:
        function, context, batch, checks, devices, threads = self.arguments
        worker = get_worker()
        if context.marker not in _checked:  # workers may join at any time
            check_worker(*checks)
            tune_process()
            _checked.add(context.marker)
        os.environ["M4C_CACHE"] = str(context.cache)
        device = devices[worker.name % len(devices)] if len(devices) > 1 else devices[0]  # ours are named by number
        return function(context, batch, Place(device, threads or worker.state.nthreads, own_process=True))


_checked: set[Path] = set()


class _NoWebServer:
    """Even without a dashboard, dask would leave an HTTP port open, which asks for no certificate."""

    def start_http_server(self, routes: Any, *_: Any, **__: Any) -> None:
        super().start_http_server([], "127.0.0.1:0")  # type: ignore[misc]
        self.http_server.stop()  # type: ignore[attr-defined]


class _Scheduler(_NoWebServer, Scheduler):
    pass


class _Worker(_NoWebServer, Worker):
    pass


class _Nanny(Nanny):
    def __init__(self, *arguments: Any, exit_codes: list[int], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.exit_codes = exit_codes

    def _on_worker_exit_sync(self, exitcode: int) -> None:
        self.exit_codes.append(exitcode)
        super()._on_worker_exit_sync(exitcode)

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        """Do not wait for the batch in hand, or for torch to unload: every write is safe to cut short."""
        if self.process and self.process.process:
            await self.process.process.kill()
        await super().kill(timeout, reason)
