"""DETR (Carion et al. 2020): its boxes, and RoIAlign on its backbone.

Runs Hugging Face's checkpoint on plain torch, since importing transformers and timm takes longer than twenty images.
"""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.regions.checkpoint import Weights, read_weights
from m4c.pipeline.stages.regions.pooling import pack, roi_align
from m4c.pipeline.stages.regions.resnet import IMAGENET_DEVIATION, IMAGENET_MEAN, ResNet
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import LONG_SIDE, SHORT_SIDE, detr_files
from m4c.pipeline.store.records import Regions

BACKBONE = "model.backbone.conv_encoder.model."
STRIDES = (4, 4, 8, 16, 32)
SUPPORTED = {"model_type": "detr", "dilation": False, "position_embedding_type": "sine", "activation_function": "relu"}


class Detr:
    def __init__(self, settings: RegionSettings, device: torch.device, dtype: torch.dtype) -> None:
        config_file, weights_file = detr_files(settings)
        config, weights = _read_config(config_file), read_weights(weights_file)
        self.settings, self.device = settings, device
        self.labels = config["id2label"]
        self.backbone = ResNet(weights, BACKBONE, epsilon=1e-5, device=device, dtype=dtype)
        self.transformer = Transformer(weights, config, device, dtype)

    def artefacts(self) -> dict[str, dict[str, np.ndarray]]:
        return {}

    @torch.inference_mode()
    def detect(self, image: Image.Image, word_boxes: np.ndarray) -> Regions:
        pixels = self.prepare(image)
        maps = self.backbone(pixels)
        logits, centred = self.transformer(maps[-1])
        scores, classes = logits.softmax(-1)[:, :-1].max(-1)  # the last class is "no object"
        best = scores.argsort(descending=True, stable=True)[: self.settings.max_objects]
        centres, sizes = centred[best].chunk(2, -1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)

        height, width = pixels.shape[-2:]
        extent = boxes.new_tensor([width, height, width, height])
        words = torch.tensor(word_boxes, dtype=torch.float32, device=self.device).clamp(0, 1) * extent
        # A word is thinner than a cell of the last map. Its colour and strokes are in the early maps, and what it is
        # written on in the later ones. Each part gets unit length, so that none drowns the others.
        parts = [average(features, words, stride) for features, stride in zip(maps[:-1], STRIDES, strict=False)]
        return pack(
            boxes=boxes,
            labels=[self.labels.get(str(number), str(number)) for number in classes[best].tolist()],
            scores=scores[best],
            appearance=average(maps[-1], boxes * extent, STRIDES[-1]),
            word_appearance=torch.cat([F.normalize(part) for part in parts], -1),
            size=image.size,
            last_map=maps[-1],
            grid=self.settings.grid,
        )

    def prepare(self, image: Image.Image) -> Tensor:
        """The normalised image, [1, 3, height, width]. Enlarging a small one would only cost time."""
        short_side, long_side = self.settings.short_side or SHORT_SIDE, self.settings.long_side or LONG_SIDE
        scale = min(1, short_side / min(image.size), long_side / max(image.size))
        width, height = (max(1, round(side * scale)) for side in image.size)
        pixels = torch.from_numpy(np.array(image.resize((width, height), Image.Resampling.BILINEAR))).to(self.device)
        rows = pixels.view(height, -1).float()  # whole rows at a time: broadcasting over three channels is slow
        mean, deviation = rows.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION]).repeat(1, width) * 255
        rows.sub_(mean).div_(deviation)
        return rows.view(1, height, width, 3).permute(0, 3, 1, 2)


def average(features: Tensor, boxes: Tensor, stride: int) -> Tensor:
    """The mean of a 7x7 RoIAlign with two samples a bin. A map's cell i is centred on pixel i * stride."""
    return roi_align(features, (boxes - 0.5) / stride, bins=1, samples=14).flatten(1).float()


