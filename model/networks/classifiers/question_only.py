"""The blind baseline: what a network scores from the question's wording alone."""

from collections.abc import Sequence

from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import Recurrent
from m4c.model.networks.network import Assets, Batch, Corpus
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.store.records import Stage


class QuestionOnly(Classifier):
    """RAMEN's question encoder and head, with nothing between them."""

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width = settings.classifier.width
        self.question = Recurrent(nn.GRU, WORD_WIDTH, width // 2, both_ways=True)
        self.head = nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), self.dropout(0.5))
        self.output = nn.Linear(2 * width, len(assets.vocabulary))

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        return ()

    @classmethod
    def sizes(cls, corpus: Corpus) -> dict[str, int]:
        return {"appearance": 0}

    def logits(self, batch: Batch) -> Tensor:
        return self.output(self.head(self.question(self.words(batch["words"]), batch["word_mask"])[1]))
