"""Finds and reads an image's fc6 rows in MMF's LMDB or loose `.npy` files, one image at a time."""

import io
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.importers.mmf_imdb import Imdb
from m4c.pipeline.importers.mmf_pickles import read_npy, read_pickle


class Features:
    """An LMDB, as a folder or as one file, or else a folder of `<key>.npy` files."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise UserError(f"There is nothing at {path}. Give MMF's LMDB, or its folder of .npy files.")
        self.path = path
        file = path / "data.mdb" if path.is_dir() else path
        self._lmdb = _open_lmdb(file) if file.exists() else None

    def close(self) -> None:
        if self._lmdb:
            self._lmdb.close()

    def __contains__(self, key: str) -> bool:
        if not self._lmdb:
            return (self.path / f"{key}.npy").is_file()
        return bool(key) and self._value(key, load=False) is not None

    def read(self, key: str) -> np.ndarray:
        """[rows, width]"""
        if self._lmdb:
            entry = read_pickle(io.BytesIO(self._value(key) or b""), f"{key} in {self.path}")
            rows = entry.get("features") if isinstance(entry, dict) else None
        else:
            rows = read_npy(self.path / f"{key}.npy")
        if not isinstance(rows, np.ndarray) or rows.dtype.kind != "f" or (rows.size and rows.ndim != 2):
            raise UserError(f"{key} in {self.path} is not a table with a row for each region. Give the fc6 features.")
        return rows

    def tokens(self, key: str) -> list[str] | None:
        """The words that the rows were made for. Only loose files keep them."""
        path = self.path / f"{key}_info.npy"
        if self._lmdb or not path.is_file():
            return None
        info = np.ravel(read_npy(path))
        tokens = info[0].get("ocr_tokens") if len(info) == 1 and isinstance(info[0], dict) else None
        return None if tokens is None else [str(token) for token in tokens]

    def find(self, imdb: Imdb) -> dict[str, str]:
        """Each image's key. One convention must serve the whole imdb, so no image can fall to another's key."""
        conventions = _conventions(imdb)
        keys = next((keys for keys in conventions if any(key in self for key in keys.values())), conventions[0])
        if absent := [name for name, key in keys.items() if key not in self]:
            raise UserError(
                f"{self.path} lacks {len(absent)} of the {len(keys)} images of {imdb.path}, such as {absent[0]} (key "
                f"{keys[absent[0]]!r}). Give the features that belong to this imdb."
            )
        owners: dict[str, str] = {}
        for name, key in keys.items():
            if owners.setdefault(key, name) != name:
                raise UserError(
                    f"The images {owners[key]} and {name} of {imdb.path} would share the features {key!r} in "
                    f"{self.path}. Give each image its own feature_path."
                )
        return keys

    def _value(self, key: str, load: bool = True) -> bytes | None:
        assert self._lmdb
        try:
            with self._lmdb.begin(buffers=True) as transaction:
                value = transaction.get(key.encode())
                return None if value is None else bytes(value) if load else b""
        except lmdb.Error as error:
            raise UserError(f"Cannot read {key} in {self.path} ({error}). Fetch it again.") from None


def _conventions(imdb: Imdb) -> list[dict[str, str]]:
    """Likeliest first. The number that ends a name, as COCO's features have it, comes last: it is rarely unique."""
    folder = "train/" if any("answers" in question for question in imdb.questions) else "test_task3/"
    feature_paths = {name: image.feature_path for name, image in imdb.images.items()}
    stvqa = {name: folder + key.removeprefix(folder) for name, key in feature_paths.items()}
    textvqa = {
        name: image.feature_path if "COCO" in image.feature_path else image.image_path.removesuffix(".jpg")
        for name, image in imdb.images.items()
    }
    last_parts = {name: (feature_paths[name] or textvqa[name]).rpartition("_")[2] for name in imdb.images}
    coco_numbers = {name: str(int(end)) if end.isdecimal() else end for name, end in last_parts.items()}
    return [textvqa, feature_paths, coco_numbers] if imdb.textvqa else [feature_paths, stvqa, textvqa, coco_numbers]


def _open_lmdb(file: Path) -> Any:
    try:
        environment = lmdb.open(str(file), subdir=False, readonly=True, lock=False)
    except lmdb.Error as error:
        raise UserError(
            f"Cannot open {file} as an LMDB ({error}). Unpack it if it is an archive, or fetch it again."
        ) from None
    # Reading a page past the file's end would kill the process.
    if file.stat().st_size < (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]:
        environment.close()
        raise UserError(f"{file} is cut short. Fetch and unpack it again.")
    return environment


def read_fc7(folder: Path, widths: set[int]) -> dict[str, np.ndarray]:
    """The weight ([out, in]) and bias of the layer that follows features of these widths."""
    arrays = []
    for path in (folder / "fc7_w.pkl", folder / "fc7_b.pkl"):
        if not path.is_file():
            raise UserError(f"There is no {path}. Give --fc7 the folder that vmb_weights.tar.gz unpacks to.")
        with path.open("rb") as file:
            arrays.append(read_pickle(file, path))
    weight, bias = arrays
    finite = all(isinstance(each, np.ndarray) and each.dtype.kind == "f" and np.isfinite(each).all() for each in arrays)
    if not finite or bias.ndim != 1 or any(weight.shape != (len(bias), width) for width in widths):
        raise UserError(
            f"{folder} does not hold a weight and bias for features {max(widths)} wide. Give the fc7 of their detector."
        )
    return {"weight": weight, "bias": bias}
