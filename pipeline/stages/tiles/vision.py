"""SmolVLM's vision encoder as one module, which a GPU runs as it is and a CPU runs converted."""

from typing import Any

import torch
from torch import Tensor, nn


class Vision(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        vision = model.model.vision_model
        self.patches, self.positions = vision.embeddings.patch_embedding, vision.embeddings.position_embedding
        self.encoder, self.norm, self.connector = vision.encoder, vision.post_layernorm, model.model.connector

    def forward(self, pixels: Tensor) -> Tensor:
        """From [tiles, side, side, 3] uint8 to [tiles, 64, width]. Tiles are never padded, so they need no mask."""
        planes = (pixels.permute(0, 3, 1, 2).to(torch.float32) / 127.5 - 1).to(self.positions.weight.dtype)
        patches = self.patches(planes).flatten(2).transpose(1, 2) + self.positions.weight  # [tiles, 1024, 768]
        return self.connector(self.norm(self.encoder(inputs_embeds=patches).last_hidden_state))
