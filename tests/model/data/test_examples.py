import unicodedata
from pathlib import Path

import numpy as np
import pytest

from m4c.model.data.examples import StoreDataset, match_images
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Ocr, Recipe, Record
from m4c.pipeline.store.writer import write_store
from tests.miniatures import picture, write

NAMES = [unicodedata.normalize("NFD", "café.jpg"), "IMG_1.JPG", "shop/a.jpg"]


@pytest.fixture
def store():
    def record(name):
        return Record(
            ocr=Ocr(
                tokens=[name], boxes=None, confidences=np.ones(1, np.float32), lines=np.zeros(1, np.int32), size=None
            )
        )

    recipes = {"ocr": Recipe(settings={}, identity={"engine": "imported"})}
    write_store(Path("store"), [(name, record(name)) for name in NAMES], recipes)
    return Store("store")


def test_questions_find_their_images_in_other_spellings_and_the_rest_are_named(store, capsys):
    names = ["café.jpg", "photos/img_1.jpg", "/home/me/photos/shop/a.jpg", "IMG_1.png"]
    Path("q.csv").write_text("image,question\n" + "".join(f"{name},What?\n" for name in names))
    assert [example.record.ocr.tokens[0] for example in StoreDataset("store", "q.csv")] == NAMES
    assert "'IMG_1.png' (nearest: 'IMG_1.JPG')" in capsys.readouterr().err


def test_the_wrong_store_is_refused(store):
    with pytest.raises(UserError, match=r"lacks 1 of the 1 images .*nearest: 'shop/a.jpg'"):
        match_images([Question(id=0, image="a.jpg", text="What?")], store)


def test_a_photo_in_another_folder_is_not_taken_for_the_stores(run):
    write(".", {"train/1.jpg": picture("stop"), "val/1.jpg": picture("exit")})
    Path("ocr.jsonl").write_text('{"image": "1.jpg", "tokens": ["STOP"]}')
    run("extract", "--images", "train", "--ocr-from", "ocr.jsonl", "--only", "ocr", "--out", "store")
    in_train, in_val = ([Question(id=0, image=f"{name}/1.jpg", text="What?")] for name in ("train", "val"))
    assert match_images(in_train, Store("store"))[0].image == "1.jpg"
    with pytest.raises(UserError, match=r"val/1\.jpg, which is not the photo"):
        match_images(in_val, Store("store"))
