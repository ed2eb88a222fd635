import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont
from torchvision.ops import box_convert, roi_align

from m4c.pipeline.stages import regions
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import DETR

NO_WORDS = np.zeros((0, 4), np.float32)


@pytest.fixture(scope="module")
def detr():
    return regions.load(RegionSettings(precision="fp32"), "cpu", torch.get_num_threads()).network


@pytest.fixture(scope="module")
def portrait():
    """A real photo, of Grace Hopper."""
    from matplotlib.cbook import get_sample_data

    return Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("RGB").resize((213, 250))


def test_it_gives_what_transformers_gives(detr, portrait):
    from torchvision.transforms.functional import normalize, to_tensor
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained(DETR).eval()
    maps = []
    model.model.input_projection.register_forward_hook(lambda _, inputs, output: maps.extend(inputs))
    with torch.inference_mode():
        output = model(normalize(to_tensor(portrait), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))[None])
    scores, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)
    order = scores.argsort(descending=True)[:10]  # further down, scores are too close for the order to be sure
    boxes = box_convert(output.pred_boxes[0, order], "cxcywh", "xyxy").clamp(0, 1)
    cells = (boxes * torch.tensor(portrait.size * 2) - 0.5) / 32 + 0.5
    appearance = roi_align(maps[0], [cells], 7, sampling_ratio=2, aligned=True).mean((2, 3))

    found = detr.detect(portrait, NO_WORDS)
    assert found.labels[:10] == [model.config.id2label[number] for number in classes[order].tolist()]
    np.testing.assert_allclose(found.scores[:10], scores[order], atol=1e-3)
    np.testing.assert_allclose(found.boxes[:10], boxes, atol=1e-3)
    np.testing.assert_allclose(found.appearance[:10], appearance, atol=1e-2, rtol=1e-2)


def test_it_finds_the_person(detr, portrait):
    found = detr.detect(portrait, NO_WORDS)
    assert {label for label, score in zip(found.labels, found.scores, strict=True) if score > 0.9} == {"person", "tie"}
    assert found.appearance.shape == (100, 2048)
    assert (np.diff(found.scores) <= 0).all()


def test_bf16_is_close_to_fp32(detr, portrait):
    words = np.array([[0.2, 0.7, 0.6, 0.8]], np.float32)
    exact = detr.detect(portrait, words)
    fast = regions.load(RegionSettings(precision="bf16"), "cpu", torch.get_num_threads()).detect(portrait, words)
    ours, theirs = exact.labels.index("person"), fast.labels.index("person")
    np.testing.assert_allclose(fast.boxes[theirs], exact.boxes[ours], atol=0.01)
    for pair in ((exact.appearance[ours], fast.appearance[theirs]), (exact.word_appearance, fast.word_appearance)):
        assert F.cosine_similarity(*(torch.tensor(rows).float() for rows in pair), dim=-1) > 0.999


def test_words_of_one_colour_look_alike(detr):
    image, boxes = Image.new("RGB", (256, 224), "white"), []
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(26)
    for row, colour in enumerate(["red", "blue", "green"]):
        for column, word in enumerate(["OPEN", "SALE"]):
            place = (20 + 120 * column, 20 + 70 * row)
            draw.text(place, word, colour, font)
            boxes.append(draw.textbbox(place, word, font))
    looks = detr.detect(image, np.array(boxes, np.float32) / (image.size * 2)).word_appearance.astype(np.float32)
    fine = looks[:, :320]  # the stem and the first stage
    similarity = fine @ fine.T
    np.fill_diagonal(similarity, 0)
    assert similarity.argmax(1).tolist() == [1, 0, 3, 2, 5, 4]
    np.testing.assert_allclose([np.linalg.norm(part) for part in np.split(looks[0], [64, 320, 832])], 1, atol=1e-2)


@pytest.mark.parametrize(
    ("size", "seen"), [((300, 200), (200, 300)), ((2000, 1000), (666, 1333)), ((900, 1000), (889, 800))]
)
def test_large_images_are_shrunk_and_small_ones_left(detr, size, seen):
    assert detr.prepare(Image.new("RGB", size)).shape[-2:] == seen
