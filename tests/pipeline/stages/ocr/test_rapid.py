import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.runtime import shared_core
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr import rapid, reader, runtime
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.quiet import no_telemetry
from tests.conftest import ROOT
from tests.lettering import lettered

LINES = ["DEEP WATER", "Keep out"]
WORDS = ["DEEP", "WATER", "Keep", "out"]


@pytest.mark.parametrize("degrees", [30, -60, 90, 180, 270])
def test_text_at_any_angle_is_read_in_its_own_order(engine, degrees):
    found = engine.read(lettered(LINES)[0].rotate(degrees, resample=3, expand=True, fillcolor="white"))
    assert (found.tokens, found.lines.tolist()) == (WORDS, [0, 0, 1, 1])


def test_a_large_photo_gives_the_boxes_of_its_small_twin(engine):
    image = lettered(LINES)[0]
    small, large = engine.read(image), engine.read(image.resize((4000, 1600)))
    assert small.tokens == large.tokens == WORDS
    np.testing.assert_allclose(small.boxes, large.boxes, atol=0.06)


def test_a_page_of_two_hundred_words(engine):
    lines = [" ".join(f"{name} {1000 + 37 * row + i}" for i, name in enumerate([*WORDS, "Exit"])) for row in range(20)]
    assert engine.read(lettered(lines, (1000, 600), 20)[0]).tokens == " ".join(lines).split()


def test_results_depend_on_neither_threads_nor_earlier_images(engine):
    image = lettered(LINES)[0].rotate(5)
    engine.read(lettered(["Something else entirely"], (700, 300))[0])
    used, fresh = engine.read(image), ocr.load(OcrSettings(), "cpu", 2).read(image)
    for name in ("tokens", "boxes", "confidences", "lines"):
        np.testing.assert_array_equal(getattr(used, name), getattr(fresh, name))


def test_words_end_at_spaces_and_not_at_gaps():
    alphabet = ["", "A", "B", " "]
    steps = [" ", "A", "A", "", "A", "", "", "", "", "B", "", " ", "", "B", "", ""]
    words = reader.decode(np.eye(4)[[alphabet.index(step) for step in steps]], alphabet, 16)
    assert [(word.text, word.start * 16, word.end * 16) for word in words] == [("AAB", 0, 11.5), ("B", 11.5, 16)]


@pytest.mark.parametrize(
    ("read", "words"),
    [
        ("BUY•SELL·TRADE", "BUY SELL TRADE"),
        ("col·legi", "col·legi"),
        ("2*4", "2*4"),
        ("24,5oo", "24,500"),
        ("H2O", "H2O"),
    ],
)
def test_ornaments_part_words_and_an_o_among_digits_is_a_zero(read, words):
    alphabet = ["", *sorted(set(read)), " "]
    steps = [index for letter in read for index in (alphabet.index(letter), 0)]
    assert [word.text for word in reader.decode(np.eye(len(alphabet))[steps], alphabet, len(steps))] == words.split()


def test_both_runtimes_give_the_same_words(engine, monkeypatch):
    """The GPU's code path, run by onnxruntime's CPU provider."""
    monkeypatch.setattr(rapid, "load_network", lambda path, *_: runtime.OnnxRuntime(path, ("CPUExecutionProvider", {})))
    other, image = ocr.load(OcrSettings(), "cpu", 1), lettered(LINES, (416, 160))[0]
    assert other.read(image).tokens == WORDS
    theirs, ours = (side._detector(np.array(image)) for side in (other, engine))
    assert np.abs(theirs - ours).mean() < 0.05 * theirs.mean()  # bfloat16 moves the edges a little


def test_rewriting_the_last_layers_of_the_detector_keeps_its_output():
    with no_telemetry():
        core, outputs = shared_core(), []
    plain, rewritten = (core.read_model(rapid.weights(OcrSettings())["detector"]) for _ in range(2))
    runtime._speed_up_head(rewritten)
    assert "ConvolutionBackpropData" not in {node.get_type_name() for node in rewritten.get_ops()}
    pixels = np.array(lettered(LINES, (416, 160))[0], np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    for model in (plain, rewritten):
        outputs.append(core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(pixels)[0])
    np.testing.assert_allclose(*outputs, atol=1e-4)


@pytest.mark.gpu
def test_on_a_gpu():
    with no_telemetry():
        import onnxruntime
    import torch

    if not torch.cuda.is_available() or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        pytest.skip("needs a CUDA device and onnxruntime-gpu")
    assert ocr.load(OcrSettings(), "cuda", 1).read(lettered(LINES)[0]).tokens == WORDS


def test_it_loads_no_torch_prints_nothing_sends_nothing_and_leaves_the_host_alone(tmp_path):
    script = """
import os, sys, cv2
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.settings import OcrSettings
from tests.lettering import lettered
cv2.setNumThreads(3)
before = dict(os.environ)
assert ocr.load(OcrSettings(), "auto", 1).read(lettered(["STOP"])[0]).tokens == ["STOP"]
assert "torch" not in sys.modules
assert (dict(os.environ), cv2.getNumThreads()) == (before, 3)
assert not sys.modules["openvino_telemetry"].Telemetry().consent
"""
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"]}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_identity_follows_the_weights_and_not_their_place(tmp_path):
    default, copy = ocr.identity(OcrSettings()), OcrSettings(file=str(tmp_path))
    assert json.loads(json.dumps(default)) == default != ocr.identity(OcrSettings(side=2048))
    with pytest.raises(UserError, match=r"lacks PP-OCRv6_det_small\.onnx"):
        ocr.identity(copy)
    for path in rapid.weights(OcrSettings()).values():
        shutil.copy(path, tmp_path)
    assert ocr.identity(copy) == default
    os.truncate(tmp_path / rapid.FILES["detector"], 100_000)
    assert ocr.identity(copy) != default
    with pytest.raises(UserError, match=r"det_small\.onnx is not a whole ONNX model"):
        ocr.load(copy, "cpu", 1)


def test_a_signal_is_still_handled_after_two_engines_are_freed():
    program = """
import faulthandler, gc, signal
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.settings import OcrSettings
faulthandler.enable()
engines = [ocr.load(OcrSettings(), "cpu", 1) for _ in range(2)]
while engines:
    del engines[0]
    gc.collect()
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "handled\n"
