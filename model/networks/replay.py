"""Runs a function of tensors with fixed shapes as a CUDA graph: one launch, instead of a thousand."""

import gc
import os
import shutil
from collections.abc import Callable
from typing import Any, Literal

import torch

from m4c.model.networks.batch import map_tensors, tensors_of
from m4c.model.networks.fixed_shapes import FixedShapeNetwork
from m4c.model.networks.network import Network
from m4c.pipeline.base.errors import UserError

Execution = Literal["plain", "graphs", "compiled"]
# How many batches it takes to win back the second that capturing takes, and the minute that compiling does.
LEAST_FOR_GRAPHS, LEAST_FOR_COMPILING = 30, 8000


def choose_execution(
    wanted: Execution | Literal["auto"], network: Network, device: torch.device, batches: int
) -> Execution:
    if wanted in ("graphs", "compiled") and not isinstance(network, FixedShapeNetwork):
        raise UserError(f"{network.settings.network} has no fixed shapes, so it cannot run as {wanted}. Set auto.")
    if wanted != "auto":
        return wanted
    if device.type != "cuda" or not getattr(network, "replayable", False) or batches < LEAST_FOR_GRAPHS:
        return "plain"
    # Triton needs a C compiler, and a card with compute capability 8 (an A100, an RTX 30) or later.
    worth_it = batches >= LEAST_FOR_COMPILING and shutil.which(os.environ.get("CC", "gcc"))
    return "compiled" if worth_it and torch.cuda.get_device_capability(device) >= (8, 0) else "graphs"


def compiler(execution: Execution) -> Callable[[Any], Any]:
    """What is applied to each function before it is replayed."""
    if execution != "compiled":
        return lambda function: function
    torch.compiler.reset()  # it refuses a ninth version of a function, and `compare` trains more networks than that
    return lambda function: torch.compile(function, fullgraph=True, dynamic=False)


class Replay:
    """Every call overwrites the results of the one before. On a CPU it just calls the function.

    The inputs are copied to where the graph reads them, but for the tensors of `resident`, which never change.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device, resident: Any = None) -> None:
        self.function, self.device = function, device
        self.resident = set(map(id, tensors_of(resident)))
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, **inputs: Any) -> Any:
        if self.device.type != "cuda":
            return self.function(**inputs)
        with torch.cuda.device(self.device):
            self.graph = self.graph or self._capture(inputs)
            for place, tensor in zip(self.places, tensors_of(inputs), strict=True):
                if place is not tensor:
                    place.copy_(tensor)
            self.graph.replay()
        return self.results

    def _capture(self, inputs: dict[str, Any]) -> torch.cuda.CUDAGraph:
        inputs = map_tensors(lambda tensor: tensor if id(tensor) in self.resident else tensor.clone(), inputs)
        self.places = tensors_of(inputs)
        gc.collect()  # an earlier graph that was freed during the capture would spoil it
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([self.device]):  # a resumed run captures at another update
            with torch.cuda.stream(stream):
                self.function(**inputs)  # compiling and first allocations must not be captured
            # The loader's thread goes on pinning memory meanwhile.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                self.results = self.function(**inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return graph
