"""The three key styles of Faster R-CNN checkpoints, as torchvision's names and the conventions that go with each."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from m4c.pipeline.stages.regions.checkpoint import Weights, read_weights
from m4c.pipeline.stages.regions.proposals import proposal_counts
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import LONG_SIDE, SHORT_SIDE, noted_conventions


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a checkpoint was trained with, and its tensors do not say."""

    from_detectron: bool  # its ways, in which a box includes its last pixel; else torchvision's
    epsilon: float  # of batch norm
    labels: list[str]  # without the background
    proposals_before_nms: int = 1000
    proposals_after_nms: int = 1000
    proposals: int = 1000
    short_side: int = SHORT_SIDE
    long_side: int = LONG_SIDE
    smallest_anchor: int = 32  # doubles with each level


# The Visual Genome checkpoint has maskrcnn-benchmark's keys, or only their endings if it was converted from Caffe2.
# torchvision's COCO checkpoint predates the nesting of its pyramid's and proposal head's convolutions.
RENAMES = [
    (r"(?:backbone\.body\.)?(?:stem\.)?((?:conv1|bn1|layer\d)\..*)", r"backbone.body.\1"),
    *((rf"(?:backbone\.fpn\.)?fpn_(inner|layer){i + 1}\.(\w+)", rf"backbone.fpn.\1_blocks.{i}.0.\2") for i in range(4)),
    (r"(backbone\.fpn\.\w+_blocks\.\d)\.(\w+)", r"\1.0.\2"),
    (r"rpn\.head\.conv\.(\w+)", r"rpn.head.conv.0.0.\1"),
    (r"(?:roi_heads\.box\.feature_extractor\.)?(fc[67]\.\w+)", r"roi_heads.box_head.\1"),
    (r"(?:roi_heads\.box\.predictor\.)?((?:cls_score|bbox_pred)\.\w+)", r"roi_heads.box_predictor.\1"),
]


def read_rcnn(path: Path, settings: RegionSettings) -> tuple[Weights, Conventions]:
    stored = read_weights(path)
    weights = Weights({_rename(name): tensor for name, tensor in stored.items()}, path)
    classes = len(weights["roi_heads.box_predictor.cls_score.weight"]) - 1
    numbers = [str(number) for number in range(classes)]
    coco = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][1:]
    if any("fpn_inner" in name for name in stored):
        if not any("running_" in name for name in stored):  # Caffe2 keeps only batch norm's scale and shift
            for name in [name for name in weights if re.search(r"(bn\d|downsample\.1)\.weight$", name)]:
                weights[name.replace("weight", "running_mean")] = torch.zeros_like(weights[name])
                weights[name.replace("weight", "running_var")] = torch.ones_like(weights[name])
        counts: dict[str, Any] = proposal_counts(settings)
        own = Conventions(from_detectron=True, epsilon=0, labels=numbers, **counts)
    elif noted := noted_conventions(path):
        noted.pop("genome", None)  # what m4c 0.1 called `from_detectron`
        noted["from_detectron"] = False
        own = Conventions(**noted)
    elif classes == len(coco):
        own = Conventions(from_detectron=False, epsilon=0, labels=coco)
    else:
        own = Conventions(from_detectron=False, epsilon=1e-5, labels=numbers)
    return weights, replace(own, **{key: value for key, value in settings if value and hasattr(own, key)})


def _rename(name: str) -> str:
    for pattern, template in RENAMES:
        if match := re.fullmatch(pattern, name):
            return match.expand(template)
    return name
