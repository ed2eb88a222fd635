"""Turns a PyTorch module into an OpenVINO model whose linear layers have 8-bit weights."""

from collections.abc import Sequence
from typing import Any

import openvino as ov
import torch
from torch import Tensor, nn
from tqdm import tqdm

ROWS = 32  # rounded at a time: larger temporary arrays would leave gigabytes of holes in the heap


def export(module: nn.Module, inputs: Sequence[tuple[Tensor, list[int]]]) -> ov.Model:
    """Each input is an example and its shape, in which -1 marks a length that varies. The module is used up."""
    names = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    for name in tqdm(names, desc="convert", unit="layer", leave=False, disable=None):
        module.set_submodule(name, Int8Linear(module.get_submodule(name)))
    examples, shapes = zip(*inputs, strict=True)
    varying = list(map(ov.PartialShape, shapes))
    return ov.convert_model(module.float().eval(), example_input=examples, input=varying, dynamo=True)


class Int8Linear(nn.Module):
    """A linear layer in the form that OpenVINO multiplies by in 8 bits."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        parts = zip(*map(_rounded, layer.weight.detach().split(ROWS)), strict=True)
        self.steps, self.zero, self.scale = (nn.Buffer(torch.cat(part)) for part in parts)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, (self.steps.float() - self.zero.float()) * self.scale, self.bias)


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row as 256 even steps: the steps, the one that stands for zero, and their size."""
    low, high = weight.amin(1, keepdim=True).clamp(max=0).float(), weight.amax(1, keepdim=True).clamp(min=0).float()
    scale = ((high - low) / 255).clamp(min=1e-12)
    zero = (-low / scale).round()
    return (weight.float() / scale + zero).round().clamp(0, 255).byte(), zero.byte(), scale
