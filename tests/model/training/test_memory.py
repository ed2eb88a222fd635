"""Training's memory stays level, though each batch has new shapes."""

import subprocess
import sys

from tests.conftest import ROOT

PROGRAM = """
import psutil, torch
from m4c.model.networks.kernels import Linear
from m4c.model.training.memory import bound_kernel_caches

bound_kernel_caches()
layer, sizes = Linear(128, 128), []
for tokens in range(100, 500):
    layer(torch.ones(tokens, 128, requires_grad=True)).sum().backward()
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[-1] - sizes[50]) / 1e6)
"""


def test_new_shapes_do_not_add_up(monkeypatch):
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        monkeypatch.delenv(name, raising=False)
    grown = subprocess.run([sys.executable, "-c", PROGRAM], cwd=ROOT, capture_output=True, check=True).stdout
    assert float(grown) < 30
