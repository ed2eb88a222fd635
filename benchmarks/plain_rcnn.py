"""The Visual Genome Faster R-CNN as MMF runs it: float32, one backbone pass for objects and another for words,
and NMS class by class. Its state dict has the released checkpoint's keys.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import FrozenBatchNorm2d, box_area, nms, roi_align

FULL_SIZE = {
    "stem_channels": 64,
    "groups": 64,
    "blocks": [3, 4, 23, 3],
    "stage_channels": [256, 512, 1024, 2048],
    "fpn_channels": 512,
    "fc_dim": 2048,
    "classes_with_background": 1601,
    "min_side": 800,
    "max_side": 1333,
    "pre_nms_per_level": 1000,
    "post_nms_per_level": 1000,
    "proposals": 1000,
    "objects": 100,
}


def named(**layers: nn.Module) -> Any:
    return nn.Sequential(OrderedDict(layers))


class Block(nn.Module):
    def __init__(self, given: int, width: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(given, width, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, stride, 1, groups=groups, bias=False)
        self.conv3 = nn.Conv2d(width, width, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = (FrozenBatchNorm2d(width, eps=0) for _ in range(3))
        self.downsample = nn.Sequential()
        if given != width:
            self.downsample = nn.Sequential(nn.Conv2d(given, width, 1, stride, bias=False), FrozenBatchNorm2d(width, 0))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


class PlainRcnn(nn.Module):
    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        self.sizes = sizes
        given, wide, fc = sizes["stem_channels"], sizes["fpn_channels"], sizes["fc_dim"]
        stem = named(conv1=nn.Conv2d(3, given, 7, 2, 3, bias=False), bn1=FrozenBatchNorm2d(given, eps=0))
        self.backbone = named(body=named(stem=stem), fpn=named())
        for i, (count, width) in enumerate(zip(sizes["blocks"], sizes["stage_channels"], strict=True), 1):
            first = Block(given, width, 1 if i == 1 else 2, sizes["groups"])
            rest = (Block(width, width, 1, sizes["groups"]) for _ in range(count - 1))
            self.backbone.body.add_module(f"layer{i}", nn.Sequential(first, *rest))
            self.backbone.fpn.add_module(f"fpn_inner{i}", nn.Conv2d(width, wide, 1))
            self.backbone.fpn.add_module(f"fpn_layer{i}", nn.Conv2d(wide, wide, 3, padding=1))
            given = width
        conv, classes = nn.Conv2d(wide, wide, 3, padding=1), sizes["classes_with_background"]
        self.rpn = named(head=named(conv=conv, cls_logits=nn.Conv2d(wide, 3, 1), bbox_pred=nn.Conv2d(wide, 12, 1)))
        extractor = named(fc6=nn.Linear(wide * 49, fc), fc7=nn.Linear(fc, fc))
        predictor = named(cls_score=nn.Linear(fc, classes), bbox_pred=nn.Linear(fc, classes * 4))
        self.roi_heads = named(box=named(feature_extractor=extractor, predictor=predictor))
        self.last_pixel = nn.Buffer(torch.tensor([0.0, 0, 1, 1]), persistent=False)

    def randomise(self) -> None:
        """Seeded weights under which activations neither die out nor blow up, and scores differ."""
        torch.manual_seed(0)
        for name, weight in self.state_dict().items():
            if weight.ndim > 1:
                nn.init.kaiming_normal_(weight, nonlinearity="linear" if "fpn" in name else "relu")
            elif name.endswith("bn3.weight"):
                weight.fill_(0.2)
        self.backbone.body.stem.conv1.weight.data /= 60  # pixels are not divided by their deviation
        self.rpn.head.bbox_pred.weight.data /= 50
        self.rpn.head.cls_logits.weight.data /= 10
        self.roi_heads.box.predictor.cls_score.weight.data /= 5

    @torch.inference_mode()
    def objects(self, image: Image.Image) -> tuple[Tensor, Tensor]:
        """Boxes in the image's pixels, and their fc6."""
        levels, scale = self.encode(image)
        proposals = self.propose([*levels, levels[-1][..., ::2, ::2]])
        fc6, head = self.fc6(levels, proposals), self.roi_heads.box
        scores = head.predictor.cls_score(head.feature_extractor.fc7(fc6).relu_()).softmax(-1)
        boxes, confidence = proposals / scale, scores.new_zeros(len(scores))
        for column in scores.T[1:]:
            kept = nms(boxes + self.last_pixel, column, 0.5)
            confidence[kept] = confidence[kept].maximum(column[kept])
        best = confidence.argsort(descending=True)[: self.sizes["objects"]]
        return boxes[best].cpu(), fc6[best].cpu()

    @torch.inference_mode()
    def words(self, image: Image.Image, boxes: np.ndarray) -> Tensor:
        levels, scale = self.encode(image)
        return self.fc6(levels, self.last_pixel.new_tensor(boxes * (image.size * 2)) * scale).cpu()

    def encode(self, image: Image.Image) -> tuple[list[Tensor], float]:
        scale = self.sizes["min_side"] / min(image.size)
        if round(scale * max(image.size)) > self.sizes["max_side"]:
            scale = self.sizes["max_side"] / max(image.size)
        x = torch.from_numpy(np.array(image)).flip(-1) - torch.tensor([102.9801, 115.9465, 122.7717])
        height, width = round(image.height * scale), round(image.width * scale)
        x = torch.ops.aten.upsample_bilinear2d(x.permute(2, 0, 1)[None], (height, width), False, scale, scale)
        x = F.pad(x, (0, -width % 32, 0, -height % 32)).contiguous().to(self.last_pixel.device)
        stem, *stages = self.backbone.body
        maps = [F.max_pool2d(stem(x).relu_(), 3, 2, 1)]
        for stage in stages:
            maps.append(stage(maps[-1]))
        levels: list[Tensor] = []
        for i in (4, 3, 2, 1):
            inner = getattr(self.backbone.fpn, f"fpn_inner{i}")(maps[i])
            x = inner + F.interpolate(x, scale_factor=2) if levels else inner
            levels.insert(0, getattr(self.backbone.fpn, f"fpn_layer{i}")(x))
        return levels, scale

    def propose(self, levels: list[Tensor]) -> Tensor:
        limit = self.last_pixel.new_tensor(levels[0].shape[:1:-1] * 2) * 4 - 1
        ratios, found = self.last_pixel.new_tensor([0.5, 1, 2]), []
        for level, features in enumerate(levels):
            hidden, stride = self.rpn.head.conv(features).relu_(), 4 << level
            scores = self.rpn.head.cls_logits(hidden).permute(0, 2, 3, 1).flatten().sigmoid()
            offsets = self.rpn.head.bbox_pred(hidden).permute(0, 2, 3, 1).reshape(-1, 4)
            widths = (stride / ratios.sqrt()).round()
            half = torch.stack([widths, (widths * ratios).round()], -1) * 4
            cells = torch.cartesian_prod(*(torch.arange(side).to(limit) for side in features.shape[2:]))
            centres = (cells.flip(-1)[:, None] + 0.5) * stride
            anchors = torch.cat([centres - half, centres + half], -1).view(-1, 4)
            scores, best = scores.topk(min(self.sizes["pre_nms_per_level"], len(scores)))
            boxes = BoxCoder((1, 1, 1, 1)).decode_single(offsets[best], anchors[best]) - self.last_pixel
            boxes = boxes.clamp(min=0).minimum(limit)
            kept = nms(boxes + self.last_pixel, scores, 0.7)[: self.sizes["post_nms_per_level"]]
            found.append((boxes[kept], scores[kept]))
        boxes, scores = (torch.cat(parts) for parts in zip(*found, strict=True))
        return boxes[scores.argsort(descending=True)[: self.sizes["proposals"]]]

    def fc6(self, levels: list[Tensor], boxes: Tensor) -> Tensor:
        suited = (4 + torch.log2(box_area(boxes + self.last_pixel).sqrt() / 224 + 1e-6)).floor().clamp(2, 5)
        pooled = boxes.new_zeros(len(boxes), levels[0].shape[1], 7, 7)
        for level, features in enumerate(levels, 2):
            pooled[suited == level] = roi_align(features, [boxes[suited == level]], 7, 2**-level, 2)
        return self.roi_heads.box.feature_extractor.fc6(pooled.flatten(1)).relu_()
