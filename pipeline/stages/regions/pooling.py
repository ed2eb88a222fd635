"""Pools boxes from a feature map, and packs a detector's findings into a record."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from m4c.pipeline.store.records import Regions


def roi_align(features: Tensor, boxes: Tensor, *, bins: int, samples: int) -> Tensor:
    """RoIAlign of a [1, channels, height, width] map, as [boxes, bins, bins, channels].

    `boxes` are in cells, with a cell's centre at a whole number. Each bin is a weighted sum of a few cells, which is
    what `embedding_bag` computes: on a channels-last map, many times faster than torchvision's kernel, and in bf16 too.
    """
    _, channels, height, width = features.shape
    if not len(boxes):
        return features.new_zeros(0, bins, bins, channels)
    rows, row_weights = _taps(boxes[:, 1], boxes[:, 3], height, bins, samples)  # [boxes, bins, 2 * samples]
    columns, column_weights = _taps(boxes[:, 0], boxes[:, 2], width, bins, samples)
    cells = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
    weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
    table = features[0].permute(1, 2, 0).reshape(-1, channels)  # [cells, channels]
    bag = 4 * samples**2
    pooled = F.embedding_bag(cells.view(-1, bag), table, per_sample_weights=weights.view(-1, bag).to(table), mode="sum")
    return pooled.view(len(boxes), bins, bins, channels)


def _taps(start: Tensor, end: Tensor, length: int, bins: int, samples: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the two cells around each sample point of each bin, and their shares of that bin."""
    steps = (torch.arange(bins * samples, device=start.device) + 0.5).view(bins, samples) / (bins * samples)
    points = start[:, None, None] + (end - start)[:, None, None] * steps  # [boxes, bins, samples]
    share = ((points >= -1) & (points <= length)) / samples  # points well outside the map count as zero
    points = points.clamp(0, length - 1)
    below = points.long()
    above = (below + 1).clamp(max=length - 1)
    return torch.cat([below, above], -1), torch.cat([share * (1 - points + below), share * (points - below)], -1)


def pack(
    *,
    boxes: Tensor,
    labels: list[str],
    scores: Tensor,
    appearance: Tensor,
    word_appearance: Tensor,
    size: tuple[int, int],
    last_map: Tensor,
    grid: int,
) -> Regions:
    """`boxes` are fractions of the image. `last_map` covers the image and none of its padding."""
    cells = F.adaptive_avg_pool2d(last_map.float(), grid)[0].flatten(1).T if grid else None  # [grid * grid, channels]
    return Regions(
        boxes=boxes.float().clamp(0, 1).cpu().numpy(),
        labels=labels,
        scores=scores.float().cpu().numpy(),
        appearance=_half(appearance),
        word_appearance=_half(word_appearance),
        size=size,
        grid=None if cells is None else _half(cells),
    )


def _half(features: Tensor) -> np.ndarray:
    largest = torch.finfo(torch.float16).max
    return features.float().clamp(-largest, largest).half().contiguous().cpu().numpy()
