import pickle
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.regions.detectron import build
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import detectron2_configs
from m4c.pipeline.store.reader import Store
from tests.detectors import GOLDEN, as_options

pytestmark = [
    pytest.mark.detectron2,
    pytest.mark.skipif(not find_spec("detectron2"), reason="needs detectron2: run .ci/detectron2"),
]

WORDS = np.float32([[0.1, 0.2, 0.5, 0.3], [0.6, 0.7, 1.2, 0.9]])
FPN, C4 = "COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml", "COCO-Detection/faster_rcnn_R_50_C4_1x.yaml"
MASK, CASCADE = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x.yaml", "Misc/cascade_mask_rcnn_R_50_FPN_1x.yaml"


def narrow(base):
    """Write a narrow version of a config, and its seeded weights. Gives our settings and detectron2's own model."""
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model

    chosen = {"weights": base} if base.startswith("grid-feats") else {"config": base}
    Path("narrow.yaml").write_text(f"""
_BASE_: {detectron2_configs(RegionSettings(detector="detectron2", **chosen))[0]}
INPUT: {{MIN_SIZE_TEST: 120, MAX_SIZE_TEST: 200}}
MODEL:
  DEVICE: cpu
  PIXEL_STD: [57.0, 57.0, 57.0]
  RESNETS: {{STEM_OUT_CHANNELS: 8, RES2_OUT_CHANNELS: 16, WIDTH_PER_GROUP: 4}}
  FPN: {{OUT_CHANNELS: 16}}
  RPN: {{POST_NMS_TOPK_TEST: 20}}
  ROI_BOX_HEAD: {{FC_DIM: 32}}
  ROI_MASK_HEAD: {{CONV_DIM: 4}}
  ROI_HEADS: {{SCORE_THRESH_TEST: 0.0, NMS_THRESH_TEST: 1.0}}
TEST: {{DETECTIONS_PER_IMAGE: -1}}
""")
    config = get_cfg()
    config.merge_from_file("narrow.yaml")
    torch.manual_seed(0)
    model = build_model(config).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith("conv3.norm.weight"):  # else activations double with each block
            tensor.fill_(0.2)
    torch.save({"model": model.state_dict()}, "narrow.pth")
    return {"detector": "detectron2", "config": "narrow.yaml", "file": "narrow.pth", "precision": "fp32"}, model


def load(values, **changes):
    return regions.load(RegionSettings(**values | changes), "cpu", torch.get_num_threads()).network


@pytest.fixture
def image():
    return Image.open(GOLDEN / "landscape.png").convert("RGB")


@pytest.mark.parametrize("base", [FPN, C4, MASK, CASCADE, "grid-feats-R-50"])
@torch.inference_mode()
def test_it_gives_what_detectron2_gives(base, image):
    from detectron2.data.transforms import ResizeShortestEdge
    from detectron2.structures import Boxes, Instances

    values, model = narrow(base)
    detector = load(values)
    found = detector.detect(image, WORDS)

    pixels = np.asarray(image)[..., ::-1]
    pixels = ResizeShortestEdge(120, 200).get_transform(pixels).apply_image(pixels)
    inputs = [{"image": torch.tensor(pixels).permute(2, 0, 1).float()}]
    extent = torch.tensor(pixels.shape[1::-1] * 2)
    model.roi_heads.mask_on = False
    if base != CASCADE:  # of which only the first stage is used
        theirs = model.inference(inputs, do_postprocess=False)[0]
        for box, label in zip(torch.tensor(found.boxes) * extent, found.labels, strict=True):
            same_class = theirs.pred_boxes.tensor[theirs.pred_classes == detector.labels.index(label)]
            assert (same_class - box).abs().amax(1).min() < 0.01

    # Given our boxes as its proposals, its own forward pass must hand its predictor our features, through our fc7.
    boxes = torch.tensor(np.concatenate([found.boxes, WORDS])) * extent
    model.proposal_generator, seen = None, []
    predictor = model.roi_heads.box_predictor
    (predictor[0] if base == CASCADE else predictor).register_forward_pre_hook(lambda _, given: seen.extend(given))
    model.inference([inputs[0] | {"proposals": Instances(pixels.shape[:2], proposal_boxes=Boxes(boxes))}])
    features = np.concatenate([found.appearance, found.word_appearance]).astype(np.float32)
    if base == C4:
        assert detector.artefacts() == {}
    else:
        weight, bias = (detector.artefacts()["fc7"][name] for name in ("weight", "bias"))
        features = np.maximum(features @ weight.T + bias, 0)
    np.testing.assert_allclose(features, seen[0], atol=2e-3 * float(seen[0].max()))
    assert detector.labels[0] == ("0" if base.startswith("grid-feats") else "person")


