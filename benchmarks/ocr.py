"""Our default OCR against EasyOCR and RapidOCR as they come, and each engine's quality on labelled photos.

Both sides decode the same files and have the same cores: a baseline as one process with a thread for each core, ours
as `extract` runs it, one process for each core. Models are loaded and warmed up before the clock starts.
"""

import multiprocessing
import os
import random
import re
import resource
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
import orjson
from dask.system import CPU_COUNT

from benchmarks.easyocr_weights import fetch_weights
from benchmarks.timing import Options, Result, require, side_by_side
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr import rapid
from m4c.pipeline.stages.ocr.document import read_document
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.quiet import no_telemetry

Found = list[tuple[str, np.ndarray]]  # each piece of text, and its middle in pixels
Reader = Callable[[Path], Found]


@dataclass(frozen=True)
class Photo:
    path: Path
    tokens: list[str]
    illegible: list[list[float]] = field(default_factory=list)  # boxes in which nothing counts as wrong


def against_easyocr(options: Options) -> Result:
    return _compare(partial(_plain_easyocr, _easyocr_folder(options), options.device), options, options.limit or 20)


def against_rapidocr(options: Options) -> Result:
    return _compare(_plain_rapidocr, options, options.limit)


def quality(options: Options) -> Result:
    """The default engine on every labelled photo, and on `--limit` receipts and forms of each set."""
    data = _labelled_data(options)
    scenes = _photos(options)
    rows = map(orjson.loads, (data / "totaltext/words.jsonl").read_bytes().splitlines())
    curved = [Photo(data / "totaltext/images" / row["image"], row["words"]) for row in rows]
    with Side(partial(_ours, OcrSettings(), options.device), CPU_COUNT, scenes[0].path) as side:
        found = side.read([photo.path for photo in curved])
        return {
            "totaltext": score(curved, found),
            "totaltext_chosen_on": score(curved[::2], found[::2]),
            "totaltext_held_out": score(curved[1::2], found[1::2]),
            "scene_text": score(scenes, side.read([photo.path for photo in scenes])),
            "stvqa": _coverage(side, data / "stvqa", None),
            **{name: _coverage(side, data / name, options.limit or 150) for name in ("sroie", "wildreceipt", "funsd")},
        }


def both_engines(options: Options) -> Result:
    """On `--limit` photos of two sets, since EasyOCR is slow."""
    data, count, result = _labelled_data(options), options.limit or 40, {}
    photos = _spaced(_photos(options), count)
    for settings in (OcrSettings(), OcrSettings(engine="easy", file=str(_easyocr_folder(options)))):
        with Side(partial(_ours, settings, options.device), CPU_COUNT, photos[0].path) as side:
            scores = score(photos, side.read([photo.path for photo in photos]))
            result[settings.engine] = scores | _coverage(side, data / "stvqa", count)
    return result


def _labelled_data(options: Options) -> Path:
    if not options.data:
        raise SystemExit("Quality is measured on labelled photos. Give --data, the folder of public data.")
    return options.data


def _coverage(side: "Side", folder: Path, count: int | None) -> Result:
    """The share of the answerable questions, on `count` evenly spaced images, whose answer's words were all read."""
    from m4c.model.scoring.metrics import can_spell
    from m4c.pipeline.formats.questions import read_questions

    questions = [question for file in sorted(folder.glob("*.jsonl")) for question in read_questions(file)]
    names = _spaced(sorted({question.image for question in questions}), count)
    found = dict(zip(names, side.read([folder / "images" / name for name in names]), strict=True))
    asked = [q for q in questions if q.image in found and list(q.answers) != ["unanswerable"]]
    spelt = [can_spell(question.answers, [text for text, _ in found[question.image]]) for question in asked]
    return {"images": len(names), "questions": len(asked), "coverage": fmean(spelt)}


def score(photos: Sequence[Photo], results: Sequence[Found]) -> Result:
    """Recall and precision over bags of words, without case or punctuation."""
    right = labelled = read = 0
    for photo, found in zip(photos, results, strict=True):
        missing = Counter(word for token in photo.tokens for word in _words(token))
        labelled += missing.total()
        for text, (x, y) in found:
            excused = any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in photo.illegible)
            for word in _words(text):
                hit = missing[word] > 0
                missing[word] -= hit
                right += hit
                read += hit or not excused
    return {"words": labelled, "recall": right / labelled, "precision": right / max(1, read), "read": read}


def _words(text: str) -> list[str]:
    return re.sub(r"[^\w\s]|_", "", text.lower()).split()


