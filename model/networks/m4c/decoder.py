"""The two ends of a decoding step: embedding the previous choice, and scoring the next."""

import torch
from torch import Tensor, nn

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.transformer import EPSILON, initialise

REACH = 4  # the pointer tells distances apart up to this many words, either way


class PreviousChoice(nn.Module):
    """A vocabulary word is its row of the classifier; a copied word is its own embedding."""

    def __init__(self, steps: int, width: int, dropout: float) -> None:
        super().__init__()
        self.position = nn.Embedding(steps, width)
        self.source = nn.Embedding(2, width)
        self.vocabulary_norm = nn.LayerNorm(width, EPSILON)
        self.word_norm = nn.LayerNorm(width, EPSILON)
        self.norm = nn.LayerNorm(width, EPSILON)
        self.dropout = Dropout(dropout)
        self.apply(initialise)

    def forward(self, rows: Tensor, words: Tensor, copied: Tensor, steps: Tensor) -> Tensor:
        """`rows` and `words` are [choices, width]; `copied` says which of the two each choice is."""
        content = torch.where(copied[:, None], self.word_norm(words.float()), self.vocabulary_norm(rows.float()))
        return content + self.dropout(self.norm(self.position(steps) + self.source(copied.long())))


class Pointer(nn.Module):
    """Scores each OCR word by its match with the decoder's state and, optionally, by how far on it lies."""

    def __init__(self, width: int, follow_order: bool) -> None:
        super().__init__()
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.distance = Linear(width, 2 * REACH + 1) if follow_order else None

    def forward(self, states: Tensor, keys: Tensor, distances: Tensor) -> Tensor:
        """states [samples, steps, width], keys [samples, words, width], distances and result [samples, steps, words]"""
        queries = self.query(states)
        with torch.autocast(states.device.type, enabled=False):
            scores = queries.float() @ keys.float().mT * keys.shape[2] ** -0.5
        if self.distance:
            scores = scores + self.distance(states).float().gather(2, distances.clamp(-REACH, REACH) + REACH)
        return scores
