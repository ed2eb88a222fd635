import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageDraw
from safetensors.torch import save_file

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.datasets.split import held_out
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.regions.annotations import clevr_box, read_scenes
from m4c.pipeline.stages.regions.settings import DetectorTrainSettings, RegionSettings
from m4c.pipeline.stages.regions.train import average_precision, train_detector
from m4c.pipeline.store.keys import image_hash

SMALL = {"short_side": 64, "pyramid_width": 16, "fc_width": 32, "learning_rate": 2e-3, "held_out": 0.25}


def draw_squares(count):
    """A red or a blue square on each image, and a COCO file that calls the images .png, though they are JPEGs."""
    Path("images").mkdir()
    rng, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        (x, y), colour = rng.integers(2, 34, 2).tolist(), ["red", "blue"][number % 2]
        image = Image.new("RGB", (64, 64), "grey")
        ImageDraw.Draw(image).rectangle([x, y, x + 27, y + 27], colour)
        image.save(f"images/{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.png", "width": 64, "height": 64})
        annotations.append({"image_id": number, "category_id": 7 + number % 2, "bbox": [x, y, 28, 28]})
    categories = [{"id": 7, "name": "red"}, {"id": 8, "name": "blue"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def train(content, out="detector.safetensors", device="cpu", replace=False, **settings):
    Path("boxes.json").write_text(json.dumps(content))
    settings = DetectorTrainSettings(**SMALL | settings)
    paths = {"images": Path("images"), "annotations": Path("boxes.json"), "out": Path(out)}
    return train_detector(**paths, settings=settings, device=device, replace=replace)


def test_a_trained_detector_finds_held_out_objects_and_extracts(capsys):
    content = draw_squares(19)
    Path("images/16.jpg").unlink()
    Path("images/17.jpg").write_bytes(b"")
    content["images"][18]["width"] = 32
    content["annotations"].pop(0)  # an image may show nothing
    result = train(content, epochs=8)
    held = held_out([image_hash(Path(f"images/{number}.jpg")) for number in range(16)], SMALL["held_out"])
    assert (result["images"], result["held_out"], result["classes"]) == (16 - len(held), len(held), 2)
    assert result["ap50"] > 0.7
    warnings = capsys.readouterr().err
    assert "1 of 19" in warnings and "17.jpg" in warnings and "18.jpg" in warnings

    settings = RegionSettings(detector="frcnn", file=result["file"], max_objects=3)
    found = regions.load(settings, "cpu", 1).detect(Image.open("images/1.jpg"), np.zeros((0, 4)))
    assert found.appearance.shape == (3, 32) and set(found.labels) <= {"red", "blue"}
    assert regions.max_side(settings) == 107

    first = Path(result["file"]).read_bytes()
    with pytest.raises(UserError, match="--replace"):
        train(content, epochs=1)
    assert Path(result["file"]).read_bytes() == first
    train(content, epochs=1, replace=True, held_out=0.8)
    assert Path(result["file"]).read_bytes() != first


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_it_trains_on_a_gpu():
    torch.manual_seed(0)
    Path("resnet").mkdir()
    Path("resnet/config.json").write_text('{"architecture": "resnet18"}')
    save_file(torchvision.models.resnet18().state_dict(), "resnet/model.safetensors")
    assert train(draw_squares(16), device="cuda", backbone="resnet", epochs=20)["ap50"] > 0.5


def test_bad_input_is_refused_before_training():
    content = draw_squares(1)
    with pytest.raises(UserError, match="too few"):
        train(content)
    with pytest.raises(UserError, match=r"\.safetensors"):
        train(content, out="detector.pth")
    with pytest.raises(UserError, match="COCO-format"):
        train({"questions": []})


def test_clevr_boxes_by_hand():
    # With no depth, the radius is 3.45 * 15 times the object's height above the floor.
    thing = {
        "3d_coords": [0, 0, 0.4],
        "pixel_coords": [100, 50, 9],
        "size": "small",
        "color": "red",
        "material": "metal",
    }
    assert clevr_box(thing | {"shape": "sphere"}, [1, 0]) == pytest.approx([79.3, 29.3, 120.7, 70.7])
    assert clevr_box(thing | {"shape": "cube"}, [1, 0]) == pytest.approx([73.09, 23.09, 126.91, 76.91])
    assert clevr_box(thing | {"shape": "cylinder"}, [1, 0]) == pytest.approx([77.23, 18.27, 122.77, 83.37], abs=0.01)

    objects = [thing | {"shape": "sphere", "pixel_coords": place} for place in ([0, 160, 9], [-50, 160, 9])]
    scene = {"image_filename": "a.png", "directions": {"right": [1, 0, 0]}, "objects": objects}
    Path("scenes.json").write_text(json.dumps({"scenes": [scene]}), "utf-8-sig")
    [read] = read_scenes(Path("scenes.json"))
    assert read.labels == ["small red metal sphere"]  # the other is out of view
    np.testing.assert_allclose(read.boxes * (480, 320, 480, 320), [[0, 139.3, 20.7, 180.7]], atol=1e-3)


def test_average_precision_by_hand():
    a, b, c = [0, 0, 1, 1], [2, 2, 3, 3], [5, 5, 6, 6]
    # A hit, its duplicate, a hit, and an object that is never found: (1 + 2/3 + 0) / 3.
    found = [(np.float32([a, a, b]), np.float32([0.9, 0.8, 0.7])), (np.float32([c]), np.float32([0.1]))]
    assert average_precision(found, [np.float32([a, b, c]), np.zeros((0, 4), np.float32)]) == pytest.approx(5 / 9)
