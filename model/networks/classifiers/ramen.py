"""RAMEN (Shrestha et al. 2019): fuse each region with the question, project, fuse again, aggregate with a GRU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import BatchNorm, Recurrent, linear_of_pair, weighted_sum
from m4c.model.networks.kernels import Dropout
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings


class Ramen(Classifier):
    splittable = False

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        own, width = settings.classifier, settings.classifier.width
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width // 2, both_ways=True)
        self.question_dropout = Dropout(own.question_dropout)

        # Batch norm treats each column alone, so that of [region; question] is one norm for each part.
        self.region_norm = BatchNorm(self.region_width)
        self.early_norm = BatchNorm(width) if own.early_fusion else None
        self.project = nn.Linear(self.region_width + width * own.early_fusion, width)
        self.residuals = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.projected_norm = BatchNorm(width)

        self.fused_norm = BatchNorm(width)
        self.late_norm = BatchNorm(width) if own.late_fusion else None
        fused = width + width * own.late_fusion
        self.aggregate = Recurrent(nn.GRU, fused, width, both_ways=True) if own.aggregation == "gru" else None
        pooled = 2 * width if self.aggregate else fused
        self.head = nn.Sequential(nn.Linear(pooled, 2 * width), nn.SiLU(), self.dropout(0.5))
        self.output = nn.Linear(2 * width, len(assets.vocabulary))

    def logits(self, batch: Batch) -> Tensor:
        mask = batch["region_mask"]  # [B, N]
        regions_each = mask.sum(1)  # [B]
        q = self.question_dropout(self.question(self.words(batch["words"]), batch["word_mask"])[1])  # [B, H]

        x = F.silu(self._fuse_early(self.regions(batch), mask, q))  # [B, N, H]
        for layer in self.residuals:
            x = F.silu(x + layer(x))
        x = self.fused_norm(self.projected_norm(x, mask), mask)

        if self.late_norm:
            x = torch.cat([x, self.late_norm(q, regions_each)[:, None].expand_as(x)], -1)  # [B, N, 2H]
        pooled = self.aggregate(x, mask)[1] if self.aggregate else weighted_sum(mask / regions_each[:, None], x)
        return self.output(self.head(pooled))

    def _fuse_early(self, regions: Tensor, mask: Tensor, q: Tensor) -> Tensor:
        """Linear(BN([region; q])).

        The regions' scale and shift go into the layer's weights, so no gradient has to flow back to their many rows.
        """
        centred, scale = self.region_norm.centre(regions, mask)
        weight = self.project.weight
        bias = self.project.bias + F.linear(self.region_norm.bias, weight[:, : self.region_width])
        if not self.early_norm:
            return F.linear(centred, weight * scale, bias)
        weight = weight * F.pad(scale, (0, q.shape[1]), value=1.0)
        return linear_of_pair(weight, bias, centred, self.early_norm(q, mask.sum(1)))
