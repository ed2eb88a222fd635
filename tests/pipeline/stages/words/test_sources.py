import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages import words
from m4c.pipeline.stages.words import sources
from m4c.pipeline.stages.words.fasttext import ngram_buckets
from m4c.pipeline.stages.words.fit import fit_rows, principal_components
from m4c.pipeline.stages.words.settings import WordSettings
from tests.vectors import tiny_vectors


def test_the_default_vectors_know_what_words_mean():
    engine = words.load(WordSettings(), "cpu", 1)

    def nearest(word):
        choices = ["coke", "blue", "london", "1999", "restaurant", "running"]
        vectors = engine.vectors(choices)
        return choices[(vectors @ engine.vectors([word])[0] / np.linalg.norm(vectors, axis=1)).argmax()]

    assert [nearest(word) for word in ("pepsi", "red", "paris", "2016")] == ["coke", "blue", "london", "1999"]
    assert nearest("restaurante") == "restaurant"  # not one of BERT's words


def test_the_default_vectors_are_the_same_on_every_machine():
    """Models are shared by the recipe's name. If a change to the fit moves these numbers, change the recipe too."""
    found = words.load(WordSettings(), "cpu", 1).vectors(["stop", "budweiser"])[:, [0, 1, 150, 299]]
    expected = [[-0.53142, -0.11828, -0.10721, 0.03706], [0.02995, -0.00017, -0.01084, 0.00792]]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_fasttext_loads_the_default_vectors():
    fasttext = pytest.importorskip("fasttext", reason="needs `pip install fasttext`")
    theirs = fasttext.load_model(str(sources.locate(WordSettings())))
    probes = ["stop", "budweiser", "東京", "[", "1000"]
    expected = [theirs.get_word_vector(word) for word in probes]
    np.testing.assert_array_equal(words.load(WordSettings(), "cpu", 1).vectors(probes), expected)
    assert "##ing" not in theirs and "[CLS]" not in theirs and "[" in theirs


def test_the_fit_is_ridge_regression_and_known_words_are_exact():
    known = ["stop", "stops", "top", "shop", "a"]
    targets = np.random.default_rng(0).standard_normal((5, 300), np.float32)
    rows = fit_rows(known, targets, buckets=31, ridge=0.5)
    counts = np.array([np.bincount(ngram_buckets(word, 31), minlength=31) for word in known])
    sizes = counts.sum(axis=1, keepdims=True)
    expected = np.linalg.solve(counts.T @ (counts / sizes) + 0.5 * np.eye(31), counts.T @ targets)
    np.testing.assert_allclose(rows[5:], expected, atol=2e-3)
    np.testing.assert_allclose((rows[:5] + counts @ rows[5:]) / (sizes + 1), targets, atol=1e-5)


def test_the_components_do_not_depend_on_the_signs_that_the_library_picks(monkeypatch):
    table = np.random.default_rng(0).standard_normal((400, 320), np.float32)
    first, eigh = principal_components(table), np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda x: eigh(x)._replace(eigenvectors=-eigh(x).eigenvectors))
    np.testing.assert_array_equal(principal_components(table), first)
    np.testing.assert_allclose(first.mean(axis=0), 0, atol=1e-5)
    assert (np.diff(first.std(axis=0)) < 0).all()


def test_another_bert_is_refused(monkeypatch):
    monkeypatch.setitem(sources.RECIPE, "bert_sha256", "0" * 64)
    with pytest.raises(UserError, match="is not the BERT"):
        words.prepare(WordSettings())


def test_a_file_is_identified_by_its_content(tmp_path):
    def identity(path):
        return words.identity(WordSettings(file=str(path)))

    first = tiny_vectors(tmp_path / "first.bin")
    assert identity(first) == identity(shutil.copy(first, tmp_path / "copy.bin"))
    assert identity(first) != identity(tiny_vectors(tmp_path / "other.bin", seed=1))
    with pytest.raises(UserError, match=r"absent\.bin, which is not a file"):
        identity(tmp_path / "absent.bin")


def test_wiki_en_is_downloaded_once_and_equals_a_copy_brought_by_hand(tmp_path, monkeypatch):
    brought = WordSettings(vectors="wiki.en", file=str(tiny_vectors(tmp_path / "wiki.en.bin")))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setattr(sources, "WIKI_EN", f"http://127.0.0.1:{server.server_port}/wiki.en.bin")
        words.prepare(WordSettings(vectors="wiki.en"))
    assert words.identity(WordSettings(vectors="wiki.en")) == words.identity(brought)
