"""The faster layers against PyTorch's own."""

import pytest
import torch

from m4c.model.networks import kernels
from m4c.model.networks.kernels import Dropout, Linear


def test_the_kernels_do_what_pytorch_s_do():
    torch.manual_seed(0)
    layer, x = Linear(24, 40), torch.randn(50, 24, requires_grad=True)
    results = (layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias))
    ours, theirs = (torch.autograd.grad(y.square().sum(), [x, layer.weight, layer.bias]) for y in results)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    first, second = (Dropout(0.2)(torch.ones(301, 333)) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25] and first.mean().item() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


@pytest.mark.parametrize("training", [True, False])
def test_one_switch_turns_the_private_operators_off(monkeypatch, training):
    monkeypatch.setattr(kernels, "PRIVATE_OPERATORS", False)
    monkeypatch.setattr(torch.ops, "mkldnn", None)
    layer, x = Linear(24, 40), torch.randn(50, 24)
    if not training:
        layer.freeze(torch.float32)
    assert torch.equal(layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias))
