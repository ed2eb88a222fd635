"""Runs the text decoder, and keeps the keys and values of the tokens that it has read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from m4c.pipeline.base.identity import code_digest
from m4c.pipeline.stages.tiles.int8 import Int8Module
from m4c.pipeline.stages.tiles.smolvlm import SmolVlm

CHUNK = 256  # a long text is read this many tokens at a time, which skips most of the masked attention
ROOM = 128  # free slots after the tokens read, so that a few more need no copy of all the keys and values
HIDDEN = -1e9  # added to the score of a token that must not be seen


@dataclass(frozen=True)
class Past:
    """Keys and values. Adding to one writes into its free slots, so only its latest extension stays valid."""

    slots: Tensor  # [2 * layers, key heads, slots, head width]
    used: int = 0

    def plus(self, new: Tensor) -> "Past":
        used, slots = self.used + new.shape[2], self.slots
        if used > slots.shape[2]:
            slots = slots.new_zeros(*slots.shape[:2], used + ROOM, slots.shape[3])
            slots[:, :, : self.used] = self.slots[:, :, : self.used]
        slots[:, :, self.used : used] = new
        return Past(slots, used)


@dataclass(frozen=True)
class Decoder:
    step: Callable[..., Sequence[Tensor]]  # as `Step.forward`
    nothing: Past
    width: int
    image_token: int

    @classmethod
    def in_8_bits(cls, vlm: SmolVlm, threads: int) -> Self:
        nothing, width = _no_past(vlm), vlm.config["text_config"]["hidden_size"]

        def build() -> Any:
            from m4c.model.networks.vlm.step import Step

            layers, heads, _, head_width = nothing.shape
            return Step(vlm.load()), [  # an example's length of 1 would be taken as fixed
                (torch.arange(3), [-1]),
                (torch.zeros(3, width), [-1, width]),
                (torch.arange(3), [-1]),
                (torch.zeros(3, 7), [-1, -1]),
                (torch.zeros(layers, heads, 4, head_width), [layers, heads, -1, head_width]),
                (torch.arange(2), [-1]),
            ]

        module = Int8Module("text decoder", [vlm.digests(), code_digest("m4c.model.networks.vlm.step")], build, threads)

        def step(*inputs: Tensor) -> list[Tensor]:
            return [torch.from_numpy(output) for output in module(*(tensor.numpy() for tensor in inputs))]

        return cls(step, Past(nothing), width, vlm.config["image_token_id"])

    @classmethod
    def with_torch(cls, vlm: SmolVlm, device: torch.device, dtype: torch.dtype) -> Self:
        from m4c.model.networks.vlm.step import Step

        module = Step(vlm.load()).to(device)
        for parameter in module.parameters():  # the buffer of rotary frequencies must stay float32
            parameter.data = parameter.data.to(dtype)
        return cls(
            lambda *inputs: module(*(tensor.to(device) for tensor in inputs)),
            Past(_no_past(vlm).to(device, dtype)),
            vlm.config["text_config"]["hidden_size"],
            vlm.config["image_token_id"],
        )

    def read(self, ids: Sequence[int], tiles: Tensor) -> Past:
        """Read the start of a prompt. The rows of `tiles` stand in for its image tokens, in order."""
        tokens, image, past = torch.tensor(ids), torch.zeros(len(ids), self.width), self.nothing.slots
        image[tokens == self.image_token] = tiles.float().reshape(-1, self.width)
        for start in range(0, len(ids), CHUNK):
            rows = torch.arange(start, min(start + CHUNK, len(ids)))
            sees = torch.arange(-1, int(rows[-1]) + 1) <= rows[:, None]
            sees[:, 0] = False  # the one slot of `nothing`
            _, new = self.step(tokens[rows], image[rows], rows, _mask(sees), past, rows[:1] * 0)
            past = torch.cat([past, new], 2)
        return Past(past[:, :, :0]).plus(past[:, :, 1:])

    def extend(
        self, past: Past, ids: Sequence[int], positions: Sequence[int], sees: Tensor, wanted: Sequence[int]
    ) -> tuple[Tensor, Past]:
        """The log-probabilities after each wanted token. `sees` is [new, past.used + new]: who attends to whom."""
        free = sees.new_zeros(len(ids), past.slots.shape[2] - past.used)
        mask = _mask(torch.cat([sees[:, : past.used], free, sees[:, past.used :]], 1))
        image = torch.zeros(len(ids), self.width)
        scores, new = self.step(
            torch.tensor(ids), image, torch.tensor(positions), mask, past.slots, torch.tensor(wanted)
        )
        return scores.cpu(), past.plus(new)


def _no_past(vlm: SmolVlm) -> Tensor:
    """One free slot, since OpenVINO takes no empty input."""
    text = vlm.config["text_config"]
    return torch.zeros(2 * text["num_hidden_layers"], text["num_key_value_heads"], 1, text["head_dim"])


def _mask(sees: Tensor) -> Tensor:
    return torch.where(sees, 0.0, HIDDEN)