def test_the_model_zoos_pickles_and_attribute_heads_load(image):
    values, model = narrow("grid-feats-R-50")
    arrays = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    arrays["roi_heads.attribute_predictor.fc.weight"] = np.ones((2, 2), np.float32)
    Path("zoo.pkl").write_bytes(pickle.dumps({"model": arrays, "__author__": "Detectron2 Model Zoo"}, protocol=2))
    Path("attributes.yaml").write_text("""
_BASE_: narrow.yaml
MODEL:
  ATTRIBUTE_ON: true
  ROI_HEADS: {NAME: AttributeStandardROIHeads}
  ROI_BOX_HEAD: {NAME: AttributeFastRCNNConvFCHead}
""")
    found = load(values, file="zoo.pkl", config="attributes.yaml").detect(image, WORDS)
    np.testing.assert_array_equal(found.appearance, load(values).detect(image, WORDS).appearance)


@pytest.mark.parametrize(("name", "blocks"), [("R-50", 6), ("X-101", 23), ("X-152", 36)])
def test_the_grid_feats_configs_build(name, blocks):
    settings = RegionSettings(detector="detectron2", weights=f"grid-feats-{name}")
    with torch.device("meta"):
        model = build(settings, torch.device("meta"))[1]
    assert len(model.backbone.res4) == blocks
    assert model.roi_heads.box_head.fc1.weight.shape == (1024, 2048)
    assert regions.max_side(settings) == 1000


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
def test_any_shape_and_flat_boxes_work(image, size):
    flat = np.float32([[0.4, 0.2, 0.4, 0.3]])
    found = load(narrow(FPN)[0], grid=2).detect(image.resize(size), flat)
    assert np.isfinite(found.appearance).all() and found.word_appearance.any() and found.grid.shape == (4, 16)


def test_bf16_is_close_to_fp32(image):
    values = narrow(FPN)[0]
    pair = (load(values, precision=name).detect(image, WORDS).word_appearance for name in ("fp32", "bf16"))
    assert F.cosine_similarity(*(torch.tensor(rows).float() for rows in pair)).min() > 0.999


def test_weights_that_do_not_fit_the_config_are_refused():
    values, model = narrow(FPN)
    state = model.state_dict()
    torch.save(state | {"backbone.bottom_up.res4.6.conv1.weight": torch.ones(1)}, "deeper.pth")
    with pytest.raises(UserError, match=r"res4\.6\.conv1"):
        load(values, file="deeper.pth")
    del state["roi_heads.box_head.fc2.bias"]
    torch.save(state, "incomplete.pth")
    with pytest.raises(UserError, match=r"lacks the tensor roi_heads\.box_head\.fc2\.bias"):
        load(values, file="incomplete.pth")
    with pytest.raises(UserError, match="need their config"):
        load(values, config="")
    with pytest.raises(UserError, match="not an R-CNN"):
        load(values, config="COCO-Detection/rpn_R_50_FPN_1x.yaml")


def test_identity_follows_every_config_file():
    settings = RegionSettings(**narrow(FPN)[0] | {"config": "outer.yaml"})
    Path("outer.yaml").write_text("_BASE_: narrow.yaml")
    before = regions.identity(settings)
    Path("narrow.yaml").write_text(Path("narrow.yaml").read_text().replace("120", "130"))
    assert regions.identity(settings) != before


def test_extract_stores_fc6_and_fc7(run, image):
    values, model = narrow(FPN)
    Path("images").mkdir()
    image.save("images/a.png")
    result = run("extract", "--images", "images", "--out", "store", "--set", "ocr.engine=none", *as_options(values))
    assert (result["computed"], result["failed"]) == (1, [])
    store = Store(Path("store"))
    np.testing.assert_array_equal(store.read("a.png").regions.boxes, load(values).detect(image, WORDS[:0]).boxes)
    np.testing.assert_array_equal(
        store.artefacts("regions")["fc7"]["weight"], model.roi_heads.box_head.fc2.weight.detach()
    )
