"""Reads pickles and PyTorch's checkpoints without running any code in them."""

import os
import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

StandIns = Mapping[str, Callable[..., Any]]  # by the full name of the class that each replaces

# Beside the weights, as in a scheduler's state. They are skipped.
PLAIN_VALUES = ("collections.Counter", "builtins.set", "builtins.bytes", "torch.Size", "torch.device")
OLD_MAGIC = 0x1950A86A20F9469CFC6C
STORAGES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Short": torch.int16,
    "Char": torch.int8,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class ArraysOnly(pickle.Unpickler):
    ALLOWED = frozenset(
        {
            "collections.OrderedDict",
            "_codecs.encode",
            "numpy.dtype",
            "numpy._core.multiarray.scalar",
            "numpy._core.numeric._frombuffer",
        }
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) == ("numpy", "ndarray"):
            return None  # it is only ever an argument of the next, and a call of it could take bytes for pointers
        if (module, name) == ("numpy._core.multiarray", "_reconstruct"):
            return lambda *_: np.zeros(0)  # which its state then fills
        if f"{module}.{name}" not in self.ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is not an array")
        return super().find_class(module, name)


def read_torch(path: Path, stand_ins: StandIns) -> dict[str, Any]:
    """The entries of a checkpoint's `model`, or of the checkpoint itself if it has none."""
    if zipfile.is_zipfile(path):
        with torch.serialization.safe_globals([(stand_in, name) for name, stand_in in stand_ins.items()]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        return content.get("model", content)
    with path.open("rb") as file:
        return _read_old_format(file, stand_ins)


class _View(NamedTuple):
    """Stands for a tensor until the pickle has ended, so that nothing in the file can handle a real one."""

    storage: str
    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]


class _OldUnpickler(ArraysOnly):
    def __init__(self, file: BinaryIO, stand_ins: StandIns) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, torch.dtype] = {}  # of each storage
        self.known: dict[str, Any] = {
            **dict.fromkeys(PLAIN_VALUES, lambda *_: {}),
            **stand_ins,
            **{f"torch.{kind}Storage": kind for kind in STORAGES},
            "torch._utils._rebuild_tensor": _View,
            "torch._utils._rebuild_tensor_v2": lambda *arguments: _View(*arguments[:4]),
            "torch._utils._rebuild_parameter": lambda view, *_: view,
        }

    def find_class(self, module: str, name: str) -> Any:
        name = {"unicode": "str", "long": "int"}.get(name, name)  # the format is written for Python 2 to read
        return self.known.get(f"{module.replace('__builtin__', 'builtins')}.{name}") or super().find_class(module, name)

    def persistent_load(self, saved: Any) -> str:
        what, kind, key, _device, _count, part = saved
        if what != "storage" or part is not None:
            raise pickle.UnpicklingError("it holds a module, or part of a storage")
        self.dtypes[key] = STORAGES[kind]
        return key


def _read_old_format(file: BinaryIO, stand_ins: StandIns) -> dict[str, Any]:
    """The format before PyTorch 1.6, which the paper's files have, and which `torch.load` reads only unsafely.

    Five pickles hold a mark, a version, the writer's machine, the content and its storages' keys. Each storage
    follows, as a count and that many numbers.
    """
    if ArraysOnly(file).load() != OLD_MAGIC:
        raise pickle.UnpicklingError("it is not a PyTorch checkpoint")
    _version, _machine = ArraysOnly(file).load(), ArraysOnly(file).load()
    unpickler = _OldUnpickler(file, stand_ins)
    content, storages = unpickler.load(), {}
    end = os.fstat(file.fileno()).st_size
    for key in ArraysOnly(file).load():
        dtype, left = unpickler.dtypes[key], end - file.tell()
        size = int.from_bytes(file.read(8), "little") * dtype.itemsize
        if 8 + size > left:
            raise EOFError("a tensor is cut short")
        numbers = bytearray(file.read(size))
        storages[key] = torch.frombuffer(numbers, dtype=dtype) if size else torch.zeros(0, dtype=dtype)
    return {
        name: storages[value.storage].as_strided(value.size, value.stride, value.offset)
        for name, value in content.get("model", content).items()
        if isinstance(value, _View)
    }
