import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from torchvision.ops import nms

from m4c.pipeline.stages.regions.selection import best_distinct, best_per_class
from tests.detectors import GOLDEN


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.integers(1, 60), st.integers(1, 9), st.integers(1, 70), st.integers(0, 99))
def test_all_classes_at_once_is_one_class_at_a_time(proposals, classes, count, seed):
    torch.manual_seed(seed)
    start = torch.rand(proposals, 2) * 10
    boxes = torch.cat([start, start + 10 + torch.rand(proposals, 2) * 10], -1)
    scores = (torch.randn(proposals, classes + 1) * 3).softmax(-1)[:, 1:]
    confidence = torch.zeros(proposals)
    for column in scores.T:
        kept = nms(boxes, column, 0.5)
        confidence[kept] = confidence[kept].maximum(column[kept])
    expected = confidence.argsort(descending=True, stable=True)[:count]
    best, found = best_per_class(boxes, scores, count)
    assert best.tolist() == expected.tolist()
    assert found.tolist() == confidence[expected].tolist()


def test_an_overlap_of_exactly_one_half_survives():
    stored = load_file(GOLDEN / "expected.safetensors")
    best, confidence = best_per_class(
        stored["nms.boxes"] + torch.tensor([0, 0, 1, 1]), stored["nms.scores"][:, None], 7
    )
    assert sorted(best[confidence > 0].tolist()) == stored["nms.keep"].tolist()


def test_an_object_of_doubtful_class_appears_once():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 10, 10], [20, 20, 40, 40]])[:, None]
    scores = torch.tensor([[0.5, 0.4], [0.2, 0.6], [0.1, 0.7]])
    kept, classes, chance = best_distinct(boxes, scores, (30, 35), 5)
    assert kept.tolist() == [[0, 0, 10, 10], [20, 20, 30, 35]]
    assert classes.tolist() == [0, 1]
    assert chance.tolist() == pytest.approx([0.9, 0.8])
