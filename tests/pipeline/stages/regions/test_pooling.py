import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.stages.regions.pooling import roi_align


def test_a_box_on_a_ramp_gives_the_centres_of_its_bins():
    ramp = torch.arange(10.0).expand(1, 1, 10, 10)
    pooled = roi_align(ramp, torch.tensor([[1.0, 1, 5, 3]]), bins=2, samples=2)
    assert pooled[0, :, :, 0].tolist() == [[2, 4], [2, 4]]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.integers(1, 12), st.integers(1, 12), st.integers(1, 7), st.integers(1, 3), st.integers(0, 6), st.integers(0, 99)
)
def test_it_is_torchvisions_roi_align(height, width, bins, samples, count, seed):
    torch.manual_seed(seed)
    features = torch.randn(1, 3, height, width)
    start = torch.rand(count, 2) * 16 - 4  # some lie partly or wholly outside
    boxes = torch.cat([start, start + 1 + torch.rand(count, 2) * 10], -1)
    expected = torchvision.ops.roi_align(features, [boxes], bins, sampling_ratio=samples).permute(0, 2, 3, 1)
    torch.testing.assert_close(roi_align(features, boxes, bins=bins, samples=samples), expected, atol=1e-4, rtol=0)
