import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import changed, load_settings, to_yaml
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.recipes import recipe_for, stage_code
from tests.extraction import sign

DETECTOR = """
import numpy as np
from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages.regions import Detector
from m4c.pipeline.store.records import Regions

class Colour(Detector):
    class Options(Section):
        label: str = "page"
        table: str = ""

    def detect(self, image, word_boxes):
        colour = np.array([image.getpixel((0, 0))]) / 255
        return Regions(
            boxes=np.array([[0.0, 0, 1, 1]]), labels=[self.options.label], scores=colour[:, 0], appearance=colour,
            word_appearance=colour.repeat(len(word_boxes), axis=0), size=image.size,
        )

class Unfinished(Detector):
    pass
"""
OWN = "regions.detector=colour:Colour"


@pytest.fixture(autouse=True)
def own_module(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("colour.py").write_text(DETECTOR)
    yield
    sys.modules.pop("colour", None)


def test_a_detector_of_ones_own_runs_on_every_page_and_is_cached_by_its_code(run):
    Path("photos").mkdir()
    Image.new("RGB", (90, 60), "navy").save("photos/two.tiff", save_all=True, append_images=[sign("STOP")])
    options = ["extract", "--images", "photos", "--workers", 1, "--set", OWN, "--set", "words.vectors=none"]
    assert run(*options, "--set", "regions.options.label=sheet")["computed"] == 1
    (row,) = run("export", "runs/features")
    assert [(found["label"], found["page"]) for found in row["objects"]] == [("sheet", 2), ("sheet", 1)]
    Path("colour.py").write_text(f"# A comment.\n{DETECTOR}")
    assert run(*options, "--set", "regions.options.label=sheet")["computed"] == 0
    Path("colour.py").write_text(DETECTOR.replace("/ 255", "/ 256"))
    assert run(*options, "--set", "regions.options.label=sheet")["computed"] == 1


def test_each_word_looks_like_its_own_page():
    params = changed(Params(), [OWN])
    pages = [sign("STOP"), Image.eval(sign("EXIT"), lambda level: 255 - level)]
    pages[0].save("two.tiff", save_all=True, append_images=pages[1:])
    record = Extractor({stage: recipe_for(stage, params) for stage in ("ocr", "regions")}).record(Path("two.tiff"))
    assert record.ocr.tokens == ["STOP", "EXIT"]
    expected = [np.array(page.getpixel((0, 0))) / 255 for page in pages]
    np.testing.assert_allclose(record.regions.word_appearance, expected, atol=1e-3)


def test_a_model_refuses_features_from_changed_code_or_files():
    Path("table.txt").write_text("one")
    params = changed(Params(), [OWN, "regions.options.table=table.txt"])
    recipe = recipe_for("regions", params)
    Path("table.txt").rename("moved.txt")
    moved = recipe_for("regions", changed(params, ["regions.options.table=moved.txt"]))
    assert (moved.identity, stage_code("regions", moved)) == (recipe.identity, stage_code("regions", recipe))
    Path("table.txt").write_text("two")
    with pytest.raises(UserError, match="is not here what it was"):
        Extractor({"regions": recipe})


def test_params_show_the_chosen_parts_settings_alone():
    own, default = (to_yaml(changed(Params(), changes).completed()) for changes in ([OWN], []))
    assert 'label: "page"' in own and "short_side" not in own.partition("train_detector:")[0]
    assert "joint_layers" in default and not any(key in default for key in ("options:", "proposals:", "glimpses:"))
    ramen = to_yaml(load_settings(Params, "ramen", ["regions.detector=frcnn"])[0])
    assert "glimpses:" in ramen and "proposals:" in ramen and "joint_layers:" not in ramen


@pytest.mark.parametrize(
    "changes, message",
    [
        (["regions.detector=colour"], "module:Class"),
        (["ocr.engine=tesseract"], "rapid, easy"),
        (["regions.detector=absent:Colour"], "Cannot import absent:Colour"),
        (["regions.detector=colour:Unfinished"], "must define detect"),
        (["model.network=colour:Colour"], "must be a subclass of"),
        ([OWN, "regions.options.labell=x"], "Did you mean label"),
        (["model.options.size=3"], "m4c has none"),
    ],
)
def test_a_wrong_part_is_named(changes, message):
    with pytest.raises(UserError, match=message):
        changed(Params(), changes).completed()
