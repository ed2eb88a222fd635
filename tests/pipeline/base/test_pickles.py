import io
import pickle
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from m4c.pipeline.base.pickles import STORAGES, ArraysOnly, read_torch

FILE = Path("weights.pth")


def save_old(content):
    torch.save(content, FILE, _use_new_zipfile_serialization=False)


def test_the_old_format_gives_back_what_pytorch_wrote():
    whole = torch.randn(4, 6, generator=torch.manual_seed(0))
    tensors = {kind: (10 * whole).to(dtype) for kind, dtype in STORAGES.items()}
    tensors |= {"view": whole[1:, ::2].T, "whole": whole, "one": whole[2, 3], "none": torch.zeros(0, 3)}
    tensors |= {"parameter": torch.nn.Parameter(whole + 1), **torch.nn.BatchNorm1d(3).state_dict()}
    more = [3, Counter([5, 9]), {1}, b"", whole.shape, whole.device, np.ones(2), np.float64(1)]
    for content in (tensors, {"model": tensors, "optimizer": {"state": [whole * 2]}, "more": more}):
        save_old(content)
        torch.testing.assert_close(read_torch(FILE, {}), tensors, rtol=0, atol=0)


def test_an_old_file_that_is_cut_short_anywhere_is_refused():
    save_old({"a": torch.ones(50), "b": torch.ones(2)})
    whole = FILE.read_bytes()
    for length in [*random.Random(0).sample(range(len(whole)), 60), *range(len(whole) - 20, len(whole))]:
        FILE.write_bytes(whole[:length])
        with pytest.raises((EOFError, pickle.UnpicklingError)):
            read_torch(FILE, {})


def test_a_tensor_cannot_reach_beyond_its_storage():
    save_old({"a": torch.ones(77)[:55]})
    FILE.write_bytes(FILE.read_bytes().replace(b"K\x37\x85", b"K\x63\x85"))  # its size, (55,), becomes (99,)
    with pytest.raises(RuntimeError, match="out of bounds"):
        read_torch(FILE, {})


def test_bytes_are_never_taken_for_pointers():
    class Pointers:
        def __reduce__(self):
            return np.ndarray, ((1,), "O", bytes(8))

    with pytest.raises(TypeError, match="not callable"):
        ArraysOnly(io.BytesIO(pickle.dumps(Pointers()))).load()
