"""Reads a detector's weights without running any code in the file, and names whatever is missing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.pickles import ArraysOnly, read_torch


class Weights(dict[str, Tensor]):
    """A file's tensors by name. Asking for one that it lacks is the user's error."""

    def __init__(self, tensors: dict[str, Tensor], path: Path) -> None:
        super().__init__(tensors)
        self.path = path

    def __missing__(self, name: str) -> Tensor:
        raise self.refusal(f"lacks the tensor {name}")

    def refusal(self, fault: str) -> UserError:
        return UserError(
            f"{self.path} {fault}. It is incomplete, or holds another kind of detector: "
            "check regions.detector, or fetch the file again."
        )

    def matching(self, wanted: dict[str, Tensor], prefix: str = "") -> dict[str, Tensor]:
        """The tensor under `prefix` for each of `wanted`, which must have its shape."""
        for name, tensor in wanted.items():
            if (shape := self[prefix + name].shape) != tensor.shape:
                raise self.refusal(f"has {prefix + name} of shape {list(shape)}, not {list(tensor.shape)}")
        return {name: self[prefix + name] for name in wanted}

    def fill[M: nn.Module](self, build: Callable[[], M], prefix: str) -> M:
        """Build a module around the tensors under `prefix`, without first drawing random ones."""
        with torch.device("meta"):
            module = build()
        module.load_state_dict(self.matching(module.state_dict(), prefix), assign=True)
        return module.eval().requires_grad_(False)


def read_weights(path: Path) -> Weights:
    """A safetensors file, a PyTorch checkpoint, or a detectron2 `.pkl`."""
    try:
        if path.suffix == ".safetensors":
            content: Any = load_file(path)
        elif path.suffix == ".pkl":
            with path.open("rb") as file:
                content = ArraysOnly(file, encoding="latin1").load()
            content = content.get("model", content)
        else:
            content = read_torch(path, {})
        tensors = {
            name.removeprefix("module."): torch.as_tensor(value)
            for name, value in content.items()
            if isinstance(value, Tensor | np.ndarray)
        }
    except Exception as error:  # each format has many ways to report a damaged file
        raise UserError(
            f"Cannot read {path} as weights ({type(error).__name__}). It is cut short, damaged, or holds Python "
            "objects other than tensors, which are never loaded. Fetch it again, or save its state dict alone."
        ) from error
    return Weights(tensors, path)
