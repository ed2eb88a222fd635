"""No test machine has an old driver or an old card, so these replace the few calls that describe the hardware."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from m4c.pipeline.base import device
from m4c.pipeline.base.device import choose_device, usable_cores, usable_gpus
from m4c.pipeline.base.errors import UserError
from tests.extraction import numbered, write_rows

V100, T4, RTX_4090, FUTURE = (7, 0), (7, 5), (8, 9), (13, 0)
BUILT_FOR = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    def describe(*cards, driver_error="", built_for=BUILT_FOR):
        def init():
            if driver_error:
                raise RuntimeError(driver_error)

        monkeypatch.setattr(device, "_may_have_gpu", lambda: True)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: bool(built_for))
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"card {cards[index]}")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)

    return describe


@pytest.mark.parametrize(
    ("cards", "options", "why", "build"),
    [
        ([T4], {"driver_error": "The NVIDIA driver on your system is too old (found version 12040)."}, "driver", 126),
        ([V100], {}, "compute capability 7.0", 126),
        ([FUTURE], {}, "compute capability 13.0", 130),
        ([T4], {"built_for": []}, "CPUs only", 130),
    ],
)
def test_a_gpu_that_cannot_work_is_explained_and_left_unused(cards, options, why, build, machine, capsys):
    machine(*cards, **options)
    assert choose_device("auto").type == "cpu"
    said = capsys.readouterr().err
    assert why in said and f"--index-url https://download.pytorch.org/whl/cu{build}" in said
    with pytest.raises(UserError, match=why):
        choose_device("cuda")


def test_only_the_cards_that_the_build_has_code_for_are_used(machine):
    machine(V100, T4, RTX_4090, FUTURE)
    assert usable_gpus("auto") == usable_gpus("cuda") == [1, 2]
    assert (usable_gpus("cuda:2"), usable_gpus("cpu")) == ([2], [])
    with pytest.raises(UserError, match="no such GPU"):
        usable_gpus("cuda:4")
    machine(FUTURE, built_for=[*BUILT_FOR, "compute_120"])
    assert usable_gpus("auto") == [0]


def test_a_gpu_must_also_compute(machine, monkeypatch, capsys):
    def busy(*arguments, **options):
        raise RuntimeError("CUDA error: all CUDA-capable devices are busy or unavailable\nFor debugging ...")

    machine(T4)
    monkeypatch.setattr(torch, "ones", busy)
    assert choose_device("auto").type == "cpu" and "busy or unavailable" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mps", "gpu", "cuda:x", "meta"])
def test_other_devices_are_refused_before_any_work(name, run):
    message = run("extract", *write_rows(numbered([0])), "--set", f"run.device={name}", fails=True)
    assert "auto, cpu, cuda or cuda:N" in message and not Path("runs").exists()
    with pytest.raises(UserError, match=name):
        choose_device(name)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("4:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_are_limited_by_the_quota(own, files, cores, monkeypatch):
    for name, text in (files | {"own": own}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(device, "CGROUPS", Path())
    monkeypatch.setattr(device, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64))
    assert usable_cores() == cores


def test_cores_are_limited_by_the_affinity_mask_and_counted_without_torch():
    program = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from m4c.pipeline.base.device import usable_cores
print(usable_cores(), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["1", "False"]