def _compare(baseline: Callable[[], Reader], options: Options, count: int | None) -> Result:
    photos = _spaced(_photos(options), count)
    paths = [photo.path for photo in photos]
    ours = partial(_ours, OcrSettings(), options.device)
    with Side(baseline, 1, paths[0]) as theirs, Side(ours, CPU_COUNT, paths[0]) as mine:
        result = side_by_side(lambda: theirs.read(paths), lambda: mine.read(paths), rounds=1)
    for name, side in (("baseline", theirs), ("ours", mine)):
        scores = score(photos, side.found)
        result |= {f"{name}_{key}": scores[key] for key in ("recall", "precision")}
        result[f"{name}_peak_mb"] = round(sum(side.peaks.values()) / 1e6)  # its own processes, without the other side's
    require(result["ours_recall"] >= result["baseline_recall"] - 0.01, f"we read fewer of the words: {result}")
    return result | {"photos": len(photos), "words": scores["words"], "cores": CPU_COUNT}


class Side(ProcessPoolExecutor):
    """Processes that each hold one warm reader."""

    def __init__(self, build: Callable[[], Reader], processes: int, warm_up: Path) -> None:
        context = multiprocessing.get_context("spawn")
        ready = context.Barrier(processes)
        super().__init__(processes, context, initializer=_start, initargs=(build, ready))
        self.found: list[Found] = []
        self.peaks: dict[int, int] = {}
        self.read([warm_up] * 2 * processes)

    def read(self, paths: Sequence[Path]) -> list[Found]:
        self.found = []
        for found, process, peak in self.map(_read, paths):
            self.found.append(found)
            self.peaks[process] = peak
        return self.found


def _start(build: Callable[[], Reader], ready: Any) -> None:
    global _reader
    with no_telemetry():
        _reader = build()
    ready.wait()


def _read(path: Path) -> tuple[Found, int, int]:
    return _reader(path), os.getpid(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


_reader: Reader


def _ours(settings: OcrSettings, device: str) -> Reader:
    cv2.setNumThreads(1)
    engine = ocr.load(settings, device, threads=1)

    def read(path: Path) -> Found:
        words = read_document(engine, Document(path), settings)
        assert words.boxes is not None and words.size
        return list(zip(words.tokens, (words.boxes[:, :2] + words.boxes[:, 2:]) / 2 * words.size, strict=True))

    return read


def _plain_rapidocr() -> Reader:
    from rapidocr import RapidOCR

    files = rapid.weights(OcrSettings())  # named, so that it downloads nothing
    params = {
        f"{step}.model_path": str(files[part])
        for step, part in (("Det", "detector"), ("Rec", "reader"), ("Cls", "flipper"))
    }
    engine = RapidOCR(
        params=params | {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": CPU_COUNT}
    )

    def read(path: Path) -> Found:
        lines: Any = engine(path)
        return list(zip(lines.txts, lines.boxes.mean(axis=1), strict=True)) if getattr(lines, "txts", None) else []

    return read


def _plain_easyocr(folder: Path, device: str) -> Reader:
    import warnings

    import easyocr
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(CPU_COUNT)
    folders = {"model_storage_directory": str(folder), "user_network_directory": str(folder)}
    engine = easyocr.Reader(["en"], gpu=device, download_enabled=False, **folders)
    return lambda path: [(text, np.mean(corners, axis=0)) for corners, text, _ in engine.readtext(str(path))]


def _easyocr_folder(options: Options) -> Path:
    return fetch_weights(Path(os.environ.get("M4C_TEST_EASYOCR") or options.scratch / "easyocr"))


def _photos(options: Options) -> list[Photo]:
    if options.data:
        rows = map(orjson.loads, (options.data / "scene_text/words.jsonl").read_bytes().splitlines())
        images = options.data / "scene_text/images"
        return [Photo(images / row["image"], row["tokens"], row.get("illegible", [])) for row in rows]

    from m4c.pipeline.datasets.demo import choose_signs
    from m4c.pipeline.datasets.drawing import draw

    rng, photos = random.Random(0), []
    for index in range(options.limit or 100):
        signs = choose_signs(rng, "train")
        photos.append(Photo(options.scratch / f"{index}.jpg", [sign.text for sign in signs]))
        draw(signs, rng).save(photos[-1].path, quality=90)
    return photos


def _spaced[T](items: list[T], count: int | None) -> list[T]:
    count = min(count or len(items), len(items))
    return [items[i * len(items) // count] for i in range(count)]
