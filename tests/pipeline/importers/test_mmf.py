import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.importers.mmf import import_data
from m4c.pipeline.importers.mmf_pickles import read_checkpoint, read_npy, read_pickle
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.store.reader import Store
from tests.mmf_files import BATCH, imdb_rows, tables, write_imdb, write_lmdb, write_loose, write_vectors

# `np.array([1, -2], "f4")` in the opcodes that Python 2 uses: names and content are byte strings.
PYTHON_2 = (
    b"\x80\x02cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x02\x85cnumpy\ndtype\n"
    b"U\x02f4K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89U\x08\x00\x00\x80?\x00\x00\x00\xc0tb."
)


def bring(*imdbs, objects=None, ocr=None, fc7=None):
    settings = PipelineSettings.model_validate({"words": {"file": write_vectors("vectors.bin")}})
    paths = [Path(write_imdb(f"imdb{n}.npy", rows, header=n == 0)) for n, rows in enumerate(imdbs)]
    sources = {"objects": objects, "ocr": ocr, "fc7": fc7}
    import_data(settings, paths, **{key: path and Path(path) for key, path in sources.items()}, out=Path("out"))
    return Store("out/features")


def plain_rows(image_path, feature_path, answers=True):
    """ST-VQA's and OCR-VQA's layout."""
    dropped = {"image_classes"} if answers else {"image_classes", "answers"}
    paths = {"image_path": image_path, "feature_path": feature_path}
    return [
        {key: row[key] for key in row.keys() - dropped} | {key: path.format(i) for key, path in paths.items()}
        for i, row in enumerate(imdb_rows())
    ]


def assert_objects(store, name):
    for i, rows in enumerate(tables("obj").values()):
        regions = store.read(name.format(i)).regions
        np.testing.assert_array_equal(regions.appearance, rows.astype(np.float16))
        np.testing.assert_array_equal(regions.boxes, BATCH["obj_boxes"][i, : len(rows)])


@pytest.mark.parametrize("write", [write_loose, write_lmdb, lambda *given: write_lmdb(*given, False, protocol=2)])
def test_records_hold_what_mmf_would_feed_its_model(write):
    rows = imdb_rows()
    store = bring(rows[:4], rows[4:], objects=write("objects", tables("obj")), ocr=write("ocr", tables("ocr")))
    assert_objects(store, "a{}.jpg")
    for i, count in enumerate(BATCH["ocr_count"]):
        record = store.read(f"a{i}.jpg")
        assert (record.ocr.tokens, record.ocr.size) == (rows[i]["ocr_tokens"], (640, 480))
        np.testing.assert_array_equal(record.regions.word_appearance, BATCH["ocr_fc6"][i, :count].astype(np.float16))
        np.testing.assert_array_equal(record.words.fasttext, BATCH["ocr_fasttext"][i, :count])
        np.testing.assert_array_equal(np.unpackbits(record.words.phoc, 1, 604), BATCH["ocr_phoc"][i, :count])
    assert [question.id for question in read_questions(Path("out/imdb1.jsonl"))] == [104, 105, 106]


@pytest.mark.parametrize(
    ("feature_path", "answers", "key", "decoy"),
    [
        ("icdar/img_{}.npy", True, "train/icdar/img_{}", "test_task3/icdar/img_{}"),
        ("icdar/img_{}.npy", False, "test_task3/icdar/img_{}", "train/icdar/img_{}"),
        ("train/icdar/img_{}.npy", True, "train/icdar/img_{}", "{}"),
        ("book_00{}.npy", True, "book_00{}", "{}"),
        ("COCO_val2014_00{}.npy", True, "{}", "00{}"),
    ],
)
def test_each_convention_finds_the_images_own_features(feature_path, answers, key, decoy):
    decoys = {name: rows + 1 for name, rows in tables("obj", decoy).items()}
    objects = write_lmdb("objects", tables("obj", key) | decoys)
    assert_objects(bring(plain_rows("x/{}.jpg", feature_path, answers), objects=objects), "x/{}.jpg")


def test_an_image_without_features_does_not_take_those_under_its_number():
    features = tables("obj", "book_{}")
    features["3"] = features.pop("book_3")
    with pytest.raises(UserError, match=r"lacks 1 of the 7 images .* 3\.jpg"):
        bring(plain_rows("{}.jpg", "book_{}.npy"), objects=write_lmdb("objects", features))


