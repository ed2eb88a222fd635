"""Small inputs for tests of `extract`, and a way to make real things go wrong inside its workers."""

import json
import os
import time
from pathlib import Path

import psutil
from PIL import Image, ImageDraw, ImageFont

from tests.vectors import tiny_vectors

AWKWARD = Path(__file__).parent / "data/awkward_images"
QUICK = ("--set", "words.file=vectors.bin", "--set", "regions.detector=none")

# Every Python process started after `watch_decoding` runs this first.
WATCHER = """
import os, signal, sys, time, traceback
from pathlib import Path
from PIL import Image

def watched(path, *arguments, original=Image.open, **options):
    if any(frame.name == "count_pages" for frame in traceback.extract_stack()):  # which reads only the header
        return original(path, *arguments, **options)
    here, name = Path(__file__).parent, Path(path).name
    with (here / "decoded").open("a") as log:
        log.write(f"{os.getpid()} {name}\\n")
    if (here / f"crash-{name}").exists():
        os.kill(os.getpid(), signal.SIGSEGV)
    if (here / f"kill-{name}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    hold, count = here / "hold", len((here / "decoded").read_text().splitlines())
    while hold.exists() and count > int(hold.read_text()):
        time.sleep(0.05)
    return original(path, *arguments, **options)

Image.open = watched

if (Path(__file__).parent / "crash-models").exists():
    sys.addaudithook(lambda event, what: event == "import" and what[0] in ("openvino", "onnxruntime") and os.abort())
"""

# A user's engine. It reads each image as its width, unless the file `raise-WIDTH` lists errors for it to raise first.
ENGINE = """
from pathlib import Path
import numpy as np
from m4c.pipeline.stages.ocr import OcrEngine
from m4c.pipeline.store.records import Ocr

class Engine(OcrEngine):
    def read(self, image):
        file = Path(f"raise-{image.width}")
        if errors := file.exists() and file.read_text().split():
            file.write_text(" ".join(errors[1:]))
            raise __builtins__[errors[0]]("CUDA out of memory")
        tokens = [] if image.width == 20 else [f"width{image.width}"]
        rows = np.zeros(len(tokens), np.int32)
        boxes = np.tile([0, 0, 1, 1.0], (len(tokens), 1))
        return Ocr(tokens=tokens, boxes=boxes, confidences=rows, lines=rows, size=None, unread=image.width == 21)
"""


def write_engine(module):
    """Gives the options that read `images` with `ENGINE`. A process imports each `module` name only once."""
    Path(f"{module}.py").write_text(ENGINE)
    return ("--images", "images", "--set", f"ocr.engine={module}:Engine", "--workers", 1, *QUICK)


def write_rows(words, path="ocr.jsonl"):
    """An OCR file from name -> tokens, and the tiny vectors. Gives the options that extract it."""
    Path(path).write_text("".join(json.dumps({"image": name, "tokens": words[name]}) + "\n" for name in words))
    if not Path("vectors.bin").exists():
        tiny_vectors("vectors.bin")
    return ("--ocr-from", path, *QUICK)


def numbered(numbers):
    return {f"{number}.png": [f"word{number}", "stop"] for number in numbers}


def write_images(numbers, folder="images"):
    """Tiny distinct images with imported words, so that workers start but load no engine. Gives the options."""
    Path(folder).mkdir(exist_ok=True)
    for number in numbers:
        Image.new("RGB", (20 + number, 10)).save(Path(folder, f"{number}.png"))
    return ("--images", folder, *write_rows(numbered(int(file.stem) for file in Path(folder).glob("*.png"))))


def sign(text, size=(320, 160)):
    image = Image.new("RGB", size, "white")
    font = ImageFont.load_default(size[1] // 3)
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), text, "black", font, "mm")
    return image


def files(store):
    """The bytes of every file in a store's stages."""
    return {str(file.relative_to(store)): file.read_bytes() for file in Path(store).glob("*/*")}


def counts(result):
    return result["images"], result["computed"], result["reused"]


def cached_shards():
    return list(Path(os.environ["M4C_CACHE"]).glob("results/*/*.lmdb"))


def watch_decoding(monkeypatch):
    """Files put in the folder that this gives steer new processes.

    `crash-NAME` crashes whoever opens that image, `kill-NAME` kills them, and `crash-models` crashes whoever loads the
    OCR engine.
    `hold`, holding a number, stalls the opening of all images after so many.
    """
    folder = Path("watch").absolute()
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(WATCHER)
    (folder / "decoded").touch()
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(__file__).parent.parent)]))
    return folder


def decoded(watch):
    """The process id and the name of each image opened so far."""
    return [(int(line.split()[0]), line.split()[1]) for line in (watch / "decoded").read_text().splitlines()]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
