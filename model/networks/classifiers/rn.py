"""The Relation Network (Santoro et al. 2017, as RAMEN's paper has it): one small network over all pairs of regions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import BatchNorm, Recurrent, weighted_sum
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings


class RelationNetwork(Classifier):
    splittable = False

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, half = settings.classifier.width, settings.classifier.width // 2
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width)
        self.pair = nn.Linear(2 * (self.region_width + width), half)
        self.relate = _layers(half, 3)
        self.norm = BatchNorm(half)
        self.head = _layers(half, 2)
        self.output = nn.Linear(half, len(assets.vocabulary))

    def logits(self, batch: Batch) -> Tensor:
        q = self.question(self.words(batch["words"]), batch["word_mask"])[1]  # [B, H]
        regions, mask = self.regions(batch), batch["region_mask"]  # [B, N, V], [B, N]

        # The first layer on [v_i; q; v_j; q] is a sum of parts, which are computed for N regions and not N * N pairs.
        first, first_q, second, second_q = self.pair.weight.split([regions.shape[-1], q.shape[-1]] * 2, dim=1)
        left = F.linear(regions, first) + F.linear(q, first_q + second_q, self.pair.bias)[:, None]
        pairs = (left[:, :, None] + F.linear(regions, second)[:, None]).flatten(1, 2).relu()  # [B, N * N, H / 2]

        real = (mask[:, :, None] & mask[:, None]).flatten(1)
        total = weighted_sum(real.to(pairs.dtype), self.relate(pairs))  # [B, H / 2]
        return self.output(self.head(self.norm(total, torch.ones_like(mask[:, 0]))))


def _layers(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(layer for _ in range(count) for layer in (nn.Linear(width, width), nn.ReLU())))