def test_two_images_do_not_share_a_number():
    with pytest.raises(UserError, match="would share"):
        bring(plain_rows("x/{}.jpg", "shelf{}_5.npy"), objects=write_lmdb("objects", tables("obj", "{}")))


def test_older_fields_empty_words_and_boxes_past_the_edge_are_kept():
    row = imdb_rows()[6] | {"ocr_tokens": ["", "Café"], "ocr_normalized_boxes": [[-0.25, 0, 1.5, 1], [0, 0, 1, 1]]}
    row |= {"question_str": row.pop("question"), "valid_answers": [*row.pop("answers"), "<copy>"]}
    store = bring([{key: row[key] for key in row.keys() - {"question", "answers"}}])
    ocr = store.read("a6.jpg").ocr
    assert (store.stages, ocr.tokens, ocr.boxes[0].tolist()) == (("ocr", "words"), ["", "Café"], [-0.25, 0, 1.5, 1])
    (question,) = read_questions(Path("out/imdb0.jsonl"))
    assert (question.text, question.answers) == ("75 18 53 10 28", ("zebra",) * 10)


@pytest.mark.parametrize(
    ("kind", "rows", "message"),
    [
        ("ocr", np.ones((6, 48)), r"6 rows of a0\.jpg .* its 7 words"),
        ("obj", np.ones((99, 48)), "99 rows .* 100 object boxes"),
        ("obj", np.ones((100, 47)), "47"),
        ("obj", np.full((100, 48), np.nan), "not finite"),
        ("obj", np.ones((1, 14, 14, 48)), "not a table"),
    ],
)
def test_rows_that_do_not_match_are_refused(kind, rows, message):
    features = write_lmdb("features", tables(kind) | {"train/a0": rows})
    with pytest.raises(UserError, match=message):
        bring(imdb_rows(), **{"ocr" if kind == "ocr" else "objects": features})
    assert not list(Path("out").rglob("*.json*"))


def test_loose_rows_made_for_other_words_are_refused():
    write_loose("ocr", tables("ocr") | {"train/a6_info": np.array({"ocr_tokens": ["zz", "xq"]})})
    with pytest.raises(UserError, match=r"a6\.jpg .* not made for"):
        bring(imdb_rows(), ocr="ocr")


def test_an_imdb_that_contradicts_itself_or_another_is_refused():
    row = imdb_rows()[6]
    other = row | {"ocr_tokens": ["a", "b"]}
    with pytest.raises(UserError, match="entry 1: there are 1 OCR words but 2 boxes"):
        bring([row | {"ocr_tokens": ["a"]}])
    for imdbs in ([[row, other]], [[row], [other]]):
        with pytest.raises(UserError, match="other OCR words"):
            bring(*imdbs)


def test_fc7_is_stored_if_it_fits():
    objects = write_lmdb("objects", tables("obj"))
    Path("fc7_b.pkl").write_bytes(PYTHON_2)
    Path("fc7_w.pkl").write_bytes(pickle.dumps(np.ones((48, 2), np.float32), 0))
    with pytest.raises(UserError, match="48 wide"):
        bring(imdb_rows(), objects=objects, fc7=".")
    Path("fc7_w.pkl").write_bytes(pickle.dumps(np.ones((2, 48), np.float32), 0))
    layer = bring(imdb_rows(), objects=objects, fc7=".").artefacts("regions")["fc7"]
    weight, bias = layer["weight"], layer["bias"]
    assert (weight.shape, bias.tolist()) == ((2, 48), [1, -2])


class WritesAFile:
    def __reduce__(self):
        return open, ("written", "w")


def test_code_in_a_file_is_never_run():
    np.save("imdb.npy", np.array([{"image_id": WritesAFile()}]))
    torch.save({"model": {}, "config": WritesAFile()}, "model.ckpt")
    torch.save({"model": {}, "config": WritesAFile()}, "old.ckpt", _use_new_zipfile_serialization=False)
    for read in (
        lambda: read_npy(Path("imdb.npy")),
        lambda: read_pickle(io.BytesIO(pickle.dumps(WritesAFile())), "an entry"),
        lambda: read_checkpoint(Path("model.ckpt")),
        lambda: read_checkpoint(Path("old.ckpt")),
    ):
        with pytest.raises(UserError, match=r"io\.open.*never loaded"):
            read()
    assert not Path("written").exists()
