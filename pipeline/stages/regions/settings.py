"""The settings of the `regions` stage, and of `train-detector`."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from m4c.pipeline.base.parts import check_name, with_options
from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages import regions


class RegionSettings(Section):
    detector: str = "detr"
    """detr, frcnn (Faster R-CNN's fc6), detectron2 (any of its R-CNNs; installed separately), none, or your own as
    module:Class."""
    weights: str = ""
    """Weights to download; empty for the first named here. detr: facebook/detr-resnet-50, or another DETR on Hugging
    Face. frcnn: visual-genome (the paper's X-101), coco, or a URL. detectron2: grid-feats-R-50, grid-feats-X-101,
    grid-feats-X-152, or a URL."""
    file: str = ""
    """Local weights, used instead: a checkpoint, or for detr a folder with config.json and model.safetensors."""
    config: str = ""
    """detectron2 only: a config file, or a name in its model zoo. The grid-feats weights need none."""
    max_objects: int = Field(default=100, ge=1, le=2000)
    """How many objects to keep, best first. DETR finds at most 100."""
    short_side: int = Field(default=0, ge=0, le=4096)
    """Images are scaled to this short side; 0 for the weights' own, usually 800. DETR never enlarges an image."""
    long_side: int = Field(default=0, ge=0, le=8192)
    """The scale is lowered to keep the long side within this; 0 for the weights' own, usually 1333."""
    proposals_before_nms: int = Field(default=0, ge=0, le=20000)
    """R-CNNs: candidate boxes on each pyramid level; 0 for the weights' own, usually 1000."""
    proposals_after_nms: int = Field(default=0, ge=0, le=10000)
    """frcnn: boxes kept on each level; 0 for the weights' own, usually 1000."""
    proposals: int = Field(default=0, ge=0, le=10000)
    """R-CNNs: boxes that are classified, over all levels; 0 for the weights' own, usually 1000."""
    grid: int = Field(default=0, ge=0, le=32)
    """Also store the backbone's last map as this many cells a side, for LoRRA (its paper: 14); 0 for none."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto is bf16 where the hardware has it. Cached results of either precision are reused."""

    options: dict[str, Any] = Field(default={})
    """The settings of your own detector."""

    def unused(self) -> set[str]:
        return regions.OPTIONAL_SETTINGS.difference(*(detector.reads for detector in regions.parts(self).values()))

    def completed(self) -> Self:
        return with_options(self, self.detector, regions.parts)

    @field_validator("detector")
    @classmethod
    def _known(cls, name: str) -> str:
        return check_name(name, [*regions.DETECTORS, "none"])

    @model_validator(mode="after")
    def _check_config(self) -> Self:
        if self.config and self.detector in ("detr", "frcnn"):
            raise ValueError("regions.config is a detectron2 config. Set regions.detector=detectron2, or empty it.")
        return self


class DetectorTrainSettings(Section):
    backbone: str = "timm/resnet18.a1_in1k"
    """A timm ResNet with ImageNet weights: its name on Hugging Face, or a folder with its files."""
    short_side: int = Field(default=224, ge=32, le=4096)
    """Images are scaled to this short side, in training and afterwards. Photos with small objects need 600 to 800."""
    pyramid_width: int = Field(default=64, ge=8, le=1024)
    """Channels of the feature pyramid."""
    fc_width: int = Field(default=512, ge=8, le=8192)
    """Width of fc6 and fc7, and so of the stored features."""
    epochs: int = Field(default=6, ge=1)
    """Passes over the training images."""
    batch_size: int = Field(default=2, ge=1)
    """Images in a step."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """AdamW's peak rate."""
    held_out: float = Field(default=0.15, gt=0, lt=1)
    """The share of the images that is kept out of training, to measure AP50."""
    seed: int = Field(default=0, ge=0)
    """Seeds the held-out slice, the new layers and the order of images."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """auto is bf16 where the hardware has it."""
