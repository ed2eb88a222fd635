"""BERT's transformer on packed sequences.

A batch is one [tokens, width] matrix without padding. Only attention needs rows, and a `Grid` says where each token
sits in them. Short samples share a row, and the mask keeps them apart.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.batches.rows import BRANCH, Grid, aligned

EPSILON = 1e-12
HIDDEN = -10000.0  # added to a logit that must not be chosen
# Not cuDNN's, with which training on these masks ran into values that are not finite.
KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass
class Cache:
    """Each layer's keys and values, one row a sample, with a spare column for each decoding step."""

    layers: list[Tensor]  # each [2, samples, heads, length + steps, width / heads]
    mask: Tensor  # [samples, 1, 1, length + steps]
    length: int  # of the inputs

    def keep(self, samples: Tensor) -> None:
        for depth, layer in enumerate(self.layers):  # one at a time, so that the whole cache never exists twice
            self.layers[depth] = layer[:, samples]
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

    def forward(self, x: Tensor, rows: Grid | None, key_values: Tensor, mask: Tensor) -> Tensor:
        """`x` [tokens, width] attends to `key_values`. Without `rows`, each token is a row of its own."""
        query = self.query(x)
        if rows is None:
            attended = self.attend(query[:, None], key_values, mask)[:, 0]
        else:
            attended = rows.collect(self.attend(rows.spread(query), key_values, mask))
        # A GPU's autocast gives norms in float32, which would double the bytes that the next operation reads.
        x = self.attention_norm(x + self.dropout(self.attention_out(attended))).to(x.dtype)
        return self.norm(x + self.dropout(self.contract(F.gelu(self.expand(x))))).to(x.dtype)

    def split(self, key_values: Tensor) -> Tensor:
        """[rows, length, 2 * width] -> [2, rows, heads, length, width / heads]"""
        return key_values.unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def attend(self, query: Tensor, key_values: Tensor, mask: Tensor) -> Tensor:
        query = query.unflatten(2, (self.heads, -1)).transpose(1, 2)  # [rows, heads, length, width / heads]
        key, value = key_values
        # On a CPU the fused kernel is the slower. Choosing it is a switch for the whole process, which answering
        # must leave alone.
        if query.is_cuda and self.training:
            with sdpa_kernel(KERNELS):
                attended = F.scaled_dot_product_attention(query, key, value, mask, self.attention_dropout.p)
        else:
            weights = (query * query.shape[3] ** -0.5 @ key.mT).add_(mask).softmax(dim=3)
            attended = self.attention_dropout(weights) @ value
        return attended.transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    def __init__(self, depth: int, *sizes: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        width, heads, feed_forward = sizes
        self.layers: Any = nn.ModuleList(
            Layer(width, heads, feed_forward, dropout, attention_dropout) for _ in range(depth)
        )
        self.apply(initialise)

    def forward(self, x: Tensor, rows: Grid, read: Grid | None = None, cache: list[Tensor] | None = None) -> Tensor:
        """With `read`, the last layer computes and returns only that many tokens from the end of `x`."""
        queries, mask = rows, prefix_mask(rows, rows, x.dtype)
        for depth, layer in enumerate(self.layers, 1):
            key_values = layer.split(rows.spread(layer.key_value(x)))
            key_values = key_values.contiguous() if x.is_cpu else key_values
            if cache is not None:
                cache.append(key_values)
            if read is not None and depth == len(self.layers):
                x, queries, mask = x[len(x) - len(read.slots) :], read, prefix_mask(read, rows, x.dtype)
            x = layer(x, queries, key_values, mask)
        return x

    def kept_numbers(self, rows: Grid) -> int:
        """Each layer's states, its feed-forward part's, and the attention weights (thrice, with their dropout)."""
        layer, cells = self.layers[0], rows.sample.numel()
        states = len(rows.slots) * (7 * layer.expand.in_features + 2 * layer.expand.out_features)
        weights = cells * rows.sample.shape[1] * layer.heads * (3 if layer.attention_dropout.p else 1)
        return len(self.layers) * (states + 3 * cells * layer.expand.in_features + weights)

    def encode(self, x: Tensor, rows: Grid, read: Grid, steps: int) -> tuple[Tensor, Cache]:
        """`forward` on the inputs alone, keeping their keys and values for that many decoding steps."""
        layers: list[Tensor] = []
        states, spare = self(x, rows, read, layers), aligned(steps)
        mask = F.pad(torch.where(rows.sample < 0, HIDDEN, 0.0), (0, spare), value=HIDDEN).to(x.dtype)
        layers = [F.pad(layer, (0, 0, 0, spare)).contiguous() for layer in layers]
        return states, Cache(layers, mask[:, None, None], length=rows.sample.shape[1])

    def step(self, x: Tensor, cache: Cache, step: Tensor) -> Tensor:
        """One decoding step, [samples, width]. No input sees the decoder, so their keys and values still hold."""
        column = cache.length + step
        cache.mask.index_fill_(3, column, 0)
        for layer, key_values in zip(self.layers, cache.layers, strict=True):
            key_values.index_copy_(3, column, layer.split(layer.key_value(x)[:, None]))
            x = layer(x, None, key_values, cache.mask)
        return x


def prefix_mask(queries: Grid, keys: Grid, dtype: torch.dtype) -> Tensor:
    """A token sees its own sample's inputs, and its own answer's steps up to itself. [rows, 1, queries, keys]"""
    back = queries.step[:, :, None] - keys.step[:, None]
    earlier = (back >= 0) & ((back < BRANCH // 2) | (keys.step[:, None] == 0))
    sees = (queries.sample[:, :, None] == keys.sample[:, None]) & earlier
    return torch.where(sees, 0.0, HIDDEN).to(dtype)[:, None]


def initialise(module: nn.Module) -> None:
    """BERT's starting weights."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear):
        nn.init.zeros_(module.bias)
