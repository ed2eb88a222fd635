"""BAN's counting module (Zhang et al. 2018): counts attended regions, and overlapping ones only once."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OBJECTS = 10
SEGMENTS = 16


class Counter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Eight monotone piecewise-linear maps of [0, 1], at first the identity. The published model holds sixteen.
        self.maps = nn.Parameter(F.pad(torch.ones(16, SEGMENTS), (1, 0)))

    def forward(self, logits: Tensor, boxes: Tensor, mask: Tensor) -> Tensor:
        """Region logits [B, G, N], boxes [B, N, 4] and the region mask [B, N] give a soft one-hot count [B, G, 11]."""
        steps = self.maps.abs() / self.maps.abs().sum(1, keepdim=True)
        levels, slopes = steps.cumsum(1).unbind(), F.pad(steps[:, 1:], (0, 1)).unbind()

        def f(which: int, x: Tensor) -> Tensor:
            x = x * SEGMENTS
            segment, shape = x.detach().long().clamp(0, SEGMENTS), (*x.shape[:-1], -1)
            level, slope = (table[which].expand(shape).gather(-1, segment) for table in (levels, slopes))
            return torch.addcmul(level, slope, x - segment)

        logits, best = logits.float().masked_fill(~mask[:, None], -torch.inf).topk(min(OBJECTS, mask.shape[1]))
        a = logits.sigmoid()  # [B, G, K]
        real = logits.isfinite().float()
        real_pairs = real[..., None] * real[..., None, :]  # [B, G, K, K]
        relevance = a[..., None] * a[..., None, :]
        distance = 1 - _overlaps(boxes.take_along_dim(best.flatten(1)[..., None], 1).unflatten(1, best.shape[1:]))

        # How many proposals are like each one: as attended to, and with the same edges to all others.
        edges = f(3, relevance) * f(4, distance)
        same_edge = f(2, 1 - (edges[..., None] - edges[..., None, :]).abs().flatten(-2))  # [B, G, K, K * K]
        # A sum of logarithms, since the backward pass of `prod` waits for the GPU.
        same_edges = (same_edge.clamp(min=1e-20).log() * real[..., None]).sum(-2).exp().view_as(edges)
        alike = f(2, 1 - (a[..., None] - a[..., None, :]).abs()) * same_edges
        copies = (alike * real[..., None, :]).sum(-1) + (1 - real)  # [B, G, K]

        between = f(0, relevance) * f(1, distance) * real_pairs / (copies[..., None] * copies[..., None, :])
        count = (between.sum((-2, -1)) + (f(0, a * a) * real / copies).sum(-1) + 1e-20).sqrt()  # [B, G]
        bins = torch.arange(OBJECTS + 1, device=count.device)
        one_hot = (1 - (count.clamp(max=OBJECTS)[..., None] - bins).abs()).relu()

        sure_of_attention = ((f(5, a) - 0.5).abs() * real).sum(-1) / real.sum(-1)
        sure_of_overlap = ((f(6, distance) - 0.5).abs() * real_pairs).sum((-2, -1)) / real_pairs.sum((-2, -1))
        return one_hot * f(7, sure_of_attention + sure_of_overlap)[..., None]


def _overlaps(boxes: Tensor) -> Tensor:
    """Intersection over union of every pair: [..., K, 4] gives [..., K, K]."""
    one, other = boxes[..., None, :], boxes[..., None, :, :]
    shared = (one[..., 2:].minimum(other[..., 2:]) - one[..., :2].maximum(other[..., :2])).clamp(min=0).prod(-1)
    area = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0).prod(-1)
    return shared / (area[..., None] + area[..., None, :] - shared + 1e-12)
