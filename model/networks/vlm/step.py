"""One pass of SmolVLM's text decoder as one module, which a GPU runs as it is and a CPU runs converted.

The caller keeps the keys and values of earlier tokens, and says which token may see which. So one pass can try several
continuations of one text, and forgetting a token costs nothing.
"""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

ATTENTION = "m4c_given_past"


class Step(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.text, self.head, self.image_token = model.model.text_model, model.lm_head, model.config.image_token_id
        AttentionInterface.register(ATTENTION, _attend)
        self.text.set_attn_implementation(ATTENTION)

    def forward(
        self,
        ids: Tensor,  # [new]
        image: Tensor,  # [new, width]: read where the id is the image token's
        positions: Tensor,  # [new]
        mask: Tensor,  # [new, past + new]: added to the attention's scores
        past: Tensor,  # [2 * layers, key heads, past, head width]: each layer's keys, then its values
        wanted: Tensor,  # [some] rows among the new
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities of what follows each wanted row, and the new tokens' keys and values."""
        words = self.text.embed_tokens(ids)
        hidden = torch.where((ids == self.image_token)[:, None], image.to(words.dtype), words)[None]
        angles = self.text.rotary_emb(hidden, positions[None])
        earlier, kept = past.split(1), list[Tensor]()
        mask = mask.to(words.dtype).repeat(self.text.layers[0].self_attn.num_key_value_groups, 1)[None, None]
        for layer in self.text.layers:
            hidden = layer(hidden, attention_mask=mask, position_embeddings=angles, earlier=earlier, kept=kept)
        scores = self.head(self.text.norm(hidden.index_select(1, wanted)))[0]
        return scores.float().log_softmax(-1), torch.cat(kept)


def _attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, *, earlier: Any, kept: list[Tensor], **_: Any
) -> tuple[Tensor, None]:
    """Attention over the past and the new tokens. Heads that share keys are stacked, so that no key is repeated."""
    kept += [key, value]
    keys = torch.cat([earlier[2 * layer.layer_idx], key], 2)  # [1, key heads, past + new, head width]
    values = torch.cat([earlier[2 * layer.layer_idx + 1], value], 2)
    stacked = query.reshape(1, layer.config.num_key_value_heads, -1, layer.head_dim)
    mixed = nn.functional.scaled_dot_product_attention(stacked, keys, values, mask)
    return mixed.reshape(1, layer.config.num_attention_heads, -1, layer.head_dim).transpose(1, 2), None
