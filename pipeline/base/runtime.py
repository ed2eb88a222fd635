"""Starts OpenVINO the same way everywhere."""

from typing import Any


def cpu_request(core: Any, model: Any, threads: int, **more: Any) -> Any:
    """An OpenVINO request that runs `model`, in bfloat16 where the CPU has instructions for it."""
    native = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if native else "f32",
        "ENABLE_CPU_PINNING": False,  # else every worker pins itself to the first core
    }
    return core.compile_model(model, "CPU", config | more).create_infer_request()
