"""The joint transformer's inputs: word pieces, and regions of the image (objects, and OCR words)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.batches.batch import Features, Fields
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
        return self.dropout(self.norm(x)).to(compute_dtype(x))


class FieldEmbedding(nn.Module):
    """A question that only the decoder sees: the mean of its word pieces, which is added to every step."""

    def __init__(self, piece_width: int, width: int) -> None:
        super().__init__()
        self.widen = nn.Linear(piece_width, width) if piece_width != width else nn.Identity()
        self.norm = nn.LayerNorm(width, EPSILON)

    def forward(self, fields: Fields, table: Tensor) -> Tensor:
        """`table` is that of the word pieces. -> [questions, width]"""
        return self.norm(self.widen(F.embedding_bag(fields.pieces, table, fields.starts)))


class Standardise(nn.Module):
    """A detector's vectors all point much the same way. Taking that away leaves what tells them apart."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(width))
        self.spread = nn.Buffer(torch.ones(width))

    def measure(self, x: Tensor, alike: bool = True) -> None:
        """Among `alike` channels, a nearly dead one must not be blown up. Others have their own units."""
        spread = x.std(dim=0, correction=0)
        self.mean.copy_(x.mean(dim=0))
        self.spread.copy_(spread + spread.mean() / 4 + 1e-6 if alike else torch.where(spread > 0, spread, 1.0))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.spread


class RegionEmbedding(nn.Module):
    """LN(W [FastText; PHOC; fc7(appearance)]) + LN(W box), each feature of unit length. A width of 0 leaves one out.

    The user's `extra` features are a third term. They may be in any unit, so they are standardised instead.
    """

    def __init__(
        self,
        *,
        width: int,
        appearance: int,
        fc7: int,
        standardise: bool,
        boxes: bool,
        fasttext: int = 0,
        phoc: int = 0,
        extra: int = 0,
    ) -> None:
        super().__init__()
        self.width, self.phoc = width, phoc
        self.fc7 = Linear(appearance, fc7) if appearance and fc7 else None
        seen = fc7 if self.fc7 else appearance
        self.standardise = Standardise(seen) if standardise and seen else nn.Identity()
        features = fasttext + phoc + seen
        self.features = nn.Sequential(Linear(features, width), nn.LayerNorm(width)) if features else None
        self.box = nn.Sequential(nn.Linear(4, width), nn.LayerNorm(width)) if boxes else None
        self.extra = nn.Sequential(Standardise(extra), nn.Linear(extra, width), nn.LayerNorm(width)) if extra else None

    def see(self, appearance: Tensor) -> Tensor:
        return appearance if self.fc7 is None else F.relu(self.fc7(appearance))

    def forward(self, table: Features, rows: Tensor) -> Tensor:
        """Those rows of the table -> [rows, width] in float32"""
        parts = []
        if table.fasttext is not None:
            parts.append(table.fasttext.index_select(0, rows))
        if table.phoc is not None:
            parts.append(unpack_bits(table.phoc.index_select(0, rows), self.phoc).float())
        if table.appearance is not None:
            parts.append(self.standardise(self.see(table.appearance.index_select(0, rows).to(compute_dtype(rows)))))
        x = rows.new_zeros((len(rows), self.width), dtype=torch.float32)
        if self.features is not None:
            x = x + self.features(torch.cat([F.normalize(part, dim=1) for part in parts], dim=1))
        with torch.autocast(rows.device.type, enabled=False):  # bfloat16 would round a box by several pixels
            for block, column in ((self.box, table.boxes), (self.extra, table.extra)):
                if block is not None and column is not None:
                    x = x + block(column.index_select(0, rows))
        return x


def marks(count: int, width: int, spread: float) -> nn.Embedding:
    """A few vectors that are added to the words' embeddings."""
    return nn.Embedding.from_pretrained(torch.randn(count, width) * spread, freeze=False)


def compute_dtype(beside: Tensor) -> torch.dtype:
    """The precision of matrix products on that tensor's device, in which the tokens are kept."""
    device = beside.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32


def unpack_bits(packed: Tensor, bits: int) -> Tensor:
    """The inverse of `np.packbits` along the last axis, done on the device."""
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed.device)
    return (packed[:, :, None] >> shifts & 1).flatten(1)[:, :bits]
