import random
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages import words
from m4c.pipeline.stages.words.fasttext import HEADER, FastText, write_bin
from m4c.pipeline.stages.words.phoc import phoc
from m4c.pipeline.stages.words.settings import WordSettings
from tests.vectors import WORDS, tiny_vectors

PROBES = [*WORDS, "", " ", "a", "unseen", "Stop", "naïve", "😀x", "$4.99", "a\tb", "long" * 60]
TRAIN = """
import fasttext
small = dict(dim=300, epoch=1, minCount=1, thread=1, verbose=0)
fasttext.train_unsupervised("text", bucket=501, loss="softmax", **small).save_model("skipgram.bin")
fasttext.train_supervised("labelled", **small).save_model("whole_words.bin")
model = fasttext.train_supervised("labelled", bucket=300, minn=1, maxn=2, **small)
model.save_model("short_ngrams.bin")
model.quantize(dsub=100)
model.save_model("quantised.ftz")
"""


@pytest.fixture(scope="module")
def fasttext():
    return pytest.importorskip("fasttext", reason="needs `pip install fasttext`")


@pytest.fixture(scope="module")
def trained(fasttext, tmp_path_factory):
    """Files that fastText itself wrote."""
    folder, rng = tmp_path_factory.mktemp("fasttext"), random.Random(0)
    lines = [" ".join(rng.choices(WORDS[1:], k=8)) for _ in range(20)]
    (folder / "text").write_text("\n".join(lines), encoding="utf-8")
    (folder / "labelled").write_text("".join(f"__label__{i % 2} {line}\n" for i, line in enumerate(lines)), "utf-8")
    # With fewer than ten threads fastText leaves part of its matrix as it was allocated; glibc can make that zeros.
    subprocess.run([sys.executable, "-c", TRAIN], cwd=folder, check=True, env={"MALLOC_PERTURB_": "255"})
    return folder


@pytest.mark.parametrize("name", ["skipgram.bin", "whole_words.bin", "short_ngrams.bin"])
def test_bit_equal_to_fasttext_on_its_own_files(fasttext, trained, name):
    theirs = fasttext.load_model(str(trained / name))
    expected = np.array([theirs.get_word_vector(word) for word in PROBES])
    assert expected.any()
    np.testing.assert_array_equal(FastText(trained / name).vectors(PROBES), expected)


def test_bit_equal_to_fasttext_on_our_files_for_any_text(fasttext, tmp_path):
    path = tiny_vectors(tmp_path / "tiny.bin")
    ours, theirs = FastText(path), fasttext.load_model(str(path))

    @settings(derandomize=True, max_examples=200, deadline=None)
    @given(st.text() | st.sampled_from(PROBES))
    def agree(word):
        np.testing.assert_array_equal(ours.vectors([word])[0], theirs.get_word_vector(word))

    agree()


def test_a_token_is_the_mean_of_its_simplified_pieces(tmp_path):
    engine = words.load(WordSettings(file=str(tiny_vectors(tmp_path / "tiny.bin"))), "cpu", 1)
    joe, s, stop = engine.vectors(["joe", "'s", "stop"])
    tokens = ["Joe's", "STOP,", "stop  joe", "?"]
    found = engine.embed(tokens)
    np.testing.assert_allclose(found.fasttext, [(joe + s) / 2, stop, (stop + joe) / 3, 0 * joe], atol=1e-7)
    assert found.fasttext.dtype == np.float32
    assert (np.unpackbits(found.phoc, axis=1, count=604) == phoc(tokens)).all()
    nothing = engine.embed([])
    assert (nothing.fasttext.shape, nothing.phoc.shape) == ((0, 300), (0, 76))


@pytest.mark.parametrize("keep", [10, HEADER.size + 5, 600_000, -18, -1])
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, keep):
    path = tiny_vectors(tmp_path / "wiki.en.bin")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UserError, match=r"wiki\.en\.bin is cut short"):
        words.prepare(WordSettings(file=str(path)))


def test_a_file_cut_in_the_part_that_is_never_read_is_refused_too(trained, tmp_path):
    (tmp_path / "cut.bin").write_bytes((trained / "skipgram.bin").read_bytes()[:-100])
    with pytest.raises(UserError, match=r"cut\.bin is cut short"):
        FastText(tmp_path / "cut.bin")


@pytest.mark.parametrize("content", [b"", b"2 300\nthe 0.1 0.2\n", b"<html>Not found</html>"])
def test_other_kinds_of_file_are_refused_by_name(tmp_path, content):
    (tmp_path / "wiki.en.vec").write_bytes(content)
    with pytest.raises(UserError, match=r"wiki\.en\.vec is not a fastText \.bin"):
        FastText(tmp_path / "wiki.en.vec")


def test_a_quantised_model_is_refused_by_name(trained):
    with pytest.raises(UserError, match=r"quantised\.ftz is a quantised"):
        FastText(trained / "quantised.ftz")


def test_another_width_is_refused(tmp_path):
    write_bin(tmp_path / "narrow.bin", ["a"], np.ones((5, 100), np.float32))
    with pytest.raises(UserError, match=r"narrow\.bin holds 100-d"):
        FastText(tmp_path / "narrow.bin")
