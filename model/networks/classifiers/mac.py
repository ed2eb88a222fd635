"""MAC (Hudson and Manning 2018): a cell that in turn attends to the question, reads the regions and writes a memory."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from m4c.model.networks.classifiers.base import WORD_WIDTH, Classifier
from m4c.model.networks.classifiers.layers import Recurrent, masked_softmax, weighted_sum
from m4c.model.networks.network import Assets, Batch
from m4c.model.networks.settings import ModelSettings


class Mac(Classifier):
    pretrained_words = False

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        width, self.steps = settings.classifier.width // 2, settings.classifier.reasoning_steps
        self.softmax = True
        self.drop = self.dropout(0.15)
        self.question = Recurrent(nn.LSTM, WORD_WIDTH, width // 2, both_ways=True)
        self.question_dropout = self.dropout(0.08)
        self.stem = nn.Sequential(
            *(self.dropout(0.18), nn.Linear(self.region_width, width), nn.ELU()),
            *(self.dropout(0.18), nn.Linear(width, width), nn.ELU()),
        )
        self.control_in = nn.Linear(width, width)
        self.control_steps = nn.Linear(width, self.steps * width)  # one layer for each step
        self.control_score = nn.Linear(width, 1)
        self.first_memory = nn.Parameter(torch.randn(width))
        self.read_knowledge = nn.Linear(width, width)
        self.read_memory = nn.Linear(width, width)
        self.read_joint = nn.Sequential(nn.Linear(2 * width, width), nn.ELU(), nn.Linear(width, width))
        self.read_score = nn.Linear(width, 1)
        self.write = nn.Linear(2 * width, width)
        self.head_question = nn.Linear(width, width)
        self.head = nn.Sequential(self.dropout(0.15), nn.Linear(2 * width, width), nn.ELU(), self.dropout(0.15))
        self.output = nn.Linear(width, len(assets.vocabulary))
        # With PyTorch's smaller starting weights, the products in `_read` leave its attention flat for a long time.
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                for weight in layer.weight.detach().split(width) if layer is self.control_steps else [layer.weight]:
                    nn.init.xavier_uniform_(weight)
                nn.init.zeros_(layer.bias)

    def logits(self, batch: Batch) -> Tensor:
        words, q = self.question(self.drop(self.words(batch["words"])), batch["word_mask"])  # [B, T, H], [B, H]
        q = self.question_dropout(q)
        knowledge = self.stem(self.regions(batch))  # [B, N, H]

        # No control depends on the memory, so all are computed at once.
        asks = self.control_steps(self.control_in(q).tanh()).unflatten(1, (self.steps, -1))  # [B, steps, H]
        scores = (asks * self.control_score.weight) @ words.mT + self.control_score.bias  # [B, steps, T]
        controls = masked_softmax(scores, batch["word_mask"][:, None]) @ words

        memory = self.first_memory.expand(len(q), -1)  # [B, H]
        kept = self.drop(torch.ones_like(memory))  # one mask for all steps
        keys = None
        for control in controls.unbind(1):
            if keys is None or (self.training and self.drop.p):  # only dropout makes them differ between steps
                keys = self.read_knowledge(self.drop(knowledge))
            weights = masked_softmax(self._read(keys, memory * kept, control), batch["region_mask"])  # [B, N]
            memory = self.write(torch.cat([memory, weighted_sum(weights, knowledge)], -1))
        return self.output(self.head(torch.cat([memory, self.head_question(q)], -1)))

    def _read(self, keys: Tensor, memory: Tensor, control: Tensor) -> Tensor:
        joint = self.read_joint(torch.cat([keys * self.read_memory(self.drop(memory))[:, None], keys], -1))
        return self.read_score(self.drop(F.elu(joint * control[:, None])))[..., 0]
