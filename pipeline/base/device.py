"""Chooses where and in what precision to compute."""

import math
import os
import re
import shutil
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from m4c.pipeline.base.errors import UserError, say

if TYPE_CHECKING:
    import torch  # which takes seconds, so only the functions that need it import it

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
OLD_CUDA, NEW_CUDA = "cu126", "cu130"  # PyTorch's builds: for cards from 5.0 to 9.0, and from 7.5 on


def usable_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's or job's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


def _quotas() -> list[int]:
    """In whole cores: that of this process's control group, and those of the groups above it."""
    groups, quotas = {Path()}, []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        groups |= {own, *own.parents}
    for group in groups:
        version_1 = [CGROUPS / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_1, [CGROUPS / group / "cpu.max"]):
            with suppress(OSError, ValueError):  # no such group, or a quota of "max"
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def check_device_name(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d{0,2}))?", name):
        raise UserError(
            f"run.device is {name!r}, but m4c runs only on CPUs and CUDA GPUs. Set it to auto, cpu, cuda or cuda:N."
        )


def choose_device(name: str = "auto") -> "torch.device":
    """`auto` is the first GPU that works. Failing that it is the CPU, and says why if the machine has a GPU."""
    import torch

    for index in usable_gpus(name):
        try:
            (torch.ones(1, device=f"cuda:{index}") + 1).item()
        except RuntimeError as error:  # another process may have all of its memory, or its sole use
            _give_up(name, f"GPU {index} cannot compute: {_first_line(error)} See what `nvidia-smi` says of it.")
        else:
            return torch.device("cuda", index) if index or ":" in name else torch.device("cuda")
    return torch.device("cpu")


def usable_gpus(name: str) -> list[int]:
    """The numbers of the GPUs that `name` allows and this build of PyTorch can drive. Takes none of their memory."""
    check_device_name(name)
    if name == "cpu" or (name == "auto" and not _may_have_gpu()):
        return []
    import torch

    with warnings.catch_warnings(action="ignore"):  # PyTorch warns at length of what is said below
        if problem := _driver_problem():
            _give_up(name, problem)
            return []
        indexes = [int(name.partition(":")[2])] if ":" in name else range(torch.cuda.device_count())
        problems = {index: _card_problem(index) for index in indexes}
    usable = [index for index, problem in problems.items() if not problem]
    for problem in filter(None, problems.values()):
        _give_up("auto" if usable else name, problem)
    return usable


def _may_have_gpu() -> bool:
    """Found out without importing torch. /dev/kfd is AMD's, whose cards PyTorch's ROCm builds call `cuda` too."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return bool(shutil.which("nvidia-smi")) or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))


def _driver_problem() -> str:
    import torch

    if not torch.backends.cuda.is_built():
        return f"This build of PyTorch is for CPUs only. For an NVIDIA GPU, {_install(NEW_CUDA)}"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        if "too old" in str(error) or "insufficient" in str(error):
            return f"The NVIDIA driver is too old for CUDA {torch.version.cuda}. Update it, or {_install(OLD_CUDA)}"
        return f"PyTorch finds no GPU: {_first_line(error)}"
    return ""


def _card_problem(index: int) -> str:
    import torch

    if index >= torch.cuda.device_count():
        return f"PyTorch sees no such GPU, but only {torch.cuda.device_count()}, numbered from 0."
    major, minor = torch.cuda.get_device_capability(index)
    card = 10 * major + minor
    builds = [(kind, int(code)) for kind, code in re.findall(r"(sm|compute)_(\d+)", str(torch.cuda.get_arch_list()))]
    # Machine code (sm) runs on later cards of its own generation, and `compute` code on all later cards.
    if not builds or any(code <= card and (kind == "compute" or code // 10 == major) for kind, code in builds):
        return ""
    return (
        f"This build of PyTorch has no code for GPU {index}, a {torch.cuda.get_device_name(index)} (compute capability "
        f"{major}.{minor}). To use it, {_install(OLD_CUDA if card <= 90 else NEW_CUDA)}"
    )


def _install(build: str) -> str:
    import torch

    return (
        f"run `pip install --force-reinstall torch=={torch.__version__.partition('+')[0]} torchvision "
        f"--index-url https://download.pytorch.org/whl/{build}`."
    )


def _give_up(name: str, problem: str) -> None:
    """`auto` goes on without that GPU."""
    if name != "auto":
        raise UserError(f"run.device is {name}. {problem} Or set run.device to auto or cpu.")
    say(f"A GPU is left unused. {problem}")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."


def choose_dtype(precision: Literal["auto", "fp32", "bf16"], device: "torch.device") -> "torch.dtype":
    """`auto` is bfloat16 only where the hardware has instructions for it: emulated, it is slower than float32."""
    import torch

    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
