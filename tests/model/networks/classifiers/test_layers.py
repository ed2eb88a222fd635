import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from m4c.model.networks.classifiers.counter import Counter
from m4c.model.networks.classifiers.layers import BatchNorm, Recurrent, RegionInput
from m4c.model.networks.classifiers.settings import ClassifierSettings
from m4c.model.networks.kernels import Dropout


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_spatial_grid():
    batch = {"appearance": torch.tensor([[[3.0, 4.0]]]), "boxes": torch.tensor([[[0.1, 0.2, 0.5, 0.9]]])}
    vector = RegionInput(ClassifierSettings())(batch)[0, 0]
    assert len(vector) == 2 + 512
    assert vector[:2].tolist() == pytest.approx([0.6, 0.8])
    assert vector[2:][[0, 15, 16, 271, 511]].tolist() == pytest.approx([0.1, 0.5, 0.1, 0.2, 0.9])


@pytest.mark.parametrize("rate", [0.08, 0.2, 0.5, 0.95])
def test_dropout_keeps_its_rate_and_the_mean(rate):
    dropped = Dropout(rate)(torch.ones(501, 1001))
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert Dropout(rate).eval()(torch.ones(9)).all()


def test_batch_norm_is_pytorchs_on_rows_repeated_by_their_counts():
    x, counts = torch.randn(5, 4) * 3 + 1, torch.tensor([2, 0, 1, 3, 1])
    ours, theirs = BatchNorm(4), nn.BatchNorm1d(4)
    for training in (True, False):
        result = ours.train(training)(x, counts).repeat_interleave(counts, 0)
        torch.testing.assert_close(result, theirs.train(training)(x.repeat_interleave(counts, 0)))


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_recurrent_is_pytorchs_on_packed_sequences(kind):
    ours, theirs = Recurrent(kind, 3, 4, both_ways=True), kind(3, 4, batch_first=True, bidirectional=True)
    theirs.load_state_dict(ours.ahead.state_dict() | {f"{k}_reverse": v for k, v in ours.back.state_dict().items()})
    x, lengths = torch.randn(3, 6, 3), torch.tensor([6, 4, 1])
    mask = torch.arange(6) < lengths[:, None]
    packed, final = theirs(pack_padded_sequence(x, lengths, batch_first=True))
    states, last = ours(x, mask)
    torch.testing.assert_close(states[mask], pad_packed_sequence(packed, batch_first=True)[0][mask])
    torch.testing.assert_close(last, torch.cat([*(final if kind is nn.GRU else final[0])], -1))


def test_the_counter_counts_a_duplicate_box_once():
    left, right, unattended = [0, 0, 0.3, 1], [0.6, 0, 1, 1], [0.4, 0, 0.5, 1]
    boxes, logits = torch.tensor([[left, left, right, unattended]]), torch.tensor([[[30.0, 30, 30, -30]]])
    count = Counter()(logits, boxes, torch.ones(1, 4, dtype=torch.bool))
    assert count[0, 0].tolist() == pytest.approx([0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0], abs=1e-3)
