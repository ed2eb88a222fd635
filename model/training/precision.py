"""The precision of matrix products."""

import torch

from m4c.model.networks.network import Network
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.device import choose_dtype


def training_dtype(settings: TrainSettings, network: Network, device: torch.device) -> torch.dtype:
    """Cards such as the T4 and the V100 have fast float16 but no bfloat16."""
    if settings.precision == "fp16":
        return torch.float16
    dtype = choose_dtype(settings.precision, device)
    older_card = settings.precision == "auto" and dtype == torch.float32 and device.type == "cuda"
    if older_card and network.fits_float16 and torch.cuda.get_device_capability(device) >= (7, 0):
        return torch.float16
    return dtype


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else torch.bfloat16, enabled=reduced)
