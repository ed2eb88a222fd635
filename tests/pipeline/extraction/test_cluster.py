import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from m4c.pipeline.extraction import cluster
from m4c.pipeline.extraction.cluster import worker_count
from tests.conftest import ROOT
from tests.extraction import counts, decoded, files, until, watch_decoding, write_images

GB = 1 << 30


@pytest.fixture
def dask(tmp_path):
    """Starts `dask scheduler` or `dask worker` on loopback, in another folder and with another cache."""
    processes, elsewhere = [], tmp_path / "elsewhere"
    elsewhere.mkdir()

    def start(*arguments, source=None):
        command = ["dask", *arguments, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", "scheduler.json"]
        changes = {"M4C_CACHE": "unused", "PYTHONPATH": str(source or os.environ.get("PYTHONPATH", ROOT))}
        processes.append(subprocess.Popen(command, cwd=elsewhere, env=os.environ | changes, start_new_session=True))
        file = elsewhere / "scheduler.json"
        until(lambda: file.exists() and file.read_text().endswith("}"))
        return json.loads(file.read_text())["address"]

    yield start
    for process in processes:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_real_cluster_gives_the_same_store_and_is_checked_first(dask, run, monkeypatch):
    options, watch = write_images(range(12)), watch_decoding(monkeypatch)
    address = dask("scheduler", "--port", "0")
    dask("worker", "--no-nanny", "--nthreads", "2")
    assert counts(run("extract", *options, "--scheduler", address, "--out", "remote")) == (12, 12, 0)
    assert len(decoded(watch)) == 12 and not Path("elsewhere/unused").exists()

    monkeypatch.setenv("M4C_CACHE", "other cache")
    # This path leads to the images only in this process.
    descriptor = os.open("images", os.O_RDONLY)
    private = f"/proc/self/fd/{os.dup2(descriptor, 900)}"
    message = run("extract", "--images", private, *options[2:], "--scheduler", address, fails=True)
    os.close(descriptor), os.close(900)
    assert f"A worker cannot read {private}" in message
    run("extract", *options, "--out", "local")
    assert files("local") == files("remote")

    shutil.copytree(ROOT / "pipeline", "older/m4c/pipeline")
    Path("older/m4c/__init__.py").touch()
    Path("older/m4c/pipeline/removed_since.py").touch()
    dask("worker", "--no-nanny", "--nthreads", "1", source=Path("older").absolute())
    with cluster.Client(address) as client:
        client.wait_for_workers(2)
    assert "another version of m4c" in run("extract", *write_images([12]), "--scheduler", address, fails=True)


def test_workers_paused_at_their_memory_limit_are_an_error(dask, run, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    address = dask("scheduler", "--port", "0")
    dask("worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "30MB")
    with cluster.Client(address) as client:
        until(lambda: [worker["status"] for worker in client.scheduler_info()["workers"].values()] == ["paused"])
    assert "memory limit" in run("extract", *write_images(range(2)), "--scheduler", address, fails=True)


def test_a_scheduler_that_dies_is_an_error(dask, spawn, monkeypatch):
    options, watch = write_images(range(2)), watch_decoding(monkeypatch)
    (watch / "hold").write_text("0")
    address = dask("scheduler", "--port", "0", "--pid-file", "pid")
    dask("worker", "--no-nanny", "--nthreads", "1")
    process = spawn("extract", *options, "--scheduler", address)
    until(lambda: decoded(watch))
    os.kill(int(Path("elsewhere/pid").read_text()), signal.SIGKILL)
    message = process.communicate(timeout=90)[1]
    assert "scheduler has gone" in message and "Traceback" not in message


def test_an_address_without_a_scheduler_is_named(run, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert address in run("extract", *write_images([0]), "--scheduler", address, fails=True)


@pytest.mark.parametrize(
    ("cores", "memory", "gpus", "heavy", "images", "expected"),
    [
        (16, 64 * GB, 0, True, 1000, 16),
        (16, 8 * GB, 0, True, 1000, 2),
        (16, 8 * GB, 0, False, 1000, 8),
        (16, GB, 0, True, 1000, 1),
        (64, 256 * GB, 4, True, 1000, 4),
        (16, 64 * GB, 0, True, 4, 1),
    ],
)
def test_workers_are_sized_from_cores_memory_gpus_and_work(cores, memory, gpus, heavy, images, expected):
    assert worker_count(cores, memory, gpus, heavy, images) == expected
