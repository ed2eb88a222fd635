"""A new photo and one question: the ready model, OCR included, against stock SmolVLM. Both are loaded beforehand."""

import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import psutil

from benchmarks.extract import ROOT, photos
from benchmarks.ready_sets import PHOTOS, held_out
from benchmarks.ready_stock import Stock
from benchmarks.timing import Options, Result
from m4c.model import Model

IMAGES = 8
QUESTIONS = ["What does the sign say?", "What number is shown?", "Which word is at the top?"]  # for drawn photos


def run(options: Options) -> Result:
    first, *timed = _images(options)
    model, stock = Model.load("ready", options.device, cache=False), Stock(options.device)
    model.ask(*first)  # the conversion, which happens once on a machine
    shell = _from_the_shell(options, *timed[0])
    stock.answers(first[0], first[1][:1])
    ours, theirs, further = [], [], []
    for path, (question, *others) in timed:
        start = time.perf_counter()
        stock.answers(path, [question])
        middle = time.perf_counter()
        (photo := model.read(path)).ask(question)
        theirs.append(middle - start)
        ours.append(time.perf_counter() - middle)
        for other in others:
            start = time.perf_counter()
            photo.ask(other)
            further.append(time.perf_counter() - start)
    return {
        "ratio": sum(theirs) / sum(ours),
        "baseline_seconds": statistics.fmean(theirs),
        "ours_seconds": statistics.fmean(ours),
        "images": len(timed),
        "further_question_seconds": statistics.median(further) if further else None,
        "slowest_further_question_seconds": max(further, default=None),
        **shell,
    }


def _images(options: Options) -> list[tuple[Path, list[str]]]:
    """The first warms both models up."""
    if not options.data:
        paths = photos(options, IMAGES)
        return [(path, QUESTIONS) for path in paths[-1:] + paths]
    found = [asked for asked in held_out(replace(options, limit=None)) if asked.dataset == PHOTOS]
    return [(asked.path, [q.text for q in asked.questions]) for asked in found[: 1 + (options.limit or IMAGES)]]


def _from_the_shell(options: Options, path: Path, questions: list[str]) -> Result:
    """The whole command, with the model converted: about a new image, and then about that image again."""
    command = [
        sys.executable,
        str(ROOT / "cli.py"),
        "ask",
        str(path),
        questions[0],
        f"--set=run.device={options.device}",
    ]
    result: Result = {"shell_peak_mb": 0}
    for name in ("shell_new_image_seconds", "shell_known_image_seconds"):
        start, process = time.perf_counter(), psutil.Popen(command, cwd=options.scratch, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            result["shell_peak_mb"] = max(result["shell_peak_mb"], round(process.memory_info().rss / 1e6))
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"`m4c ask` failed on {path}.")
        result[name] = time.perf_counter() - start
    return result
