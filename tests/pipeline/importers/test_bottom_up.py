import base64
import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.importers.bottom_up import import_hdf5, import_tsv
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Record
from m4c.pipeline.store.writer import write_store

NAMES = "COCO_val2014_{id:012d}.jpg"
OUT = Path("store")


def tsv(ids, width=8, name="features.tsv"):
    boxes = np.array([[0, 0, 320, 120], [64, 240, 641, 480]], "<f4")
    lines = []
    for number in ids:
        features = np.arange(2 * width, dtype="<f4") + number
        lines.append(b"\t".join([b"%d\t640\t480\t2" % number, *map(base64.b64encode, (boxes, features))]) + b"\r\n")
    Path(name).write_bytes(b"".join(lines))
    return Path(name)


def hdf5(features="image_features", boxes="spatial_features", scale=1, rows=None):
    appearance = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
    appearance[1, 2] = 0
    with h5py.File("val.hdf5", "w") as file:
        file[features] = appearance
        file[boxes] = np.tile(np.float32([0.1, 0.2, 0.5, 0.9, 0.4, 0.7]) * scale, (2, 3, 1))
    Path("val_ids_map.json").write_text(json.dumps({"image_id_to_ix": rows or {"7": "1", "9": 0}}))
    return Path("val.hdf5")


def test_tsv(run):
    assert run("import", "tsv", tsv([5, 42]), "--names", NAMES, "--out", OUT)["images"] == 2
    regions = Store(OUT).read("COCO_val2014_000000000042.jpg").regions
    np.testing.assert_allclose(regions.boxes, [[0, 0, 0.5, 0.25], [0.1, 0.5, 1, 1]])
    np.testing.assert_array_equal(regions.appearance, np.arange(16).reshape(2, 8) + 42)
    assert regions.size == (640, 480)


@pytest.mark.parametrize("keys", [(), ("features", "boxes"), ("image_features", "box_features")])
def test_hdf5(run, keys):
    run("import", "hdf5", hdf5(*keys), "--names", "{id}.png", "--out", OUT)
    store = Store(OUT)
    assert store.names == ["7.png", "9.png"]
    regions = store.read("7.png").regions
    np.testing.assert_array_equal(regions.appearance, np.arange(13, 21).reshape(2, 4))
    np.testing.assert_allclose(regions.boxes, [[0.1, 0.2, 0.5, 0.9]] * 2)


def test_a_second_import_adds_to_the_first():
    import_tsv([tsv([1, 2])], OUT, "{id}.jpg")
    result = import_tsv([tsv([2, 3])], OUT, "{id}.jpg")
    assert (result["images"], result["imported"], result["kept"]) == (3, 2, 1)
    assert [Store(OUT).read(f"{n}.jpg").regions.appearance[0, 0] for n in (1, 2, 3)] == [1, 2, 3]
    with pytest.raises(UserError, match="4 wide"):
        import_tsv([tsv([4], width=4)], OUT, "{id}.jpg")


def test_questions_name_the_images_of_a_file_that_mixes_splits():
    names = ["COCO_train2014_000000000001.jpg", "COCO_val2014_000000000003.jpg"]
    Path("q.csv").write_text("image,question\n" + "".join(f"{name},what\n" for name in names))
    assert import_tsv([tsv([1, 2, 3])], OUT, questions=[Path("q.csv")])["skipped"] == 1
    assert Store(OUT).names == names
    Path("q.csv").write_text("image,question\ntrain_1.png,what\nval_1.png,what\n")
    with pytest.raises(UserError, match="number of its own"):
        import_tsv([tsv([1])], OUT, questions=[Path("q.csv")])


def test_a_file_cut_short_names_its_line_and_leaves_the_store():
    import_tsv([tsv([1])], OUT, "{id}.jpg")
    file = tsv([2, 3])
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(UserError, match="line 2"):
        import_tsv([file], OUT, "{id}.jpg")
    assert Store(OUT).names == ["1.jpg"]


def test_other_features_are_not_replaced():
    import_tsv([tsv([1])], Path("first"), "{id}.jpg")
    record = Record(regions=Store("first").read("1.jpg").regions)
    write_store(OUT, [("mine.jpg", record)], {"regions": Recipe(settings={}, identity={"detector": "detr"})})
    with pytest.raises(UserError, match="another --out"):
        import_tsv([tsv([1])], OUT, "{id}.jpg")
    assert Store(OUT).names == ["mine.jpg"]


@pytest.mark.parametrize("names", ["a.jpg", "{}.jpg", "{image}.jpg", "{id:s}", "{id", ""])
def test_bad_name_formats(names):
    with pytest.raises(UserError, match="--names"):
        import_tsv([tsv([1])], OUT, names)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"scale": 640}, "pixels"), ({"features": "other"}, "image_features"), ({"rows": {"7": 2}}, "has 2 images")],
)
def test_bad_hdf5(changes, message):
    with pytest.raises(UserError, match=message):
        import_hdf5(hdf5(**changes), OUT, NAMES)
