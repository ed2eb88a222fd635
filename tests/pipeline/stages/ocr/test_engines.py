"""What every engine owes its caller."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.images import open_image
from m4c.pipeline.stages.ocr.settings import OcrSettings
from tests.conftest import ROOT
from tests.lettering import lettered

AWKWARD = ROOT / "tests/data/awkward_images"
EXPECTED = json.loads((AWKWARD / "expected.json").read_bytes())


@pytest.fixture(scope="module", params=["rapid", pytest.param("easy", marks=pytest.mark.easyocr)])
def engine(request, tmp_path_factory):
    folder = os.environ.get("M4C_TEST_EASYOCR", "") if request.param == "easy" else ""
    if request.param == "easy" and not folder:
        pytest.skip("set M4C_TEST_EASYOCR to the folder that `python -m benchmarks.easyocr_weights DIR` fills")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("M4C_CACHE", str(tmp_path_factory.mktemp("cache")))
        return ocr.load(OcrSettings(engine=request.param, file=folder), "cpu", 1)


@pytest.mark.parametrize("name", [name for name, result in EXPECTED.items() if isinstance(result, dict)])
def test_awkward_images(engine, name):
    found = engine.read(open_image(AWKWARD / "images" / name)[0])
    count = len(EXPECTED[name]["words"])
    assert (found.tokens, list(found.size)) == (EXPECTED[name]["words"], EXPECTED[name]["size"])
    assert (found.boxes.shape, found.boxes.dtype) == ((count, 4), np.float32)
    assert found.lines.tolist() == [0] * count
    assert found.confidences.shape == (count,) and ((found.confidences > 0.5) & (found.confidences <= 1)).all()


def test_each_word_has_its_own_box_and_line(engine, capfd):
    image, boxes = lettered(["FRESH BREAD", "Baked every day"])
    found = engine.read(image)
    assert found.tokens == ["FRESH", "BREAD", "Baked", "every", "day"]
    assert found.lines.tolist() == [0, 0, 1, 1, 1]
    assert np.abs(found.boxes * (image.size * 2) - boxes).max() < 20  # half of the letters' size
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("size", [(1, 1), (2, 3000), (3000, 13), (7, 5), (1, 40)])
def test_noise_of_any_shape_is_no_error(engine, size):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    found = engine.read(noise)
    assert (found.size, found.boxes.shape) == (size, (len(found.tokens), 4))
