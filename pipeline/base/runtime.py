"""Starts OpenVINO the same way everywhere."""

from functools import cache
from typing import Any


@cache
def shared_core() -> Any:
    """The one core of this process, which is never freed.

    Each core replaces the stack on which signals are handled. After two were freed in the order of their making, the
    next signal, such as Ctrl-C, would crash the process.
    """
    import openvino

    return openvino.Core()


def cpu_request(model: Any, threads: int, **more: Any) -> Any:
    """An OpenVINO request that runs `model`, in bfloat16 where the CPU has instructions for it."""
    core = shared_core()
    native = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if native else "f32",
        "ENABLE_CPU_PINNING": False,  # else every worker pins itself to the first core
    }
    return core.compile_model(model, "CPU", config | more).create_infer_request()
