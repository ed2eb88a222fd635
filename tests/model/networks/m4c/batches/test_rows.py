"""Where packed tokens sit."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.model.networks.m4c.batches.rows import lay_out, share_rows

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@seeded
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 5)), min_size=1, max_size=12))
def test_every_token_gets_a_slot_of_its_own(samples):
    inputs, steps = zip(*samples, strict=True)
    grid = lay_out([inputs], steps, share_rows(np.add(inputs, steps)))
    slots, sample, step = grid.slots.numpy(), grid.sample.numpy(), grid.step.numpy()
    assert len(set(slots)) == len(slots) == (sample >= 0).sum()
    expected = [(i, 0) for i, n in enumerate(inputs) for _ in range(n)]
    expected += [(i, t + 1) for i, n in enumerate(steps) for t in range(n)]
    assert list(zip(sample.flat[slots], step.flat[slots], strict=True)) == expected
