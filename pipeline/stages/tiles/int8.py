"""Runs a PyTorch module on a CPU in 8 bits, through OpenVINO. The conversion is done once, and kept in the cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.cache import cache_entry, locked_entry
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import fingerprint, writing
from m4c.pipeline.base.identity import code_digest
from m4c.pipeline.base.runtime import cpu_request, shared_core
from m4c.pipeline.stages.quiet import no_telemetry

# Gives the arguments of `int8_export.export`: the module, and its inputs.
Build = Callable[[], tuple[Any, list[tuple[Any, list[int]]]]]

# Activations are rounded to 8 bits too, this many at a time with a scale of their own, so an outlier spoils few others.
GROUP = 64


class Int8Module:
    """Takes and gives arrays, for one thread at a time. `identity` holds all that shapes what `build` gives."""

    def __init__(self, name: str, identity: object, build: Build, threads: int) -> None:
        with no_telemetry():
            import openvino as ov

        key = fingerprint([identity, code_digest(f"{__name__}_export"), ov.__version__])
        entry = f"{name.replace(' ', '-')}-{key}"
        graph = cache_entry("converted", entry) / "model.xml"
        if not graph.exists():
            with locked_entry("converted", entry, f"Waiting for another process to convert the {name}."):
                if not graph.exists():
                    say(f"Converting the {name} for this CPU. This is done once, and takes under a minute.")
                    with no_telemetry():
                        _convert(build, graph)
        try:
            model = shared_core().read_model(graph)
        except RuntimeError:
            raise UserError(f"The converted {name} is damaged. Delete {graph.parent}, and it is made again.") from None
        self._request = cpu_request(model, threads, DYNAMIC_QUANTIZATION_GROUP_SIZE=GROUP)

    def __call__(self, *inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        return self._request.infer(list(inputs), share_inputs=True).to_tuple()


def _convert(build: Build, graph: Path) -> None:
    """The graph appears last, once its weights are whole."""
    import openvino as ov

    from m4c.pipeline.stages.tiles.int8_export import export

    model = export(*build())
    for unfinished in graph.parent.glob(".model.*"):  # of a run that was killed
        unfinished.unlink()
    draft = graph.with_name(".model.xml")
    ov.save_model(model, draft, compress_to_fp16=False)
    for suffix in (".bin", ".xml"):
        with writing(graph.with_suffix(suffix)) as temporary:
            draft.with_suffix(suffix).replace(temporary)
