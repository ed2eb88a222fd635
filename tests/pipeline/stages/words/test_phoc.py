import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.stages.words.phoc import phoc


def test_every_golden_word(golden):
    cases = json.loads((golden / "phoc.json").read_bytes())["cases"]
    bits = phoc([case["word"] for case in cases])
    assert bits.shape == (412, 604)
    assert [np.flatnonzero(row).tolist() for row in bits] == [case["indices"] for case in cases]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("abeht019", max_size=30), st.text("-!é東 ", max_size=3))
def test_case_and_other_characters_are_ignored(word, noise):
    plain, noisy = phoc([word, noise + noise.join(word.upper())])
    assert (plain == noisy).all()
