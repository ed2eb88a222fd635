import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

THREADS = torch.get_num_threads()
ROOT = Path(__file__).parent.parent
os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ["PATH"] = str(Path(sys.executable).parent) + os.pathsep + os.environ["PATH"]


@pytest.fixture(scope="session")
def golden():
    """MMF's outputs on invented inputs."""
    return ROOT / "tests/data/golden"


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """The fitted vectors take long to make, so every test of a run sees the same copy."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared_cache"
    (folder / "vectors").mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Where saved models' full paths are noted."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, shared_cache, monkeypatch):
    """Each test works in `tmp_path`, with a cache of its own."""
    cache = tmp_path_factory.mktemp("cache")
    (cache / "vectors").symlink_to(shared_cache / "vectors")
    monkeypatch.setenv("M4C_CACHE", str(cache))
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path_factory.mktemp("dvc")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def same_threads():
    """Some tests set PyTorch's thread count, on which the last bits of trained weights depend."""
    torch.set_num_threads(THREADS)


@pytest.fixture(scope="session")
def run():
    """Run a command in this process. Gives its JSON result or, with `fails=True`, its error message."""
    from m4c.cli import main

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        if fails:
            return result.stderr
        lines = result.stdout.splitlines()
        return [json.loads(line) for line in lines] if arguments[0] == "export" else json.loads(result.stdout)

    return run


@pytest.fixture
def spawn():
    """Start a command as a process, in a process group of its own. Gives the `Popen`."""
    processes = []

    def spawn(*arguments, **options):
        command = [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        processes.append(subprocess.Popen(command, **pipes | options))
        return processes[-1]

    yield spawn
    for process in processes:
        process.kill()
        process.wait()


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Count a skipped test as failed.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped(collector.config, (yield))


def _fail_if_skipped(config, report):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr)
    return report
