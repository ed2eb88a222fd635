"""Keeps a training run's memory level."""

import ctypes
import os
import platform

# oneDNN and PyTorch each keep a kernel for the last 1,024 shapes, and a packed batch's shapes are ever new. Those
# kernels would come to several gigabytes. These sizes hold the shapes of one layer, which the next one shares.
CAPACITIES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16", "LRU_CACHE_CAPACITY": "16"}


def bound_kernel_caches() -> None:
    """Only for commands, and before the first matrix product, which is when the caches are made."""
    for name, size in CAPACITIES.items():
        os.environ.setdefault(name, size)


def release_freed_memory() -> None:
    """Between training and validation, whose arrays have other sizes and would not reuse each other's memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
