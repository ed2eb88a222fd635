import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms.functional import to_tensor

from benchmarks.plain_rcnn import FULL_SIZE, PlainRcnn
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.cache.results import stage_fingerprint
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.recipes import recipe_for
from m4c.pipeline.stages.regions import rcnn_files, sources
from m4c.pipeline.stages.regions.checkpoint import Weights
from m4c.pipeline.stages.regions.frcnn import FasterRcnn
from m4c.pipeline.stages.regions.selection import best_per_class
from m4c.pipeline.stages.regions.settings import RegionSettings
from tests.detectors import GOLDEN
from tests.file_server import file_server

TINY = {"short_side": 250, "long_side": 330, "max_objects": 20}
TINY |= {"proposals_before_nms": 34, "proposals_after_nms": 30, "proposals": 100}
WEIGHTS = GOLDEN / "weights.safetensors"
WORDS = np.array([[0.1, 0.2, 0.5, 0.3], [0, 0, 1, 1]], np.float32)


def load(file, **settings):
    settings = RegionSettings(detector="frcnn", file=str(file), **{"precision": "fp32"} | settings)
    return regions.load(settings, "cpu", torch.get_num_threads()).network


def picture(name="landscape"):
    return Image.open(GOLDEN / f"{name}.png").convert("RGB")


