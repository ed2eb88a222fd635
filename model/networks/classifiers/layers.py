"""Layers that several of the whole-answer networks use. None lets padding change a result."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from m4c.model.networks.classifiers.settings import ClassifierSettings
from m4c.model.networks.kernels import Dropout
from m4c.model.networks.network import Batch
from m4c.pipeline.base.device import choose_dtype


class RegionInput(nn.Module):
    """Each region's appearance and then its spatial grid: the x and then the y of points across its box, row by row."""

    to_grid: Tensor

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        self.unit_appearance = settings.unit_appearance
        self.dropout = Dropout(settings.appearance_dropout)
        side = settings.spatial_grid
        along = torch.linspace(0, 1, side)
        x, y, zero = along.repeat(side), along.repeat_interleave(side), torch.zeros(side * side)
        matrix = torch.cat([torch.stack([1 - x, zero, x, zero]), torch.stack([zero, 1 - y, zero, y])], 1)
        self.register_buffer("to_grid", matrix, persistent=False)  # [4, 2 * side * side]

    def forward(self, batch: Batch) -> Tensor:
        grid = batch["boxes"] @ self.to_grid  # in autocast's type, which the result takes
        appearance = batch["appearance"]
        if self.unit_appearance:
            appearance = F.normalize(appearance.float(), dim=-1)
        return torch.cat([self.dropout(appearance.to(grid.dtype)), grid], -1)  # [B, N, V]


class NormedLinear(nn.Linear):
    """A linear layer with weight normalisation: one gain for the whole matrix, or one for each output."""

    def __init__(self, inputs: int, outputs: int, *, gain_per_output: bool = False) -> None:
        super().__init__(inputs, outputs)
        self.over = 1 if gain_per_output else (0, 1)
        self.gain = nn.Parameter(self.weight.detach().norm(dim=self.over, keepdim=True))

    def matrix(self) -> Tensor:
        return _Normalised.apply(self.weight, self.gain, self.over)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.matrix(), self.bias)


class _Normalised(torch.autograd.Function):
    """weight * gain / |weight|. Autograd's own backward pass makes seven copies of the matrix; this makes two."""

    @staticmethod
    def forward(ctx, weight: Tensor, gain: Tensor, over: int | tuple[int, int]) -> Tensor:  # type: ignore[no-untyped-def]
        norm = torch.linalg.vector_norm(weight, dim=over, keepdim=True)
        ctx.over = over
        ctx.save_for_backward(weight, gain, norm)
        return weight * (gain / norm)

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[no-untyped-def]
        weight, gain, norm = ctx.saved_tensors
        product = grad * weight
        gain_grad = product.sum(ctx.over, keepdim=True) / norm
        torch.addcmul(grad, weight, gain_grad / norm, value=-1, out=product)
        return product.mul_(gain / norm), gain_grad, None


def fc(inputs: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    """Dropout, a weight-normalised linear layer, ReLU."""
    return nn.Sequential(Dropout(dropout), NormedLinear(inputs, outputs), nn.ReLU(inplace=True))


def linear_of_pair(weight: Tensor, bias: Tensor | None, regions: Tensor, question: Tensor) -> Tensor:
    """A linear layer on [region; question], with the question's share computed once instead of once a region."""
    for_regions, for_question = weight.split([regions.shape[-1], question.shape[-1]], dim=1)
    return F.linear(regions, for_regions) + F.linear(question, for_question, bias)[:, None]  # [B, N, outputs]


def masked_softmax(logits: Tensor, mask: Tensor, dim: int = -1) -> Tensor:
    return logits.masked_fill(~mask, -torch.inf).softmax(dim, dtype=torch.float32)


def dot(items: Tensor, query: Tensor) -> Tensor:
    """[B, N, D] and [B, D] give [B, N]."""
    return (items @ query[..., None])[..., 0]


def weighted_sum(weights: Tensor, items: Tensor) -> Tensor:
    """[B, N] and [B, N, D] give [B, D]."""
    return (weights[:, None] @ items)[:, 0]


class Attention(nn.Module):
    """A logit for each item: a linear layer on FC(item) * FC(question), without ever forming that product."""

    def __init__(self, item_width: int, question_width: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.items = fc(item_width, width)
        self.question = fc(question_width, width)
        self.dropout = Dropout(dropout)
        self.score = NormedLinear(width, 1)

    def forward(self, items: Tensor, question: Tensor) -> Tensor:
        query = self.question(question) * self.score.matrix()  # [B, H]
        return dot(self.dropout(self.items(items)), query) + self.score.bias  # [B, N]


class BatchNorm(nn.Module):
    """Batch norm in which each row counts a given number of times: 0 for padding, N for a row that N regions share."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def centre(self, x: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """`x` less its mean, and what that is to be multiplied by. `counts` has the shape of `x` without its width."""
        if not self.training:
            return x - self.running_mean, self.weight * torch.rsqrt(self.running_var + 1e-5)
        with torch.autocast(x.device.type, enabled=False):
            x, total = x.float(), counts.sum()
            shares = counts.flatten() / total
            mean = shares @ x.flatten(0, -2)
            centred = x - mean
            variance = shares @ (centred * centred).flatten(0, -2)
        with torch.no_grad():
            self.running_mean.lerp_(mean, 0.1)
            self.running_var.lerp_(variance * (total / (total - 1).clamp(min=1)), 0.1)
        return centred, self.weight * torch.rsqrt(variance + 1e-5)

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        return torch.addcmul(self.bias, *self.centre(x, counts))


class Recurrent(nn.Module):
    """A GRU or LSTM over right-padded sequences.

    Packing would cost a GPU a synchronisation and a CPU its batched input product. Instead each direction is a
    one-way layer that meets the padding last.
    """

    def __init__(self, kind: type[nn.GRU | nn.LSTM], inputs: int, width: int, *, both_ways: bool = False) -> None:
        super().__init__()
        self.ahead = kind(inputs, width, batch_first=True)
        self.back = kind(inputs, width, batch_first=True) if both_ways else None

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The state at every position [B, T, width], and the final one [B, width]; both ways are joined."""
        last = mask.sum(1, keepdim=True) - 1  # [B, 1]
        states = _run(self.ahead, x)
        final = _take(states, last)
        if self.back is not None:
            reverse = (last - torch.arange(x.shape[1], device=x.device)) % x.shape[1]  # [B, T], its own inverse
            back = _run(self.back, _take(x, reverse))
            states, final = torch.cat([states, _take(back, reverse)], -1), torch.cat([final, _take(back, last)], -1)
        return states, final[:, 0]


def _run(layer: nn.GRU | nn.LSTM, x: Tensor) -> Tensor:
    # The state stays in float32. A CPU with bfloat16 still multiplies in it, and one without has no such LSTM.
    native = x.is_cpu and choose_dtype("auto", x.device) == torch.bfloat16
    with torch.autocast(x.device.type, enabled=native and torch.is_autocast_enabled("cpu")):
        return layer(x.float())[0]


def _take(x: Tensor, positions: Tensor) -> Tensor:
    return x.gather(1, positions[..., None].expand(-1, -1, x.shape[-1]))
