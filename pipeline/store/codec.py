"""A record's part as bytes: a 4-byte length, a JSON header, then the raw arrays. Nothing is pickled."""

from typing import Any

import numpy as np
import orjson

from m4c.pipeline.store.records import Ocr, Regions, Stage, Tiles, Words

PARTS: dict[Stage, type] = {"ocr": Ocr, "regions": Regions, "words": Words, "tiles": Tiles}
DTYPES = {  # every other array is float32
    "lines": "<i4",
    "pages": "<i4",
    "page_sizes": "<i4",
    "appearance": "<f2",
    "word_appearance": "<f2",
    "grid": "<f2",
    "tokens": "<f2",
    "cells": "<i4",
    "phoc": "u1",
}


def encode(fields: dict[str, Any]) -> bytes:
    """Raises ValueError for numbers that are not finite, as those too large for float16 become."""
    plain, layout, blocks, offset = {}, {}, [], 0
    for name, value in fields.items():
        if not isinstance(value, np.ndarray):
            plain[name] = value
            continue
        with np.errstate(over="ignore"):
            array = value.astype(DTYPES.get(name, "<f4"), copy=False)
        if not np.isfinite(array).all():
            raise ValueError(f"`{name}` holds numbers that are not finite")
        layout[name] = (array.dtype.str, array.shape, offset)
        blocks.append(array.tobytes() + bytes(-array.nbytes % 8))  # padded, so that the next array is aligned
        offset += len(blocks[-1])
    header = orjson.dumps([plain, layout], option=orjson.OPT_SERIALIZE_NUMPY)
    header += b" " * (-(4 + len(header)) % 8)
    return b"".join([len(header).to_bytes(4, "little"), header, *blocks])


def decode(data: memoryview) -> dict[str, Any]:
    """The arrays are read-only views of `data`."""
    start = 4 + int.from_bytes(data[:4], "little")
    fields, layout = orjson.loads(data[4:start])
    for name, (dtype, shape, offset) in layout.items():
        if dtype not in ("<f4", "<f2", "<i4", "|u1"):  # an array of objects would read the bytes as pointers
            raise ValueError(f"`{name}` has the unknown type {dtype}")
        fields[name] = np.ndarray(shape, dtype, data, start + offset)
    if fields.get("size"):
        fields["size"] = tuple(fields["size"])
    return fields
