"""BAN (Kim et al. 2018): bilinear attention maps over region-word pairs, each of which refines the question."""

import torch
from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.counter import OBJECTS, Counter
from m4c.model.networks.classifiers.layers import NormedLinear, Recurrent, fc, masked_softmax
from m4c.model.networks.kernels import Dropout
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings


class Ban(Classifier):
    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        own, width, rate = settings.classifier, settings.classifier.width, self.rate(0.2)
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width)
        self.region_keys = nn.Sequential(fc(self.region_width, 3 * width, rate), self.dropout(0.5))
        self.word_keys = fc(width, 3 * width, rate)
        self.maps = NormedLinear(3 * width, own.glimpses)
        with torch.no_grad():
            self.maps.gain.copy_(self.maps.weight.normal_().norm())
            self.maps.bias.normal_()
        self.counter = Counter() if own.counter else None
        self.glimpses = nn.ModuleList(Glimpse(self.region_width, width, rate, own.counter) for _ in range(own.glimpses))
        self.head = nn.Sequential(fc(width, 2 * width), self.dropout(0.5))
        self.output = NormedLinear(2 * width, len(assets.vocabulary))

    def logits(self, batch: Batch) -> Tensor:
        word_mask, region_mask = batch["word_mask"], batch["region_mask"]  # [B, T], [B, N]
        words = self.question(self.words(batch["words"]), word_mask)[0]  # [B, T, H]
        regions = self.regions(batch)  # [B, N, V]

        keys = self.word_keys(words)  # [B, T, 3H]
        keys = keys[:, None] * self.maps.matrix().to(keys.dtype)[:, None]  # [B, G, T, 3H]
        scores = (keys.flatten(1, 2) @ self.region_keys(regions).mT).unflatten(1, keys.shape[1:3])  # [B, G, T, N]
        scores = (scores + self.maps.bias[:, None, None]).masked_fill(~word_mask[:, None, :, None], -torch.inf)
        pairs = (word_mask[:, :, None] & region_mask[:, None]).flatten(1)[:, None]
        attention = masked_softmax(scores.flatten(2), pairs).view_as(scores).unbind(1)
        counts = self.counter(scores.amax(2), batch["boxes"], region_mask).unbind(1) if self.counter else None

        for index, glimpse in enumerate(self.glimpses):
            words = words + glimpse(regions, words, attention[index], counts[index] if counts else None)[:, None]
        return self.output(self.head((words * word_mask[..., None]).sum(1)))


class Glimpse(nn.Module):
    """What one attention map adds to every word."""

    def __init__(self, region_width: int, width: int, dropout: float, counts: bool) -> None:
        super().__init__()
        self.regions = fc(region_width, width, dropout)
        self.words = fc(width, width, dropout)
        self.project = nn.Sequential(Dropout(dropout), NormedLinear(width, width))
        self.count = fc(OBJECTS + 1, width) if counts else None

    def forward(self, regions: Tensor, words: Tensor, attention: Tensor, count: Tensor | None) -> Tensor:
        joint = ((attention @ self.regions(regions)) * self.words(words)).sum(1)  # [B, H]
        return self.project(joint) + self.count(count) if self.count else self.project(joint)
