"""A copy of `scripts/setup`, with a Python that claims to be on another machine, and that stops at making `.venv`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PRETEND = """
import platform, sys
if "venv" in sys.orig_argv:
    print("accepted", file=sys.stderr, flush=True)
    __import__("os")._exit(3)
platform.python_version, platform.system, platform.machine = lambda: {!r}, lambda: {!r}, lambda: {!r}
platform.libc_ver = platform.mac_ver = lambda: ({!r},)
"""


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (("3.14.8", "Linux", "x86_64", "glibc"), "accepted"),
        (("3.14.0", "Linux", "aarch64", "glibc"), "accepted"),
        (("3.14.1", "Darwin", "arm64", "15.2"), "accepted"),
        (("3.13.9", "Linux", "x86_64", "glibc"), "needs Python 3.14"),
        (("3.15.0", "Linux", "x86_64", "glibc"), "needs Python 3.14"),
        (("3.14.1", "Linux", "x86_64", ""), "with glibc"),
        (("3.14.1", "Darwin", "arm64", "14.6"), "macOS 15"),
        (("3.14.1", "Darwin", "x86_64", "15.2"), "Apple silicon"),
        (("3.14.1", "Windows", "AMD64", ""), "WSL 2"),
    ],
)
def test_a_machine_without_wheels_is_refused_before_anything_is_installed(machine, message):
    Path("scripts").mkdir()
    shutil.copy(ROOT / "scripts/setup", "scripts")
    shutil.copy(ROOT / ".python-version", ".")
    Path("requirements.txt").touch()
    Path("sitecustomize.py").write_text(PRETEND.format(*machine))
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(Path.cwd())}
    process = subprocess.run(["bash", "scripts/setup"], env=environment, capture_output=True, text=True)
    assert message in process.stderr and not Path(".venv").exists()
