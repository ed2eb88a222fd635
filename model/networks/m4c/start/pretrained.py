"""Reads a BERT-like encoder's files, and gives its tensors our names."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

from m4c.pipeline.base.download import hub_file
from m4c.pipeline.base.errors import UserError

# Our name, then BERT's and DistilBERT's.
LAYER = {
    "query": ("attention.self.query", "attention.q_lin"),
    "key": ("attention.self.key", "attention.k_lin"),
    "value": ("attention.self.value", "attention.v_lin"),
    "attention_out": ("attention.output.dense", "attention.out_lin"),
    "attention_norm": ("attention.output.LayerNorm", "sa_layer_norm"),
    "expand": ("intermediate.dense", "ffn.lin1"),
    "contract": ("output.dense", "ffn.lin2"),
    "norm": ("output.LayerNorm", "output_layer_norm"),
}


@dataclass(frozen=True)
class Encoder:
    name: str

    def _file(self, name: str) -> str:
        path = Path(self.name, name) if Path(self.name).is_dir() else hub_file(self.name, name)
        if not path.is_file():
            raise UserError(f"The text encoder {self.name} has no {name}. Choose another, or save it in that form.")
        return str(path)

    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_file(self._file("tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def config(self) -> dict[str, Any]:
        with open(self._file("config.json"), "rb") as file:
            config = json.load(file)
        if config.get("model_type") not in ("bert", "distilbert", "roberta", "xlm-roberta"):
            raise UserError(f"{self.name} is a {config.get('model_type')} model. Choose a BERT, DistilBERT or RoBERTa.")
        return {
            "sizes": [
                config.get("hidden_size") or config["dim"],
                config.get("num_attention_heads") or config["n_heads"],
                config.get("intermediate_size") or config["hidden_dim"],
            ],
            "layers": config.get("num_hidden_layers") or config["n_layers"],
            "pieces": config["vocab_size"],
            "positions": config["max_position_embeddings"],
            "first_position": 2 if "roberta" in config["model_type"] else 0,
        }

    def weights(self) -> dict[str, Tensor]:
        path = self._file("model.safetensors")
        try:
            tensors = load_file(path)
        except SafetensorError as error:
            raise UserError(f"{path} is damaged or cut short ({error}). Delete it and fetch it again.") from None
        weights = {}
        for name, tensor in tensors.items():
            name = re.sub(r"^(bert|distilbert|roberta)\.", "", name).replace("transformer.layer", "encoder.layer")
            weights[name.replace(".gamma", ".weight").replace(".beta", ".bias")] = tensor
        return weights


def embedding_weights(bert: Mapping[str, Tensor], first_position: int = 0) -> dict[str, Tensor]:
    """The state of a `TextEmbedding`. An encoder with fewer than two segments has them alike."""
    positions = bert["embeddings.position_embeddings.weight"]
    segments = bert.get("embeddings.token_type_embeddings.weight", torch.zeros_like(positions[:1]))
    return {
        "piece.weight": bert["embeddings.word_embeddings.weight"],
        "position.weight": positions[first_position:],
        "segment.weight": segments[[0, -1]],
        "norm.weight": bert["embeddings.LayerNorm.weight"],
        "norm.bias": bert["embeddings.LayerNorm.bias"],
    }


def layer_weights(bert: Mapping[str, Tensor], layers: range) -> dict[str, Tensor]:
    """The state of a `Transformer` made of those layers."""
    style = 1 if "encoder.layer.0.attention.q_lin.weight" in bert else 0
    weights: dict[str, Tensor] = {}
    for ours, theirs in enumerate(layers):
        for kind in ("weight", "bias"):
            parts = {name: bert[f"encoder.layer.{theirs}.{names[style]}.{kind}"] for name, names in LAYER.items()}
            parts["key_value"] = torch.cat([parts.pop("key"), parts.pop("value")])
            weights |= {f"layers.{ours}.{name}.{kind}": tensor for name, tensor in parts.items()}
    return weights