def close(ours, theirs, tolerance):
    np.testing.assert_allclose(np.asarray(ours, np.float32), theirs, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", ["landscape", "portrait"])
@torch.inference_mode()
def test_it_gives_what_mmf_gives(name, monkeypatch):
    stored = load_file(GOLDEN / "expected.safetensors")
    expected = {key.removeprefix(f"{name}."): value for key, value in stored.items()}
    detector, image = load(WEIGHTS, **TINY), picture(name)
    pixels, scale = detector.prepare(image)
    height, width = pixels.shape[-2:]
    given = expected["input"][None, :, :height, :width]
    close(pixels, given, 2e-2)

    last_map, levels = detector.encode(given)
    for ours, key in zip([last_map, *levels], ["c5", "p2", "p3", "p4", "p5", "p6"], strict=True):
        close(ours[0], expected[key], 5e-3)
    proposals = detector.propose(levels, (width, height))
    close(proposals, expected["proposals"], 2e-2)
    close(detector.fc6(levels, proposals), expected["proposal_fc6"], 5e-3)
    scores = expected["class_logits"].softmax(-1)[:, 1:]
    best, confidence = best_per_class(proposals / scale + detector.last_pixel, scores, len(proposals))
    close(confidence, expected["proposal_confidence"][best], 5e-3)
    assert best[:20].tolist() == expected["obj_index"].tolist()

    monkeypatch.setattr(detector, "prepare", lambda image: (given, scale))
    found = detector.detect(image, expected["ocr_boxes_normalised"].numpy())
    extent = np.array(image.size * 2)
    close(found.boxes * extent, expected["obj_boxes"].numpy().clip(0, extent), 2e-2)
    assert found.labels == [str(number) for number in expected["obj_classes"].tolist()]
    close(found.scores, expected["obj_confidence"], 5e-3)
    close(found.appearance, expected["obj_fc6"], 5e-3)
    close(found.word_appearance, expected["ocr_fc6"], 5e-3)
    weight, bias = (detector.artefacts()["fc7"][name] for name in ("weight", "bias"))
    close(np.maximum(found.appearance @ weight.T + bias, 0), expected["obj_fc7"], 5e-3)


def test_the_full_size_model_takes_every_key(monkeypatch):
    shapes, used = json.loads((GOLDEN / "state_dict_full_size.json").read_text()), set()

    class Watched(Weights):
        def __getitem__(self, name):
            used.add(name)
            return super().__getitem__(name)

    # Only fc7 is read as numbers; the rest needs no memory.
    state = {name: torch.empty(shape, device="cpu" if "fc7" in name else "meta") for name, shape in shapes.items()}
    monkeypatch.setattr(rcnn_files, "read_weights", lambda path: Weights(state, path))
    monkeypatch.setattr(rcnn_files, "Weights", Watched)
    detector = FasterRcnn(RegionSettings(detector="frcnn", file=str(WEIGHTS)), torch.device("meta"), torch.float32)
    assert len(used) == len([name for name in shapes if "cell_anchors" not in name])  # anchors are computed
    assert [len(blocks) for blocks in detector.backbone.stages] == [3, 4, 23, 3]
    assert len(detector.rules.labels) == 1600
    assert (detector.rules.proposals_before_nms, detector.rules.proposals) == (1000, 1000)


def test_proposal_counts_come_from_the_checkpoints_config(monkeypatch):
    def counts(**settings):
        rules = rcnn_files.read_rcnn(WEIGHTS, RegionSettings(detector="frcnn", **settings))[1]
        return rules.proposals_before_nms, rules.proposals_after_nms, rules.proposals

    config = b"MODEL:\n  RPN:\n    ANCHOR_STRIDE: (4, 8)\n    PRE_NMS_TOP_N_TEST: 30\n    FPN_POST_NMS_TOP_N_TEST: 10\n"
    with file_server() as server:
        server.files["/detectron_model.yaml"] = config
        monkeypatch.setitem(sources.URLS["frcnn"], "visual-genome", f"{server.url}/detectron_model.pth")
        assert (counts(), counts(proposals=5)) == ((30, 1000, 10), (30, 1000, 5))
    shutil.copy(WEIGHTS, "local.pth")
    recipe = recipe_for("regions", settings := PipelineSettings(regions={"detector": "frcnn", "file": "local.pth"}))
    without = stage_fingerprint("regions", recipe)
    assert counts(file="local.pth") == (1000, 1000, 1000)
    Path("local.yaml").write_text("MODEL: {}")  # maskrcnn-benchmark's defaults apply
    assert counts(file="local.pth") == (6000, 1000, 2000)
    assert stage_fingerprint("regions", recipe) != without and recipe_for("regions", settings) == recipe
    Path("local.yaml").write_text("MODEL: {RPN: {PRE_NMS_TOP_N_TEST: many}}")
    with pytest.raises(UserError, match=r"local\.yaml"):
        counts(file="local.pth")


def test_a_file_that_the_first_release_trained_still_loads():
    model = FasterRCNN(resnet_fpn_backbone(backbone_name="resnet18", weights=None), 3)
    noted = {"genome": False, "epsilon": 1e-5, "labels": ["red", "blue"], "proposals": 300}
    save_file(model.state_dict(), "trained.safetensors", {"conventions": json.dumps(noted)})
    rules = rcnn_files.read_rcnn(Path("trained.safetensors"), RegionSettings(detector="frcnn"))[1]
    assert (rules.from_detectron, rules.labels, rules.proposals) == (False, ["red", "blue"], 300)


def test_both_key_styles_give_the_same():
    state = load_file(WEIGHTS)
    torch.save({"model": {f"module.{name}": tensor for name, tensor in state.items()}, "iteration": 1}, "long.pth")
    for name in [name.removesuffix("running_var") for name in state if name.endswith("running_var")]:
        state[name + "weight"] = state[name + "weight"] * state.pop(name + "running_var").rsqrt()
        state[name + "bias"] = state[name + "bias"] - state.pop(name + "running_mean") * state[name + "weight"]
    prefix = r"^(backbone\.(body\.stem|body|fpn)|roi_heads\.box\.\w+)\."
    short = {re.sub(prefix, "", name): tensor for name, tensor in state.items() if "anchor" not in name}
    torch.save(
        {"model": short | {"attr_linear1.weight": torch.ones(2, 2)}}, "short.pth", _use_new_zipfile_serialization=False
    )

    expected = load(WEIGHTS, **TINY).detect(picture(), WORDS)
    for file in ("long.pth", "short.pth"):
        found = load(file, **TINY).detect(picture(), WORDS)
        close(found.appearance, expected.appearance, 1e-2)
        close(found.word_appearance, expected.word_appearance, 1e-2)


def test_bf16_is_close_to_fp32():
    exact, fast = (load(WEIGHTS, precision=name, **TINY).detect(picture(), WORDS) for name in ("fp32", "bf16"))
    pair = (torch.tensor(found.word_appearance).float() for found in (exact, fast))
    assert F.cosine_similarity(*pair).min() > 0.995  # eight channels average out less rounding than hundreds do


@pytest.mark.parametrize("classes", [91, 4])
@torch.inference_mode()
def test_torchvisions_weights_give_what_torchvision_gives(classes):
    torch.manual_seed(0)
    backbone = resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    model = FasterRCNN(backbone, classes, min_size=96, max_size=160, rpn_post_nms_top_n_test=30).eval()
    model.roi_heads.score_thresh, model.roi_heads.nms_thresh, model.roi_heads.detections_per_img = 0, 1, 9999
    state = model.state_dict()
    if classes == 91:  # the COCO file has the keys of its day
        state = {re.sub(r"(blocks\.\d|conv)(\.0)+\.", r"\1.", name): tensor for name, tensor in state.items()}
    torch.save(state, "model.pth")
    seen = {}
    model.backbone.register_forward_hook(lambda _, inputs, output: seen.update(levels=output))
    model.rpn.register_forward_hook(lambda _, inputs, output: seen.update(proposals=output[0][0], images=inputs[0]))
    image = picture()
    theirs = model([to_tensor(image)])[0]

    detector = load("model.pth", short_side=96, long_side=160, proposals=30)
    pixels = detector.prepare(image)[0]
    height, width = seen["images"].image_sizes[0]
    close(detector.propose(detector.encode(pixels)[1], (width, height)), seen["proposals"], 0.05)
    found = detector.detect(image, WORDS)
    for box, label in zip(found.boxes * (image.size * 2), found.labels, strict=True):
        same_class = theirs["boxes"][theirs["labels"] == detector.rules.labels.index(label) + 1]
        assert np.abs(same_class.numpy() - box).max(1).min() < 0.2
    boxes = torch.tensor(np.concatenate([found.boxes, WORDS])) * torch.tensor([width, height] * 2)
    pooled = model.roi_heads.box_roi_pool(seen["levels"], [boxes], [(height, width)])
    fc6 = model.roi_heads.box_head.fc6(pooled.flatten(1)).relu()
    close(np.concatenate([found.appearance, found.word_appearance]), fc6, 2e-3 * float(fc6.max()))
    assert detector.rules.labels[0] == ("person" if classes == 91 else "0")


def test_the_benchmarks_baseline_gives_what_mmf_gives():
    plain = PlainRcnn(json.loads((GOLDEN / "sizes.json").read_text())["tiny"])
    plain.load_state_dict({name: tensor for name, tensor in load_file(WEIGHTS).items() if "anchor" not in name})
    expected = load_file(GOLDEN / "expected.safetensors")
    boxes, fc6 = plain.objects(picture())
    close(boxes, expected["landscape.obj_boxes"], 0.2)
    close(fc6, expected["landscape.obj_fc6"], 2e-2)
    words = plain.words(picture(), expected["landscape.ocr_boxes_normalised"].numpy())
    close(words, expected["landscape.ocr_fc6"], 2e-2)
    with torch.device("meta"):
        shapes = {name: list(tensor.shape) for name, tensor in PlainRcnn(FULL_SIZE).state_dict().items()}
    released = json.loads((GOLDEN / "state_dict_full_size.json").read_text())
    assert shapes == {name: shape for name, shape in released.items() if "anchor" not in name}
