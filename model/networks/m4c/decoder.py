"""The two ends of a decoding step: embedding the previous choice, and scoring the next."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.m4c.transformer import EPSILON, HIDDEN, initialise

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

    def forward(self, choices: Tensor, samples: Tensor, steps: Tensor, vocabulary: Tensor, words: Tensor) -> Tensor:
        """Choices, with the sample and the step of each -> [choices, width]

        `vocabulary` is [entries, width] and `words` [samples, most words, width]. Only the rows in use are normalised.
        """
        first_copy, copied = len(vocabulary), choices >= len(vocabulary)
        entries = F.embedding(choices.clamp(max=first_copy - 1), vocabulary)
        copies = F.embedding(samples * words.shape[1] + (choices - first_copy).clamp(min=0), words.flatten(0, 1))
        content = torch.where(copied[:, None], self.word_norm(copies.float()), self.vocabulary_norm(entries.float()))
        return (content + self.dropout(self.norm(self.position(steps) + self.source(copied.long())))).to(words.dtype)


class Pointer(nn.Module):
    """Scores each OCR word by its match with the decoder's state and, optionally, by how far on it lies."""

    def __init__(self, width: int, settings: M4CSettings) -> None:
        super().__init__()
        self.copying = settings.copying
        self.query = Linear(width, width)
        self.key = Linear(width, width)
        self.distance = Linear(width, 2 * REACH + 1) if settings.follow_order else None

    def forward(self, states: Tensor, keys: Tensor, place: Tensor, copied: Tensor) -> Tensor:
        """The words' scores, [samples, steps, words]. A word that must not be chosen gets `HIDDEN`.

        `place` [samples, words] is the reading order, and -1 where there is no word. `copied` holds the word that each
        earlier choice copied, or a negative number; its last columns go with the steps of `states`.
        """
        scores, hidden = self.match(states, keys), (place < 0)[:, None]
        if self.distance is not None:
            distances, used = _reading_order(place, copied, steps=states.shape[1])
            scores = scores + self.distance(states).float().gather(2, distances.clamp(-REACH, REACH) + REACH)
            hidden = hidden | used
        return scores.masked_fill(hidden if self.copying else torch.ones_like(hidden), HIDDEN)

    def match(self, states: Tensor, keys: Tensor) -> Tensor:
        """states [samples, steps, width] and keys [samples, words, width] -> [samples, steps, words] in float32"""
        queries = self.query(states)
        with torch.autocast(states.device.type, enabled=False):
            return queries.float() @ keys.float().mT * keys.shape[2] ** -0.5


def _reading_order(place: Tensor, copied: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Each word's distance from the last copy, and whether it has been copied. Both are [samples, steps, words]."""
    copied = place.gather(1, copied.clamp(min=0)).masked_fill(copied < 0, -1)
    order = torch.arange(copied.shape[1], device=copied.device)
    earlier = order <= order[-steps:, None]  # [steps, choices]
    last = copied.gather(1, ((order * (copied >= 0))[:, None] * earlier).amax(dim=2))[:, :, None]
    used = ((copied[:, :, None] == place[:, None])[:, None] & earlier[:, :, None]).any(dim=2)
    return (place[:, None] - last) * (last >= 0), used
