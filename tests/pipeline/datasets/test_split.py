import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.datasets.split import held_out


def test_adding_images_moves_none():
    ids = [f"content {number}" for number in range(1010)]
    before, after = held_out(ids[:1000], 0.1), held_out(reversed(ids), 0.1)
    assert after - set(ids[1000:]) == before
    assert 70 < len(before) < 130
    assert held_out(ids, 0.1, seed=1) != after


@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_neither_side_is_ever_empty(share):
    for count in range(2, 30):
        assert 0 < len(held_out([f"{count} {number}" for number in range(count)], share)) < count


def test_copies_of_one_photo_cannot_be_split():
    with pytest.raises(UserError, match="two or more different images"):
        held_out(["same", "same"], 0.5)
