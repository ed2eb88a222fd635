"""Turns a PyTorch module into an OpenVINO model whose linear layers have 8-bit weights."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import openvino as ov
import torch
from openvino import opset13 as ops
from openvino.frontend.pytorch import ConversionExtension, ModuleExtension
from torch import Tensor, nn
from tqdm import tqdm

ROWS = 32  # rounded at a time: larger temporary arrays would leave gigabytes of holes in the heap


def export(module: nn.Module, inputs: Sequence[tuple[Tensor, list[int]]]) -> ov.Model:
    """Each input is an example and its shape, in which -1 marks a length that varies.

    Linear layers are traced as placeholders and filled in afterwards: tracing their weights takes ten times the memory.
    """
    linear = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    for layer in module.modules():
        if not isinstance(layer, nn.Linear):
            for parameter in layer.parameters(recurse=False):
                parameter.data = parameter.data.float()
    examples, shapes = zip(*inputs, strict=True)
    with tqdm(desc="convert", total=len(linear), unit="layer", leave=False, disable=None) as bar:
        extensions: list[Any] = []
        for number, layer in enumerate(linear):
            extensions.append(ModuleExtension(layer, f"m4c::linear{number}", evaluate=_placeholder))
            extensions.append(ConversionExtension(f"m4c::linear{number}", partial(_int8_linear, layer, bar)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # tracing warns of every size that it takes as fixed
            return ov.convert_model(
                module.eval(), example_input=examples, input=list(map(ov.PartialShape, shapes)), extension=extensions
            )


def _placeholder(layer: nn.Linear, x: Tensor) -> Tensor:
    return torch.zeros(*x.shape[:-1], layer.out_features)


def _int8_linear(layer: nn.Linear, bar: tqdm, node: Any) -> Any:
    """The layer in the form that OpenVINO multiplies by in 8 bits."""
    parts = zip(*map(_rounded, layer.weight.detach().split(ROWS)), strict=True)
    steps, zero, scale = (ops.constant(torch.cat(part).numpy()) for part in parts)
    steps, zero = ops.convert(steps, "f32"), ops.convert(zero, "f32")
    result = ops.matmul(node.get_input(0), ops.multiply(ops.subtract(steps, zero), scale), False, True)
    bar.update()
    return (result if layer.bias is None else ops.add(result, layer.bias.detach().float().numpy())).outputs()


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row as 256 even steps: the steps, the one that stands for zero, and their size."""
    low, high = weight.amin(1, keepdim=True).clamp(max=0).float(), weight.amax(1, keepdim=True).clamp(min=0).float()
    scale = ((high - low) / 255).clamp(min=1e-12)
    zero = (-low / scale).round()
    return (weight.float() / scale + zero).round().clamp(0, 255).byte(), zero.byte(), scale
