"""BERT's transformer on packed sequences.

A batch is one [tokens, width] matrix without padding. Only attention needs rows, so `Rows` says where each token sits
in them. Short samples share a row, and the mask keeps them apart.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from m4c.model.networks.kernels import Dropout, Linear

EPSILON = 1e-12
HIDDEN = -10000.0  # added to a logit that must not be chosen
# Not cuDNN's, with which training on these masks ran into values that are not finite.
KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Rows:
    slots: Tensor  # [tokens]: row * length + column
    sample: Tensor  # [rows, length]: whose token sits there; -1 for none
    step: Tensor  # [rows, length]: 0 for question, objects and words; t + 1 for decoding step t

    def spread(self, x: Tensor) -> Tensor:
        """[tokens, width] -> [rows, length, width]"""
        rows = x.new_zeros(self.sample.numel(), x.shape[1]).index_copy_(0, self.slots, x)
        return rows.unflatten(0, self.sample.shape)

    def collect(self, rows: Tensor) -> Tensor:
        """[rows, length, width] -> [tokens, width]"""
        return rows.flatten(0, 1).index_select(0, self.slots)

    def mask(self, keys: "Rows", dtype: torch.dtype) -> Tensor:
        """The prefix mask: a token sees its own sample's inputs, and the decoding steps up to its own."""
        sees = (self.sample[:, :, None] == keys.sample[:, None]) & (self.step[:, :, None] >= keys.step[:, None])
        return torch.where(sees, 0.0, HIDDEN).to(dtype)[:, None]  # [rows, 1, length, keys' length]


@dataclass
class Cache:
    """Each layer's keys and values, one row a sample, with a spare column for each decoding step."""

    layers: list[Tensor]  # each [2, samples, heads, length + steps, width / heads]
    mask: Tensor  # [samples, 1, 1, length + steps]
    column: int  # where the next step goes

    def keep(self, samples: Tensor) -> None:
        self.layers = [layer[:, samples] for layer in self.layers]
        self.mask = self.mask[samples]


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_dropout = Dropout(attention_dropout)
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.attention_out = Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, EPSILON)
        self.expand = Linear(width, feed_forward)
        self.contract = Linear(feed_forward, width)
        self.norm = nn.LayerNorm(width, EPSILON)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, rows: Rows | None, key_values: Tensor, mask: Tensor) -> Tensor:
        """`x` [tokens, width] attends to `key_values`. Without `rows`, each token is a row of its own."""
        query = self.query(x)
        if rows is None:
            attended = self.attend(query[:, None], key_values, mask)[:, 0]
        else:
            attended = rows.collect(self.attend(rows.spread(query), key_values, mask))
        x = self.attention_norm(x + self.dropout(self.attention_out(attended)))
        return self.norm(x + self.dropout(self.contract(F.gelu(self.expand(x)))))

    def split(self, key_values: Tensor) -> Tensor:
        """[rows, length, 2 * width] -> [2, rows, heads, length, width / heads]"""
        return key_values.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def attend(self, query: Tensor, key_values: Tensor, mask: Tensor) -> Tensor:
        query = query.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [rows, heads, length, width / heads]
        key, value = key_values
        if query.is_cpu:  # there the fused kernel is the slower, most of all backwards and for one query
            weights = (query * query.shape[3] ** -0.5 @ key.mT).add_(mask).softmax(dim=3)
            attended = self.attention_dropout(weights) @ value
        else:
            dropout = self.attention_dropout.p if self.training else 0.0
            with sdpa_kernel(KERNELS):
                attended = F.scaled_dot_product_attention(query, key, value, mask, dropout)
        return attended.transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    def __init__(self, depth: int, *sizes: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        width, heads, feed_forward = sizes
        self.layers: Any = nn.ModuleList(
            Layer(width, heads, feed_forward, dropout, attention_dropout) for _ in range(depth)
        )
        self.apply(initialise)

    def forward(self, x: Tensor, rows: Rows, read: Rows | None = None, cache: list[Tensor] | None = None) -> Tensor:
        """With `read`, the last layer computes and returns only that many tokens from the end of `x`."""
        queries, mask = rows, rows.mask(rows, x.dtype)
        for layer in self.layers:
            key_values = layer.split(rows.spread(layer.key_value(x)))
            key_values = key_values.contiguous() if x.is_cpu else key_values
            if cache is not None:
                cache.append(key_values)
            if read is not None and layer is self.layers[-1]:
                x, queries, mask = x[len(x) - len(read.slots) :], read, read.mask(rows, x.dtype)
            x = layer(x, queries, key_values, mask)
        return x

    def step(self, x: Tensor, cache: Cache) -> Tensor:
        """One decoding step, [samples, width]. No input sees the decoder, so their keys and values still hold."""
        cache.mask[..., cache.column] = 0
        for layer, key_values in zip(self.layers, cache.layers, strict=True):
            key_values[:, :, :, cache.column, None] = layer.split(layer.key_value(x)[:, None])
            x = layer(x, None, key_values, cache.mask)
        cache.column += 1
        return x


def initialise(module: nn.Module) -> None:
    """BERT's starting weights."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear):
        nn.init.zeros_(module.bias)
