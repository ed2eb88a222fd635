"""UpDn (Anderson et al. 2018, as Hu et al. implement it): the question attends once to the regions."""

from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import Attention, NormedLinear, Recurrent, fc, masked_softmax, weighted_sum
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings


class UpDn(Classifier):
    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width = settings.classifier.width
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width)
        self.attention = Attention(self.region_width, width, width, self.rate(0.2))
        self.from_regions = fc(self.region_width, width)
        self.from_question = fc(width, width)
        self.head = nn.Sequential(fc(width, 2 * width), self.dropout(0.5))
        self.output = NormedLinear(2 * width, len(assets.vocabulary))

    def logits(self, batch: Batch) -> Tensor:
        q = self.question(self.words(batch["words"]), batch["word_mask"])[1]  # [B, H]
        regions = self.regions(batch)  # [B, N, V]
        weights = masked_softmax(self.attention(regions, q), batch["region_mask"])  # [B, N]
        joint = self.from_regions(weighted_sum(weights, regions)) * self.from_question(q)
        return self.output(self.head(joint))