class Transformer:
    """Products run in the chosen precision. The residual stream, its norms and the two heads stay in float32."""

    def __init__(self, weights: Weights, config: dict, device: torch.device, dtype: torch.dtype) -> None:
        self.config = config
        self.weights = Weights({}, weights.path)
        for name, tensor in weights.items():
            if not name.startswith(BACKBONE):
                exact = "norm" in name or "embeddings" in name or not name.startswith("model.")
                self.weights[name] = tensor.to(device, torch.float32 if exact else dtype)
        with torch.inference_mode():  # a missing tensor must stop the run now, not fail every image
            self(torch.zeros(1, weights["model.input_projection.weight"].shape[1], 1, 1, device=device))

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Class logits [queries, classes + 1], and boxes [queries, 4] as centre and size."""
        memory = self.linear("model.input_projection", features[0].flatten(1).T).float()  # [cells, width]
        places = sine_positions(features.shape[2], features.shape[3], memory.shape[-1], memory.device)
        for i in range(self.config["encoder_layers"]):
            at, placed = f"model.encoder.layers.{i}.", memory + places
            memory = self.attend(at + "self_attn", memory, placed, placed, memory, "encoder")
            memory = self.feed_forward(at, memory)

        queries = self.weights["model.query_position_embeddings.weight"]
        x, placed = torch.zeros_like(queries), memory + places
        for i in range(self.config["decoder_layers"]):
            at = f"model.decoder.layers.{i}."
            x = self.attend(at + "self_attn", x, x + queries, x + queries, x, "decoder")
            x = self.attend(at + "encoder_attn", x, x + queries, placed, memory, "decoder")
            x = self.feed_forward(at, x)
        x = self.norm("model.decoder.layernorm", x)
        boxes = self.linear("bbox_predictor.layers.0", x).relu()
        boxes = self.linear("bbox_predictor.layers.1", boxes).relu()
        return self.linear("class_labels_classifier", x), self.linear("bbox_predictor.layers.2", boxes).sigmoid()

    def attend(self, at: str, x: Tensor, query: Tensor, key: Tensor, value: Tensor, half: str) -> Tensor:
        heads = self.config[f"{half}_attention_heads"]
        query, key, value = (
            self.linear(f"{at}.{name}_proj", rows).view(1, len(rows), heads, -1).transpose(1, 2)  # [1, heads, rows, -1]
            for name, rows in zip("qkv", (query, key, value), strict=True)
        )
        mixed = F.scaled_dot_product_attention(query, key, value)[0].transpose(0, 1).flatten(1)
        return self.norm(f"{at}_layer_norm", x + self.linear(f"{at}.out_proj", mixed))

    def feed_forward(self, at: str, x: Tensor) -> Tensor:
        return self.norm(at + "final_layer_norm", x + self.linear(at + "fc2", self.linear(at + "fc1", x).relu_()))

    def linear(self, at: str, x: Tensor) -> Tensor:
        weight = self.weights[at + ".weight"].flatten(1)
        return F.linear(x.to(weight.dtype), weight, self.weights[at + ".bias"])

    def norm(self, at: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weights[at + ".weight"], self.weights[at + ".bias"])


def sine_positions(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """[cells, channels]: sines and cosines of the row, then of the column, each as an angle up to a full turn."""
    quarter = channels // 4
    periods = 10000 ** (torch.arange(quarter, device=device) / quarter)

    def waves(length: int) -> Tensor:
        angles = (torch.arange(1, length + 1, device=device) / (length + 1e-6) * 2 * torch.pi)[:, None] / periods
        return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)

    return torch.cat([waves(height).repeat_interleave(width, 0), waves(width).repeat(height, 1)], -1)


def _read_config(path: Path) -> dict:
    try:
        config = json.loads(path.read_bytes())
        supported = all(config[key] == value for key, value in SUPPORTED.items())
    except (ValueError, KeyError, TypeError):
        supported = False
    if not supported:
        raise UserError(f"{path} is not the config of a DETR with {SUPPORTED}. Use one like facebook/detr-resnet-50.")
    return config
