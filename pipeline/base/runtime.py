"""Starts OpenVINO and onnxruntime the same way everywhere."""

import os
from typing import Any


def silence_telemetry() -> None:
    """Both runtimes report to their makers as they are imported, unless told not to beforehand."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def cpu_request(core: Any, model: Any, threads: int, **more: Any) -> Any:
    """An OpenVINO request that runs `model`, in bfloat16 where the CPU has instructions for it."""
    native = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if native else "f32",
        "ENABLE_CPU_PINNING": False,  # else every worker pins itself to the first core
    }
    return core.compile_model(model, "CPU", config | more).create_infer_request()
