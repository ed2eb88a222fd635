"""`nn.Linear` and `nn.Dropout`, with the same arithmetic but faster on a CPU. On a GPU they are PyTorch's own.

All of the networks' use of PyTorch's private operators is here. `M4C_PLAIN_KERNELS=1` turns it off.
"""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

# PyTorch gives float32 products to MKL, which runs at half oneDNN's speed on AMD's processors.
PRIVATE_OPERATORS = (
    os.environ.get("M4C_PLAIN_KERNELS", "") in ("", "0")
    and torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
)


class Linear(nn.Linear):
    packed: Tensor | None = None

    def freeze(self, dtype: torch.dtype) -> None:
        """Cast and lay out the weight once, for answering. A row's result then does not depend on the other rows."""
        for name, parameter in list(self.named_parameters()):  # new ones, since another network may share these
            setattr(self, name, nn.Parameter(parameter.detach().to(dtype), requires_grad=False))
        if not (PRIVATE_OPERATORS and self.weight.is_cpu):
            return
        if dtype == torch.float32 or torch.cpu._is_avx512_bf16_supported():
            self.packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, None)

    def forward(self, x: Tensor) -> Tensor:
        if self.packed is not None and x.numel():
            return _product(x.to(self.weight.dtype), self.packed, self.bias)
        if PRIVATE_OPERATORS and _by_hand(x) and x.ndim == 2 and x.numel() and not torch.is_autocast_enabled("cpu"):
            return _Product.apply(x, self.weight, self.bias)
        return super().forward(x)


def _by_hand(x: Tensor) -> bool:
    """A compiler does better with PyTorch's own operators."""
    return x.is_cpu and not torch.compiler.is_compiling()


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        x, weight = context.saved_tensors
        to_x = _product(gradient, weight.T) if context.needs_input_grad[0] else None
        return to_x, _product(gradient.T, x.contiguous().T), gradient.sum(dim=0)


class Dropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and _by_hand(x)):
            return F.dropout(x, self.p, self.training)
        # PyTorch's generator would take a sixth of a training step. It only seeds this one, which gives 4 draws a call.
        raw = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(x.numel() // 4 + 1)
        kept = raw.view(np.uint16)[: x.numel()] >= round(self.p * (1 << 16))
        return x * torch.from_numpy(kept.view(np.uint8)).view(x.shape).to(x.dtype).mul_(1 / (1 - self.p))
