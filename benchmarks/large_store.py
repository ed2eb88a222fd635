"""An epoch of `m4c train` on a store that is a tenth larger than this machine's memory, which the disk must hold."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil

from benchmarks.scale import CLI
from benchmarks.timing import Options, Result, require, watching_memory
from m4c.pipeline.store.records import Recipe, Record, Regions
from m4c.pipeline.store.writer import write_store

OBJECTS, WIDTH = 36, 2048
COLOURS = ("red", "green", "blue", "yellow")
# A narrow network, so that the epoch is short. The published widths would add their weights and activations.
SETTINGS = [
    "model.network=ramen",
    "model.classifier.width=32",
    "model.classifier.random_words=true",
    "train.epochs=1",
    "train.batch_size=64",
    "train.val_share=0.01",
]


def run(options: Options) -> Result:
    memory = psutil.virtual_memory().total
    count = options.limit or round(1.1 * memory / (OBJECTS * WIDTH * 2))
    write(options.scratch, count)
    command = [sys.executable, str(CLI), "train", "--features", "store", "--train", "train.jsonl", "--json"]
    command += [f"--set={setting}" for setting in [*SETTINGS, f"run.device={options.device}"]]
    sizes: list[int] = []
    own = psutil.Process().memory_info().rss
    with watching_memory(sizes):
        trained = json.loads(subprocess.check_output(command, cwd=options.scratch))
    require(trained["accuracy"] > 0.9, f"each image's features give its answer, but training gave {trained}")
    stored = sum(file.stat().st_size for file in options.scratch.glob("store/*/*"))
    return {
        "images": count,
        "store_mb": round(stored / 1e6),
        "machine_mb": round(memory / 1e6),
        "ours_peak_mb": round((max(sizes) - own) / 1e6),
        "ours_seconds": trained["seconds"],
    }


def write(folder: Path, count: int) -> None:
    """One question about each image, whose features are one of four random sets."""
    rng = np.random.default_rng(0)
    records = [
        Record(
            regions=Regions(
                boxes=rng.random((OBJECTS, 4)),
                labels=["object"] * OBJECTS,
                scores=rng.random(OBJECTS),
                appearance=(rng.random((OBJECTS, WIDTH)) + rng.random(WIDTH)).astype(np.float16),
                word_appearance=np.zeros((0, WIDTH)),
                size=None,
            )
        )
        for _ in COLOURS
    ]
    kinds = {f"{number}.jpg": kind for number, kind in enumerate(rng.integers(len(COLOURS), size=count))}
    named = ((image, records[kind]) for image, kind in kinds.items())
    write_store(folder / "store", named, {"regions": Recipe(settings={}, identity={})})
    rows = ({"image": image, "question": "what colour?", "answer": COLOURS[kind]} for image, kind in kinds.items())
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
