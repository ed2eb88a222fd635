"""Shows what a store holds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Placed
from m4c.pipeline.store.shards import is_intact, shard_path


def inspect_store(path: Path, verify: bool) -> dict[str, Any]:
    """Counts, sizes, settings and failures. With `verify`, reads every shard again."""
    store, stages, damaged = Store(path), {}, []
    for stage, manifest in store.manifests.items():
        files = {checksum: shard_path(path / stage, checksum) for checksum in manifest.checksums}
        for checksum, file in files.items():
            if not (is_intact(file, checksum, reread=True) if verify else file.exists()):
                damaged.append(str(file))
        size = sum(file.stat().st_size for file in files.values() if file.exists())
        stages[stage] = {"images": len(manifest.images), "shards": len(files), "bytes": size}
        stages[stage] |= vars(store.recipes[stage])
    if damaged:
        raise UserError(
            f"Damaged or missing: {', '.join(damaged)}. Run `m4c extract` on this store again to repair it."
        )
    total = sum(stage["bytes"] for stage in stages.values())
    return {
        "images": len(store),
        "bytes": total,
        "bytes_per_image": total // max(1, len(store)),
        "verified": verify,
        "stages": stages,
        "failed": [{"image": name, "reason": reason} for name, reason in store.failures.items()],
    }


def export_store(path: Path) -> Iterator[dict[str, Any]]:
    """Rows of an OCR file, which `--ocr-from` reads back, with the objects added. Boxes are in pixels."""
    store = Store(path)
    for name in store.names:
        record = store.read(name, ("ocr", "regions"))
        ocr, regions = record.ocr, record.regions
        size = (ocr and ocr.size) or (regions and regions.size)
        row: dict[str, Any] = {"image": name, "tokens": ocr.tokens if ocr else []}
        row["width"], row["height"] = size or (None, None)
        if ocr and ocr.boxes is not None and size:
            row["boxes"] = _pixels(ocr.boxes, ocr, size)
        if ocr:
            row |= {"confidences": _rounded(ocr.confidences, 4), "lines": ocr.lines.tolist()}
            row["pages"] = [ocr.page_of(word) for word in range(len(ocr.tokens))]
        for part in (ocr, regions):
            if part and part.page_sizes is not None:
                row.setdefault("page_sizes", part.page_sizes.tolist())
        if regions:
            boxes = _pixels(regions.boxes, regions, size) if size else [None] * len(regions.boxes)
            found = enumerate(zip(regions.labels, _rounded(regions.scores, 4), boxes, strict=True))
            row["objects"] = [
                {"label": label, "score": score, "box": box, "page": regions.page_of(i)}
                for i, (label, score, box) in found
            ]
        yield row


def _pixels(boxes: np.ndarray, part: Placed, size: tuple[int, int]) -> list[Any]:
    sizes = np.array(size) if part.pages is None or part.page_sizes is None else part.page_sizes[part.pages - 1]
    return _rounded(boxes * np.tile(sizes, 2), 2)


def _rounded(values: np.ndarray, places: int) -> list[Any]:
    return values.astype(np.float64).round(places).tolist()
