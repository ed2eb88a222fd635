"""Reads MMF's pickles, `.npy` files and checkpoints without running any code in them."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from torch import Tensor

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.pickles import ArraysOnly, read_torch

CHECKPOINT_SUFFIXES = (".ckpt", ".pth", ".pt")

# What a training checkpoint keeps beside its weights: its configuration, and its best score.
OMEGACONF_NODES = ("Any", "String", "Integer", "Float", "Boolean", "Enum", "Bytes", "Path", "Untyped")
SKIPPED_OBJECTS = [
    *(f"omegaconf.nodes.{kind}Node" for kind in OMEGACONF_NODES),
    "omegaconf.base.Metadata",
    "omegaconf.base.ContainerMetadata",
    "omegaconf.dictconfig.DictConfig",
    "omegaconf.listconfig.ListConfig",
    *(f"typing.{kind}" for kind in ("Any", "Dict", "List", "Union")),
    "_operator.getitem",
    *(f"builtins.{kind}" for kind in ("dict", "list", "str", "int", "float", "bool", "object", "type")),
    "numpy.dtype",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
]
SKIPPED_MAPPINGS = [
    "collections.defaultdict",
    "pythia.utils.configuration.ConfigNode",
    "mmf.utils.configuration.ConfigNode",
]


class _Skipped:
    """Takes the place of an object that is not needed, so that its own class is never imported or called."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


class _PlainDataUnpickler(ArraysOnly):
    def find_class(self, module: str, name: str) -> Any:
        if module in ("builtins", "__builtin__") and name == "bytes":
            return lambda: b""  # how protocol 2 writes an empty array's content
        return super().find_class(module, name)


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot read {source}: {error.strerror or error}. Check the file, or fetch it again."
        ) from None
    except Exception as error:  # a damaged pickle can fail in any way
        refused = re.search(r"GLOBAL (\S+)", str(error))  # PyTorch's own advice is to load it unsafely
        cause = refused[1] if refused else str(error).split(". ")[0][:200] or type(error).__name__
        raise UserError(
            f"Cannot read {source} ({cause}). It is cut short or damaged, or holds Python objects other than plain "
            "data, which are never loaded. Fetch it again, or save its data alone."
        ) from None


def read_pickle(file: BinaryIO, source: object) -> Any:
    """Python 2 wrote an array's content as a string, and only Latin-1 gives its bytes back."""
    with _reading(source):
        return _PlainDataUnpickler(file, encoding="latin1").load()


def read_npy(path: Path) -> Any:
    """An array of objects is a pickle that follows the header."""
    with _reading(path), path.open("rb") as file:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        if not header(file)[2].hasobject:
            return np.load(path, allow_pickle=False)
        return _PlainDataUnpickler(file, encoding="latin1").load()


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """The tensors under MMF's present names, from a file or from the folder that a zoo archive unpacks to."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix in CHECKPOINT_SUFFIXES)
        if len(files) != 1:
            raise UserError(f"{path} holds {len(files)} .ckpt, .pth or .pt files. Name one file with --checkpoint.")
        path = files[0]
    stand_ins: dict[str, Any] = dict.fromkeys(SKIPPED_OBJECTS, _Skipped)
    stand_ins |= dict.fromkeys(SKIPPED_MAPPINGS, lambda *_: OrderedDict())
    with _reading(path):
        return {
            name.removeprefix("module.").replace("_fc7.module.lc.", "_fc7.lc."): tensor
            for name, tensor in read_torch(path, stand_ins).items()
            if isinstance(tensor, Tensor) and not name.endswith(".position_ids")
        }
