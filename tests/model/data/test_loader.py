"""Batches on their way through worker processes."""

import os

import pytest
import torch

from m4c.model.data import loader
from m4c.model.data.parcel import Parcel
from m4c.pipeline.base.device import usable_cores

CPU = torch.device("cpu")


def make(step):
    numbers = torch.arange(step, step + 30_000)
    return [
        {"flags": numbers[:3] > 1, "nested": {"half": numbers.view(2, -1).T.half()}, "none": numbers[:0], "count": 7}
    ]


@pytest.mark.parametrize(("free", "shared"), [(10**9, True), (10**5, False)])
def test_batches_that_shared_memory_has_no_room_for_go_through_a_pipe(monkeypatch, capsys, free, shared):
    monkeypatch.setattr(loader, "worker_count", lambda device: 2)
    monkeypatch.setattr(loader, "free_shared_memory", lambda: free)
    for step, batches in zip(range(3, 8), loader.prefetched(make, range(3, 8), CPU), strict=True):
        torch.testing.assert_close(batches, make(step), rtol=0, atol=0)
        assert batches[0]["flags"].is_shared() == shared
    assert capsys.readouterr().err.count("--shm-size") == (not shared)


def test_a_batch_without_tensors_survives():
    assert Parcel.of({"prompts": ["a"]}, 0).open(CPU, None) == {"prompts": ["a"]}


def test_workers_keep_within_the_affinity_mask():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert loader.worker_count(torch.device("cuda")) == 0
    finally:
        os.sched_setaffinity(0, allowed)
    assert loader.worker_count(torch.device("cuda")) == min(loader.MOST_WORKERS, usable_cores() - 1)
