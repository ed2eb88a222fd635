"""The whole `extract` command against a plain script with the same models. Both are timed from the process's start."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import Options, Result, require, side_by_side
from m4c.pipeline.stages import regions, words
from m4c.pipeline.stages.images import find_images
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.words.settings import WordSettings
from m4c.pipeline.store.reader import Store

ROOT = Path(__file__).parent.parent


def run(options: Options) -> Result:
    images, arrays, store = (options.scratch / name for name in ("images", "arrays", "store"))
    images.mkdir()
    arrays.mkdir()
    for number, path in enumerate(photos(options, 70)):
        (images / f"{number}{path.suffix}").symlink_to(path)
    # What happens once on a machine, not once a run: DETR's download and the vectors' fit.
    regions.identity(RegionSettings())
    words.prepare(WordSettings())
    printed = []

    def python(*arguments: object, cwd: Path) -> None:
        printed.append(subprocess.check_output([sys.executable, *map(str, arguments)], cwd=cwd))

    command = ["extract", "--images", images, "--out", store, "--set", f"run.device={options.device}"]
    result = side_by_side(
        lambda: python("-m", "benchmarks.plain_extract", images, arrays, options.device, cwd=ROOT),
        lambda: python(ROOT / "cli.py", *command, cwd=options.scratch),  # away from params.yaml: the defaults
        rounds=1,
    )
    loop = float(printed[0].split()[-1])
    result |= {"baseline_loop_seconds": loop, "ratio_without_baseline_start": loop / result["ours_seconds"]}
    return result | _agreement(Store(store), arrays)


def photos(options: Options, default: int) -> list[Path]:
    """Evenly spaced ST-VQA photos, or without the data, the demo's drawings at a photo's size."""
    count = options.limit or default
    if options.data:
        paths = list(find_images(options.data / "stvqa/images").values())
        return [paths[i * len(paths) // count] for i in range(count)] if count < len(paths) else paths

    from m4c.pipeline.datasets.demo import choose_signs
    from m4c.pipeline.datasets.drawing import draw

    rng, paths = random.Random(0), [options.scratch / f"{number}.jpg" for number in range(count)]
    for path in paths:
        draw(choose_signs(rng, "train"), rng).resize((1024, 768)).save(path, quality=90)
    return paths


def _agreement(store: Store, arrays: Path) -> Result:
    """Compares the baseline's best object in each image with our nearest box, and its words with ours."""
    require(len(store) == len(list(arrays.iterdir())), f"we failed on {store.failures}")
    cosines, shared = [], []
    for name in store.names:
        ours, theirs = store.read(name), np.load(arrays / f"{name}.npz")
        assert ours.regions and ours.ocr
        best = theirs["scores"].argmax()
        nearest = np.abs(ours.regions.boxes - theirs["boxes"][best]).max(1).argmin()
        a, b = ours.regions.appearance[nearest].astype(np.float32), theirs["appearance"][best]
        cosines.append(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
        text = "".join(ours.ocr.tokens).lower()  # RapidOCR's own code cuts some words in two
        shared += [token.lower() in text for token in theirs["tokens"][theirs["confidences"] >= 0.9]]
    cosine, words_shared = float(np.median(cosines)), float(np.mean(shared or [True]))
    require(cosine >= 0.999, f"the objects' median cosine is {cosine}")
    # Blurred words are read differently by any two pipelines. `ocr-rapid` holds our recall to labelled words.
    require(words_shared >= 0.5, f"we read only {words_shared:.0%} of the words that the baseline is sure of")
    size = sum(file.stat().st_size for file in store.path.rglob("*") if file.is_file())
    return {
        "images": len(store),
        "cosine": cosine,
        "words_shared": words_shared,
        "mb_an_image": size / len(store) / 1e6,
    }
