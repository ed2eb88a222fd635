"""The joint transformer's inputs: word pieces, and regions of the image (objects, and OCR words)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.transformer import EPSILON, initialise


class TextEmbedding(nn.Module):
    """BERT's embedding of a word piece. Segment 0 is the question and segment 1 the OCR words."""

    def __init__(self, pieces: int, piece_width: int, positions: int, width: int, dropout: float) -> None:
        super().__init__()
        self.piece = nn.Embedding(pieces, piece_width)
        self.widen = nn.Linear(piece_width, width) if piece_width != width else nn.Identity()
        self.position = nn.Embedding(positions, width)
        self.segment = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width, EPSILON)
        self.dropout = Dropout(dropout)
        self.apply(initialise)

    def forward(self, pieces: Tensor) -> Tensor:
        """[3, tokens] of id, position and segment -> [tokens, width]"""
        ids, positions, segments = pieces
        x = self.widen(self.piece(ids)) + self.position(positions) + self.segment(segments)
        return self.dropout(self.norm(x))


class Standardise(nn.Module):
    """A detector's vectors all point much the same way. Taking that away leaves what tells them apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))

    def measure(self, x: Tensor) -> None:
        spread = x.std(dim=0, correction=0)
        self.mean.copy_(x.mean(dim=0))
        self.spread.copy_(spread + spread.mean() / 4 + 1e-6)  # a channel that is nearly dead must not be blown up

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread


class RegionEmbedding(nn.Module):
    """LN(W [spelling; fc7(appearance)]) + LN(W box), each feature of unit length. A width of 0 leaves a part out."""

    def __init__(self, *, spelling: int, appearance: int, fc7: int, boxes: bool, width: int, standardise: bool) -> None:
        super().__init__()
        self.width = width
        self.fc7 = Linear(appearance, fc7) if appearance and fc7 else None
        seen = fc7 if self.fc7 else appearance
        self.standardise = Standardise(seen) if standardise and seen else nn.Identity()
        features = spelling + seen
        self.features = nn.Sequential(Linear(features, width), nn.LayerNorm(width)) if features else None
        self.box = nn.Sequential(nn.Linear(4, width), nn.LayerNorm(width)) if boxes else None

    def see(self, appearance: Tensor) -> Tensor:
        return F.relu(self.fc7(appearance)) if self.fc7 else appearance

    def forward(self, spelling: list[Tensor], appearance: Tensor | None, boxes: Tensor) -> Tensor:
        """Each is [regions, its own width] -> [regions, width]"""
        parts = list(spelling)
        if appearance is not None:
            parts.append(self.standardise(self.see(appearance)))
        x = boxes.new_zeros(len(boxes), self.width)
        if self.features:
            x = x + self.features(torch.cat([F.normalize(part, dim=1) for part in parts], dim=1))
        if self.box:
            with torch.autocast(boxes.device.type, enabled=False):  # bfloat16 would round a box by several pixels
                x = x + self.box(boxes)
        return x


def unpack_bits(packed: Tensor, bits: int) -> Tensor:
    """The inverse of `np.packbits` along the last axis, done on the device."""
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed.device)
    return (packed[:, :, None] >> shifts & 1).flatten(1)[:, :bits]
