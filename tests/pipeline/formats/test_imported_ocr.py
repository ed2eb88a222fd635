import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.imported_ocr import MAX_WORDS, read_ocr

ROW = {
    "image": "shop/a.jpg",
    "tokens": ["Room", "007", "4.50"],
    "boxes": [[0, 0, 50, 25], [100, 0, 150, 25], [0, 50, 220, 100]],
}
FRACTIONS = [[0, 0, 0.25, 0.25], [0.5, 0, 0.75, 0.25], [0, 0.5, 1, 1]]


def read(*rows):
    Path("ocr").write_bytes("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows).encode())
    return read_ocr([Path("ocr")])


def test_pixels_become_fractions_of_the_image_or_of_the_stated_size():
    for row, size in [(ROW, (200, 100)), (ROW | {"width": 200, "height": 100}, None)]:
        ocr = pickle.loads(pickle.dumps(read(row)["shop/a.jpg"])).to_ocr(size)
        assert (ocr.tokens, ocr.boxes.tolist(), ocr.size) == (ROW["tokens"], FRACTIONS, (200, 100))
        assert ocr.lines.tolist() == [0, 0, 1]
    larger = read(ROW | {"width": 200, "height": 100})["shop/a.jpg"].to_ocr((400, 200))
    assert (larger.boxes.tolist(), larger.size) == (FRACTIONS, (400, 200))


def test_without_boxes_and_without_words():
    rows = read({"image": "a.jpg", "tokens": ["x"]}, {"image": "b.jpg", "tokens": [], "boxes": []})
    assert rows["a.jpg"].to_ocr(None).boxes is None
    assert rows["b.jpg"].to_ocr(None).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + json.dumps(ROW) + "\r\n\r\n",
        json.dumps([ROW], indent=1),
        json.dumps(ROW).replace('"4.50"', "4.50").replace("25]", "25.0]"),
        {key.title(): value for key, value in ROW.items()} | {"Image": "shop\\a.jpg"},
        ROW | {"tokens": [" ", *ROW["tokens"]], "boxes": [[1, 2, 3, 4], *ROW["boxes"]]},
        ROW | {"boxes": [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]] for x1, y1, x2, y2 in ROW["boxes"]]},
        f"image;tokens;boxes\nshop/a.jpg;{json.dumps(ROW['tokens'])};{ROW['boxes']}",
    ],
)
def test_variants_have_the_clean_digest(variant):
    assert read(variant)["shop/a.jpg"].digest == read(ROW)["shop/a.jpg"].digest


def test_the_digest_follows_the_content():
    changes = [{}, {"tokens": list("abc")}, {"boxes": None}, {"width": 9, "height": 9}, {"confidences": [1, 1, 0.5]}]
    assert len({read(ROW | change)["shop/a.jpg"].digest for change in changes}) == len(changes)


@pytest.mark.parametrize("x, y", [("top_left_x", "top_left_y"), ("topLeftX", "topLeftY")])
def test_rosetta(x, y):
    word = {"word": "Nokia", "bounding_box": {x: -0.1, y: 0.5, "width": 0.4, "height": 0.25, "rotation": 3}}
    rows = read({"data": [{"image_id": "0a", "ocr_info": [word]}, {"image_id": "0b", "ocr_info": []}]})
    ocr = rows["0a.jpg"].to_ocr(None)
    assert ocr.tokens == ["Nokia"] and rows["0b.jpg"].tokens == []
    np.testing.assert_allclose(ocr.boxes, [[0, 0.5, 0.3, 0.75]])


@pytest.mark.parametrize(
    "change, size, message",
    [
        ({"tokens": ["one"]}, None, "1 tokens but 3 boxes"),
        ({"tokens": "Room 007"}, None, "must be a JSON list"),
        ({"tokens": None}, None, "needs image and tokens"),
        ({"tokens": ["x"] * (MAX_WORDS + 1)}, None, "limit is 10,000"),
        ({"tokens": ["x" * 1001] * 3}, None, "limit is 1,000"),
        ({"boxes": [[100, 0, 50, 25]] * 3}, None, "ends before it starts"),
        ({"boxes": [[0, 0, float("nan"), 25]] * 3}, None, "four numbers"),
        ({"boxes": FRACTIONS}, None, "look like fractions"),
        ({"width": 200}, None, "number in height"),
        ({"image": "first.jpg"}, None, "other words in ocr, line 1"),
        ({}, None, "add width and height"),
        ({}, (80, 200), "outside the upright image"),
        ({"width": 200, "height": 100}, (100, 200), "turned upright"),
    ],
)
def test_a_fault_is_named_with_its_line(change, size, message):
    with pytest.raises(UserError, match=f"^ocr, line 2: .*{message}"):
        read({"image": "first.jpg", "tokens": []}, ROW | change)["shop/a.jpg"].to_ocr(size)


def test_each_box_is_on_its_own_page():
    row = ROW | {"pages": [1, 3, 3], "page_sizes": [[200, 100], [9, 9], [400, 200]]}
    ocr = read(row)["shop/a.jpg"].to_ocr((400, 200))
    assert (ocr.pages.tolist(), ocr.lines.tolist(), ocr.size_of(3)) == ([1, 3, 3], [0, 1, 2], (800, 400))
    assert ocr.boxes[:2].tolist() == [[0, 0, 0.25, 0.25], [0.25, 0, 0.375, 0.125]]
    assert read(ROW | {"pages": [1, 1, 2]})["shop/a.jpg"].to_ocr((200, 100)).page_sizes.tolist() == [[200, 100]] * 2
    digests = [read(ROW | more)["shop/a.jpg"].digest for more in ({}, {"pages": [1, 1, 1]}, {"pages": [1, 1, 2]})]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pages": [0, 0, 1]}, "from 1 to 500"),
        ({"pages": [2, 1, 1]}, "rising order"),
        ({"pages": [1, 1, 2], "page_sizes": [[200, 100]]}, "from 1 to 1"),
        ({"page_sizes": [[200, 100], [200, 100]]}, "add pages"),
        ({"page_sizes": [200, 100]}, "for each page"),
        ({"pages": [1, 1, 2]}, "add page_sizes"),
    ],
)
def test_pages_that_make_no_sense_are_refused(change, message):
    with pytest.raises(UserError, match=message):
        read(ROW | change)["shop/a.jpg"].to_ocr(None)
