"""How writing, opening, an idle `extract` and reading grow with the number of images.

The records are generated and narrow. They are put in the cache as workers would put them, under the default settings'
fingerprints, so that all that follows is the real command. It needs the default detector's weights for their hash.
"""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.timing import Options, Result, require, watching_memory
from m4c.pipeline.base.files import results_folder
from m4c.pipeline.cache.results import save, save_artefacts, stage_fingerprint
from m4c.pipeline.extraction.inputs import gather
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages.recipes import recipe_for
from m4c.pipeline.store.codec import encode
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Ocr, Regions, Stage, Words
from m4c.pipeline.store.shards import value_digest

STAGES: tuple[Stage, ...] = ("ocr", "regions", "words")
SIZES = (3_000, 30_000, 300_000)
STEPS = ("write", "open", "idle_extract", "epoch")
BATCH = 250
CLI = Path(__file__).parent.parent / "cli.py"


def run(options: Options) -> Result:
    """`ratio` is the time a record at the smallest size over that at the largest, for the step that grows worst."""
    sizes = sorted({min(size, options.limit or size) for size in SIZES})
    rows = [measure(options.scratch / str(size), size) for size in sizes]
    ratio = min(rows[0][f"{step}_seconds"] / sizes[0] / (rows[-1][f"{step}_seconds"] / sizes[-1]) for step in STEPS)
    return {"ratio": ratio, "sizes": rows}


def measure(folder: Path, size: int) -> Result:
    os.environ["M4C_CACHE"] = str(folder / "cache")
    (folder / "images").mkdir(parents=True)
    for number in range(size):  # never decoded, since their results are cached
        (folder / "images" / f"{number}.jpg").write_text(str(number))

    start = time.perf_counter()
    fill_cache(folder / "images")
    extract(folder, size)
    row: Result = {"records": size, "write_seconds": time.perf_counter() - start}
    memory: list[int] = []
    own = psutil.Process().memory_info().rss
    with watching_memory(memory):
        start = time.perf_counter()
        extract(folder, size)
        row["idle_extract_seconds"] = time.perf_counter() - start
    row["idle_extract_peak_mb"] = round((max(memory) - own) / 1e6)
    row["store_mb"] = round(sum(file.stat().st_size for file in folder.glob("store/*/*")) / 1e6)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return row | fresh.submit(read, folder / "store").result()


def fill_cache(images: Path) -> None:
    settings = PipelineSettings()
    folders = {stage: results_folder(stage, stage_fingerprint(stage, recipe_for(stage, settings))) for stage in STAGES}
    for folder in folders.values():
        save_artefacts(folder, {})
    sources = sorted(gather(images, [], None, None).sources.items(), key=lambda item: item[1].image_hash)
    for start in range(0, len(sources), BATCH):
        values: dict[Stage, dict[str, bytes]] = {stage: {} for stage in STAGES}
        for name, source in sources[start : start + BATCH]:
            record = narrow_record(name)
            for stage in STAGES:
                values[stage][source.key(stage, value_digest(record["ocr"]))] = record[stage]
        for stage in STAGES:
            save(folders[stage], values[stage])


def narrow_record(name: str) -> dict[Stage, bytes]:
    """One word and one object, with 64 numbers of appearance."""
    box, one, appearance = np.array([[0.0, 0, 1, 1]]), np.ones(1), np.ones((1, 64))
    ocr = Ocr(tokens=[name], boxes=box, confidences=one, lines=one, size=(640, 480))
    regions = Regions(
        boxes=box, labels=["sign"], scores=one, appearance=appearance, word_appearance=appearance, size=(640, 480)
    )
    words = Words(fasttext=np.ones((1, 300)), phoc=np.ones((1, 76)))
    return {"ocr": encode(vars(ocr)), "regions": encode(vars(regions)), "words": encode(vars(words))}


def extract(folder: Path, size: int) -> None:
    command = [sys.executable, str(CLI), "extract", "--images", "images", "--out", "store", "--json"]
    result = json.loads(subprocess.check_output(command, cwd=folder))
    require(result["reused"] == size, f"extract gave {result}")


def read(path: Path) -> Result:
    start = time.perf_counter()
    store = Store(path)
    opened = time.perf_counter()
    for name in random.Random(0).sample(store.names, len(store)):
        ocr = store.read(name).ocr
        require(ocr is not None and ocr.tokens == [name], f"{name} has another image's record")
    epoch, memory = time.perf_counter() - opened, psutil.Process().memory_info()
    own = memory.rss - getattr(memory, "shared", 0)  # mapped shards are the system's file cache, not the reader's
    return {"open_seconds": opened - start, "epoch_seconds": epoch, "reader_mb": round(own / 1e6)}
