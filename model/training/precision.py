"""The precision of matrix products."""

import torch

from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.device import choose_dtype


def training_dtype(settings: TrainSettings, device: torch.device) -> torch.dtype:
    return torch.float16 if settings.precision == "fp16" else choose_dtype(settings.precision, device)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else torch.bfloat16, enabled=reduced)
