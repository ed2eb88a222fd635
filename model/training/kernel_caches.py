"""Bounds the kernels that a training run on a CPU keeps."""

import os

# oneDNN and PyTorch each keep a kernel for the last 1,024 shapes, and a packed batch's shapes are ever new. Those
# kernels would come to several gigabytes. These sizes hold the shapes of one batch, which its layers share.
CAPACITIES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}


def bound_kernel_caches() -> None:
    """Only for commands, and before the first matrix product, which is when the caches are made."""
    for name, size in CAPACITIES.items():
        os.environ.setdefault(name, size)
