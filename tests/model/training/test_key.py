from dataclasses import replace
from pathlib import Path

import pytest

from m4c.model.data.training import read_data
from m4c.model.params import Params
from m4c.model.training.key import training_key
from m4c.pipeline.base import identity
from m4c.pipeline.base.settings import changed
from m4c.pipeline.store.reader import Store
from tests.model.tiny import tiny_data, tiny_encoder
from tests.vectors import tiny_vectors


@pytest.fixture
def key(tmp_path):
    store, questions = tiny_data(tmp_path, images=4)
    data = read_data([store], [questions], None, 0.1)
    return lambda *changes, recipes=data.stores[0].recipes: training_key(changed(Params(), changes), data, recipes)


def test_the_vectors_count_for_the_networks_that_start_from_them(key):
    vectors = f"words.file={tiny_vectors(Path('words.bin'))}"
    assert key("model.network=ramen") != key("model.network=ramen", vectors)
    for changes in (["model.network=mac"], ["model.network=ramen", "model.classifier.random_words=true"], []):
        assert key(*changes) == key(*changes, vectors)


def test_a_local_encoder_and_the_recipes_count_and_other_networks_settings_do_not(key):
    encoder = f"model.m4c.encoder={tiny_encoder('encoder')}"
    before = key(encoder)
    assert key(encoder, "model.classifier.width=8", "train.checkpoint_seconds=1") == before
    recipes = Store("store").recipes
    assert key(encoder, recipes=recipes | {"words": replace(recipes["words"], identity={"new": 1})}) != before
    Path("encoder/config.json").write_text("{}")
    assert key(encoder) != before


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("model/networks/m4c/network.py", True),
        ("model/training/fit.py", True),
        ("model/scoring/contractions.json", True),
        ("pipeline/base/text.py", True),
        ("model/apps/serve/server.py", False),
        ("model/networks/classifiers/ramen.py", False),
        ("model/saved/card.py", False),
        ("model/training/train.py", False),
        ("pipeline/formats/table.py", False),
        ("pipeline/stages/ocr/rapid.py", False),
    ],
)
def test_only_code_that_shapes_the_weights_counts(key, monkeypatch, file, counts):
    digested = []
    monkeypatch.setattr(identity, "_digest", lambda files: digested.extend(files.values()))
    key()
    assert (identity.PACKAGE / file).exists()
    assert (identity.PACKAGE / file in digested) == counts
