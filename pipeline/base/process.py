"""Tunes a process that is m4c's own: a command or a worker. A library call must leave its host's process alone."""

import os
import resource
from contextlib import suppress

from m4c.pipeline.base.device import usable_cores
from m4c.pipeline.base.memory import keep_freed_memory

OPEN_FILES = (65_536, 10_240)  # each open shard takes one; the second number is the most that macOS allows
ENVIRONMENT = {
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OMP_WAIT_POLICY": "PASSIVE",  # else idle threads spin, and one other busy process slows all of them
}


def tune_process() -> None:
    """Call this before torch is imported. What the user has set in the environment stays."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    if (cores := usable_cores()) < (os.cpu_count() or 1):  # PyTorch would count the whole machine's
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    keep_freed_memory()
    _allow_more_open_files()


def _allow_more_open_files() -> None:
    for wanted in OPEN_FILES:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
