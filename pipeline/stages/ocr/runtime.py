"""Runs an ONNX network on one picture at a time: by OpenVINO on a CPU, by onnxruntime on a GPU."""

from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.runtime import cpu_request, shared_core
from m4c.pipeline.stages.quiet import no_telemetry


class Network(Protocol):
    metadata: dict[str, str]

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """The output for [height, width, 3] uint8 pixels, which the network sees as -1 to 1.

        The next call may overwrite it, so threads must take turns.
        """


def load_network(path: Path, device: str, threads: int) -> Network:
    with no_telemetry():
        gpu = _usable_gpu(device)
        if gpu is None:
            return OpenVino(path, threads)
        return OnnxRuntime(path, ("CUDAExecutionProvider", {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC"}))


class OpenVino:
    def __init__(self, path: Path, threads: int) -> None:
        import openvino as ov

        try:
            model = shared_core().read_model(path)
        except RuntimeError:
            raise UserError(f"{path} is not a whole ONNX model. Get it again, or leave ocr.file empty.") from None
        notes = model.get_rt_info()
        self.metadata = {key: note.value for key, note in notes["framework"].items()} if "framework" in notes else {}
        _speed_up_head(model)
        steps = ov.preprocess.PrePostProcessor(model)  # in the graph, these cost next to nothing
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(ov.Type.f32).mean(127.5).scale(127.5)
        self._request = cpu_request(steps.build(), threads)

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        return self._request.infer(picture[None], share_inputs=True, share_outputs=True)[0][0]


class OnnxRuntime:
    def __init__(self, path: Path, provider: tuple[str, dict[str, Any]]) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, providers=[provider])
        if provider[0] not in self._session.get_providers():
            raise UserError("onnxruntime could not start on the GPU. Match it to your CUDA, or set run.device=cpu.")
        self.metadata = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        planes = picture.transpose(2, 0, 1)[None].astype(np.float32, order="C") / 127.5 - 1
        return self._session.run(None, {self._session.get_inputs()[0].name: planes})[0][0]


def _speed_up_head(model: Any) -> None:
    """The detector ends by doubling its map twice, in layers that OpenVINO runs slowly: a fifth of its time.

    Each is a 2x2 transposed convolution of stride 2, so the 16 outputs under a cell depend on that cell alone. Two
    1x1 convolutions give the same 16 numbers as channels, and one shuffle lays them out. Other models are left alone.
    """
    from openvino import opset13 as ops

    node = result = model.get_results()[0]
    chain: list[Any] = []
    while len(chain) < 6 and node.get_input_size():
        node = node.input_value(0).get_node()
        if node.get_type_name() != "Identity":
            chain.append(node)
    doubling = ["Add", "ConvolutionBackpropData"]
    if [node.get_type_name() for node in chain] != ["Sigmoid", *doubling, "Relu", *doubling]:
        return
    _, last_bias, last, _, first_bias, first = chain
    w1, b1, w2, b2 = (_constant(node.input_value(1)) for node in (first, first_bias, last, last_bias))
    w1 = w1.transpose(2, 3, 1, 0).reshape(-1, len(w1))  # [2 * 2 * middle, channels]
    w2 = np.einsum("ai,bj,myx->aybxijm", *[np.eye(2, dtype=w2.dtype)] * 2, w2[:, 0]).reshape(16, -1)

    def pointwise(x: Any, weight: np.ndarray, bias: np.ndarray) -> Any:
        x = ops.convolution(x, np.ascontiguousarray(weight[:, :, None, None]), [1, 1], [0, 0], [0, 0], [1, 1])
        return ops.add(x, np.resize(bias, (1, len(weight), 1, 1)))

    cells = ops.sigmoid(pointwise(ops.relu(pointwise(first.input_value(0), w1, b1)), w2, b2))
    result.input(0).replace_source_output(ops.depth_to_space(cells, "blocks_first", 4).output(0))
    model.validate_nodes_and_infer_types()


def _constant(output: Any) -> np.ndarray:
    """The numbers behind a layer's weight or bias, which the file may have reshaped."""
    node = output.get_node()
    return node.get_data() if node.get_type_name() == "Constant" else _constant(node.input_value(0))


@cache
def _usable_gpu(device: str) -> int | None:
    if device == "cpu":
        return None
    import onnxruntime

    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        if device != "auto":
            say("OCR runs on the CPU. To run it on the GPU, install onnxruntime-gpu in place of onnxruntime.")
        return None
    from m4c.pipeline.base.device import choose_device  # PyTorch also loads the CUDA libraries that onnxruntime needs

    chosen = choose_device(device)
    return (chosen.index or 0) if chosen.type == "cuda" else None
