"""What holds for every detector, on the CPU and on a GPU."""

import dataclasses
import json
import pickle
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.regions.settings import RegionSettings
from tests.detectors import GOLDEN, tiny_detr, tiny_rcnn

# Ordinary, without width, a point, across the border, outside, and the whole image.
WORDS = np.float32(
    [[0.1, 0.2, 0.5, 0.3], [0.4, 0.2, 0.4, 0.3], [1, 1, 1, 1], [-0.2, 0.9, 0.3, 1.4], [2, 2, 3, 3], [0, 0, 1, 1]]
)


@pytest.fixture(scope="module", params=[tiny_detr, tiny_rcnn])
def tiny(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("detector"))


@pytest.fixture(scope="module")
def image():
    return Image.open(GOLDEN / "landscape.png").convert("RGB").resize((260, 205))


def load(values, device="cpu", **changes):
    return regions.load(RegionSettings(**values | changes), device, torch.get_num_threads())


def weights_of(values):
    return Path(values["file"], "model.safetensors" if values["detector"] == "detr" else "")


def copy_of(values):
    copy = shutil.copytree if values["detector"] == "detr" else shutil.copy
    return values | {"file": copy(values["file"], "copy.safetensors")}


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (1, 9000), (90, 60)])
def test_any_shape_and_any_box_gives_a_whole_record(tiny, image, size):
    found = load(tiny, max_objects=5, grid=3).detect(image.resize(size), WORDS)
    assert 1 <= len(found.boxes) == len(found.labels) == len(found.scores) == len(found.appearance) <= 5
    assert (len(found.word_appearance), len(found.grid), found.size) == (len(WORDS), 9, size)
    for features in (found.appearance, found.word_appearance, found.grid):
        assert features.dtype == np.float16 and np.isfinite(features).all()
    assert found.word_appearance[:4].any(axis=1).all()
    assert (found.boxes >= 0).all() and (found.boxes <= 1).all() and (found.boxes[:, :2] <= found.boxes[:, 2:]).all()
    assert (np.diff(found.scores) <= 0).all()


def test_objects_do_not_depend_on_words(tiny, image):
    detector = load(tiny)
    some, none = detector.detect(image, WORDS), detector.detect(image, WORDS[:0])
    assert none.word_appearance.shape == (0, some.word_appearance.shape[1])
    assert none.grid is None
    np.testing.assert_array_equal(some.appearance, none.appearance)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_results_do_not_depend_on_threads(tiny, image, precision):
    threads = torch.get_num_threads()
    settings = RegionSettings(**tiny | {"precision": precision, "short_side": 300, "long_side": 400})
    try:
        one, two = (regions.load(settings, "cpu", count).detect(image, WORDS) for count in (1, 2))
    finally:
        torch.set_num_threads(threads)
    np.testing.assert_equal(dataclasses.asdict(one), dataclasses.asdict(two))


def test_identity_follows_contents_and_settings_but_not_paths_or_precision(tiny):
    def identity(values, **changes):
        return regions.identity(RegionSettings(**values | changes))

    copy = copy_of(tiny)
    assert identity(copy, precision="fp32") == identity(tiny)
    for change in ({"max_objects": 3}, {"grid": 2}, {"short_side": 64}):
        assert identity(tiny, **change) != identity(tiny)
    save_file({"other": torch.ones(1)}, weights_of(copy))
    assert identity(copy) != identity(tiny)


def test_identity_and_size_need_no_torch(tiny):
    code = f"""
import sys
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.regions.settings import RegionSettings
settings = RegionSettings(**{tiny | {"long_side": 0}})
assert regions.identity(settings)["weights"] and regions.max_side(settings) == 1333 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=GOLDEN.parents[3])


def test_a_file_cut_short_is_refused_by_name(tiny):
    copy = copy_of(tiny)
    file = weights_of(copy)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UserError, match=r"copy\.safetensors.*cut short"):
        load(copy)


@pytest.mark.parametrize("part", ["layer2.1.bn2.running_var", "layer3.1.conv1.weight", "bbox_pred"])
def test_a_missing_tensor_is_named(tiny, part):
    copy = copy_of(tiny)
    state = load_file(weights_of(tiny))
    del state[next(name for name in state if part in name)]
    save_file(state, weights_of(copy))
    with pytest.raises(UserError, match=f"lacks the tensor .*{part}"):
        load(copy)


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(("name", "save"), [("x.pth", torch.save), ("x.pkl", pickle.dump)])
def test_code_in_a_checkpoint_is_not_run(name, save):
    with open(name, "wb") as file:
        save({"model": Touch()}, file)
    with pytest.raises(UserError, match="never loaded"):
        load({"detector": "frcnn", "file": name})
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        ({"detector": "frcnn", "file": "absent.pth"}, "no such file"),
        ({"detector": "frcnn", "weights": "cocoa"}, "visual-genome, coco"),
        ({"file": str(GOLDEN / "weights.safetensors")}, "regions.detector=frcnn"),
    ],
)
def test_wrong_weights_say_what_to_set(values, remedy):
    with pytest.raises(UserError, match=remedy):
        regions.identity(RegionSettings(**values))


def test_a_detr_of_another_design_is_refused(tmp_path):
    values = tiny_detr(tmp_path)
    config = Path(values["file"], "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dilation": True}))
    with pytest.raises(UserError, match="not the config of a DETR"):
        load(values)


def test_without_detectron2_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None if name == "detectron2" else find_spec(name))
    with pytest.raises(UserError, match="conda-forge detectron2"):
        regions.identity(RegionSettings(detector="detectron2"))


GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.mark.parametrize(
    ("device", "precision"), [("cpu", "bf16"), *(pytest.param("cuda", name, marks=GPU) for name in ("fp32", "bf16"))]
)
def test_other_devices_and_precisions_give_what_the_cpu_gives_in_fp32(tiny, image, device, precision):
    expected = load(tiny, precision="fp32", grid=2).detect(image, WORDS)
    detector = load(tiny, device, precision=precision, grid=2)
    found = detector.detect(image, WORDS)
    for name in ("word_appearance", "grid"):
        pair = (torch.tensor(getattr(record, name)).float() for record in (expected, found))
        assert F.cosine_similarity(*pair).min() > 0.99
    # Rounding may swap near ties, so each box is looked for among all of the CPU's.
    assert np.median(np.abs(found.boxes[:, None] - expected.boxes).max(-1).min(-1)) < 0.02
    np.testing.assert_equal(dataclasses.asdict(detector.detect(image, WORDS)), dataclasses.asdict(found))
    assert len(detector.detect(image.resize((3000, 2)), WORDS[:0]).word_appearance) == 0
