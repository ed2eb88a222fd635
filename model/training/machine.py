"""Fits the process to training. Only commands call this: a program that imports m4c keeps its own settings."""

import os

import torch

from m4c.model.training.processes import own_cores
from m4c.pipeline.base.memory import keep_freed_memory

# oneDNN and PyTorch each keep a kernel for the last 1,024 shapes, and a packed batch's shapes are ever new. Those
# kernels would come to several gigabytes. These sizes hold the shapes of one batch, which its layers share.
KERNEL_CACHES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}


def prepare_process() -> None:
    """Call it before the first matrix product, which is when the caches are made."""
    for name, size in KERNEL_CACHES.items():
        os.environ.setdefault(name, size)
    keep_freed_memory()
    torch.set_num_threads(min(torch.get_num_threads(), own_cores()))  # PyTorch does not see a container's quota
