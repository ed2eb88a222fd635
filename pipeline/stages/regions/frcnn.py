"""Faster R-CNN with a feature pyramid: fc6 of objects and of words, from one backbone pass."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.models.detection._utils import BoxCoder
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import FeaturePyramidNetwork, box_area, nms, remove_small_boxes
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from m4c.pipeline.stages.regions.pooling import pack, roi_align
from m4c.pipeline.stages.regions.rcnn_files import read_rcnn
from m4c.pipeline.stages.regions.resnet import IMAGENET_DEVIATION, IMAGENET_MEAN, ResNet, same_on_any_threads
from m4c.pipeline.stages.regions.selection import best_distinct, best_per_class
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import weights_file
from m4c.pipeline.store.records import Regions

BGR_MEAN = (102.9801, 115.9465, 122.7717)
RATIOS = (0.5, 1.0, 2.0)  # an anchor's height over its width
BINS = 7


class FasterRcnn:
    def __init__(self, settings: RegionSettings, device: torch.device, dtype: torch.dtype) -> None:
        weights, self.rules = read_rcnn(weights_file(settings), settings)
        self.settings, self.device = settings, device
        # Added to a box, this makes its sides plain differences of its corners.
        self.last_pixel = torch.tensor([0, 0, 1, 1], device=device) * float(self.rules.from_detectron)
        self.backbone = ResNet(weights, "backbone.body.", epsilon=self.rules.epsilon, device=device, dtype=dtype)
        width = len(weights["rpn.head.conv.0.0.weight"])
        fc_width = len(weights["roi_heads.box_head.fc6.weight"])
        classes = len(self.rules.labels) + 1
        self.pyramid = weights.fill(
            lambda: FeaturePyramidNetwork(self.backbone.widths, width, LastLevelMaxPool()), "backbone.fpn."
        )
        self.rpn = weights.fill(lambda: RPNHead(width, len(RATIOS)), "rpn.head.")
        self.head = weights.fill(lambda: TwoMLPHead(width * BINS**2, fc_width), "roi_heads.box_head.")
        self.predictor = weights.fill(lambda: FastRCNNPredictor(fc_width, classes), "roi_heads.box_predictor.")
        self._fc7 = {name: tensor.float().numpy().copy() for name, tensor in self.head.fc7.state_dict().items()}

        # Pooled boxes come with their channels last, so fc6's columns are put in that order once.
        self.head.fc6.weight.data = self.head.fc6.weight.view(fc_width, width, -1).mT.flatten(1)
        # Scores and box offsets stay in float32: bf16 would tie many of them.
        for module in (self.rpn.cls_logits, self.rpn.bbox_pred, self.predictor):
            module.to(device, torch.float32)
        for module in (self.pyramid, self.rpn.conv, self.head):
            module.to(device, dtype, memory_format=torch.channels_last)
        same_on_any_threads(self.pyramid)
        same_on_any_threads(self.rpn)

    def artefacts(self) -> dict[str, dict[str, np.ndarray]]:
        return {"fc7": self._fc7}

    @torch.inference_mode()
    def detect(self, image: Image.Image, word_boxes: np.ndarray) -> Regions:
        pixels, scale = self.prepare(image)
        size = (pixels.shape[-1], pixels.shape[-2])
        last_map, levels = self.encode(pixels)
        proposals = self.propose(levels, size)
        fc6 = self.fc6(levels, proposals)
        fc7 = self.head.fc7(fc6).relu_().float()
        scores = self.predictor.cls_score(fc7).softmax(-1)[:, 1:]  # class 0 is the background
        if (
            self.rules.from_detectron
        ):  # the paper keeps proposals as they are, and compares them in the image's own pixels
            extent = proposals.new_tensor(image.size * 2) * scale
            best, confidence = best_per_class(proposals / scale + self.last_pixel, scores, self.settings.max_objects)
            boxes, classes, appearance = proposals[best], scores[best].argmax(-1), fc6[best]
        else:
            extent = proposals.new_tensor(size * 2)
            refined = BoxCoder((10, 10, 5, 5)).decode_single(self.predictor.bbox_pred(fc7), proposals)
            refined = refined.unflatten(1, (-1, 4))[:, 1:]  # [proposals, classes, 4]
            boxes, classes, confidence = best_distinct(refined, scores, size, self.settings.max_objects)
            appearance = self.fc6(levels, boxes)
        words = torch.tensor(word_boxes, dtype=torch.float32, device=self.device) * extent
        return pack(
            boxes=boxes / extent,
            labels=[self.rules.labels[number] for number in classes.tolist()],
            scores=confidence,
            appearance=appearance,
            word_appearance=self.fc6(levels, words),
            size=image.size,
            last_map=last_map[..., : math.ceil(size[1] / 32), : math.ceil(size[0] / 32)],
            grid=self.settings.grid,
        )

    def prepare(self, image: Image.Image) -> tuple[Tensor, float]:
        """The normalised, resized image as [1, 3, height, width], and its scale."""
        short, long = sorted(image.size)
        scale = self.rules.short_side / short
        if round(scale * long) > self.rules.long_side:
            scale = self.rules.long_side / long
        pixels = torch.from_numpy(np.array(image)).to(self.device).float()  # [height, width, 3]
        if self.rules.from_detectron:
            pixels = pixels.flip(-1) - pixels.new_tensor(BGR_MEAN)
            size = [max(1, round(side * scale)) for side in pixels.shape[:2]]
            steps = [scale, scale]  # as in OpenCV: the scale itself, not the ratio of the rounded sizes
        else:
            pixels = (pixels / 255 - pixels.new_tensor(IMAGENET_MEAN)) / pixels.new_tensor(IMAGENET_DEVIATION)
            size, steps = [max(1, int(side * scale)) for side in pixels.shape[:2]], []
        planes = pixels.permute(2, 0, 1)[:, None]  # for three channels at once, torch picks a kernel by the threads
        return torch.ops.aten.upsample_bilinear2d(planes, size, False, *steps).transpose(0, 1), scale

    def encode(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The backbone's last map, and the pyramid's levels at strides 4 to 64."""
        height, width = pixels.shape[-2:]
        maps = self.backbone(F.pad(pixels, (0, -width % 32, 0, -height % 32)))[1:]
        return maps[-1], list(self.pyramid({str(i): features for i, features in enumerate(maps)}).values())

    def propose(self, levels: list[Tensor], size: tuple[int, int]) -> Tensor:
        """The likeliest boxes of all levels, best first, in pixels of the resized image, whose size is `size`."""
        padded = (levels[0].shape[-1] * 4, levels[0].shape[-2] * 4)
        limit = self.last_pixel.new_tensor([side - 1 for side in padded] * 2 if self.rules.from_detectron else size * 2)
        found = []
        for level, features in enumerate(levels):
            hidden = self.rpn.conv(features).float()
            logits = self.rpn.cls_logits(hidden).permute(0, 2, 3, 1).flatten()  # by row, column and ratio
            offsets = self.rpn.bbox_pred(hidden).permute(0, 2, 3, 1).reshape(-1, 4)
            logits, best = logits.topk(min(self.rules.proposals_before_nms, len(logits)))
            anchors = self.anchors(level, best, features.shape[-2:], padded)
            boxes = BoxCoder((1, 1, 1, 1)).decode_single(offsets[best], anchors + self.last_pixel) - self.last_pixel
            boxes = boxes.clamp(min=0).minimum(limit)
            if not self.rules.from_detectron:
                solid = remove_small_boxes(boxes, 1e-3)
                boxes, logits = boxes[solid], logits[solid]
            kept = nms(boxes + self.last_pixel, logits, 0.7)[: self.rules.proposals_after_nms]
            found.append((boxes[kept], logits[kept]))
        boxes, logits = (torch.cat(parts) for parts in zip(*found, strict=True))
        return boxes[logits.argsort(descending=True, stable=True)[: self.rules.proposals]]

    def anchors(self, level: int, numbers: Tensor, cells: torch.Size, padded: tuple[int, int]) -> Tensor:
        """The anchors with these numbers, counted by row, column and ratio."""
        ratios, side = torch.tensor(RATIOS), self.rules.smallest_anchor << level
        if self.rules.from_detectron:
            stride = 4 << level
            strides = (stride, stride)
            widths = (stride / ratios.sqrt()).round()
            half = (torch.stack([widths, (widths * ratios).round()], -1) * side / stride - 1) / 2
            shapes = torch.cat([-half, half], -1) + (stride - 1) / 2
        else:
            strides = (padded[0] // cells[1], padded[1] // cells[0])
            half = (torch.stack([1 / ratios.sqrt(), ratios.sqrt()], -1) * side / 2).round()
            shapes = torch.cat([-half, half], -1)
        cell, ratio = numbers // len(RATIOS), numbers % len(RATIOS)
        x, y = cell % cells[1] * strides[0], cell // cells[1] * strides[1]
        return shapes.to(self.device)[ratio] + torch.stack([x, y, x, y], -1)

    def fc6(self, levels: list[Tensor], boxes: Tensor) -> Tensor:
        """Each box pooled from the level that suits its size, through fc6 and its ReLU."""
        sides = box_area(boxes + self.last_pixel).clamp(min=0).sqrt()
        suited = (2 + torch.log2(sides / 224 + 1e-6)).floor().clamp(0, 3)
        pooled = levels[0].new_empty(len(boxes), BINS, BINS, levels[0].shape[1])
        for level, features in enumerate(levels[:4]):
            rows = (suited == level).nonzero()[:, 0]
            start, end = (boxes[rows] / (4 << level)).split(2, -1)
            pooled[rows] = roi_align(features, torch.cat([start, end.maximum(start + 1)], -1), bins=BINS, samples=2)
        return self.head.fc6(pooled.flatten(1)).relu_()
