"""The ready model from the outside. Its decoder is tiny and random, so the answers' wording means nothing."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from m4c.model import Model
from m4c.model.networks.vlm import network, search
from m4c.model.networks.vlm.decoder import Decoder
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.tiles import int8
from m4c.pipeline.stages.tiles.encoder import TileEncoder
from m4c.pipeline.stages.tiles.settings import TileSettings
from m4c.pipeline.store.records import Ocr, Record, Tiles
from tests.lettering import lettered
from tests.smolvlm import tiny_smolvlm

CUDA = pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_smolvlm(tmp_path_factory.mktemp("smolvlm"))


@pytest.fixture(autouse=True)
def short_answers(monkeypatch):
    """A random decoder never ends by itself."""
    monkeypatch.setattr(search, "MOST_PASSES", 3)


def random_record(seed):
    tokens = np.random.default_rng(seed).normal(size=(1, 4, 64)).astype(np.float16)
    return Record(
        ocr=Ocr(tokens=["Total", "7.10"], boxes=None, confidences=np.ones(2), lines=np.zeros(2), size=None),
        tiles=Tiles(tokens=tokens, boxes=np.array([[0, 0, 1, 1]]), cells=np.zeros((1, 2), int), size=None),
    )


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_an_answer_depends_on_its_image_and_question_alone(tiny, device, monkeypatch):
    model = Model.load("ready", device, settings=[f"tiles.model={tiny}", "model.ready.abstain_above=1"])
    records, reads, read = [random_record(seed) for seed in range(network.KEPT + 1)], [], Decoder.read
    monkeypatch.setattr(Decoder, "read", lambda *arguments: reads.append(1) or read(*arguments))
    jobs = [(record, [question]) for record in records for question in ("Total?", "Who <image>?")]
    expected = [model.answer(*job) for job in jobs]
    assert len(reads) == len(records), "questions about one image share its keys and values"
    assert len({answer for (answer,) in expected}) == len(jobs)

    assert model.answer(replace(records[0]), ["Total?"]) == expected[0]
    assert len(reads) == len(records) + 1, "only the latest images are kept"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: model.answer(*job), jobs[::-1])) == expected[::-1]

    model.save("saved")
    assert Model.load("saved", device).answer(*jobs[3]) == expected[3]


def test_ask_finds_the_page_and_points_at_the_words(tiny, run, monkeypatch):
    pages, boxes = zip(*(lettered([line]) for line in ["Cover sheet", "Terms of hire", "Deposit 950"]), strict=True)
    pages[0].save("scan.tif", save_all=True, append_images=pages[1:])

    def last_word(self, example, passage):
        return {passage.text.split()[-1]: 0.98 if "deposit" in example.question.text else 0.01}

    monkeypatch.setattr(network.Ready, "written", last_word)
    found, absent = run("ask", "scan.tif", "What is the deposit?", "Who signed?", "--set", f"tiles.model={tiny}")
    (word,) = found["words"]
    assert (found["answer"], found["status"], word["source"], word["page"]) == ("950", "ok", "ocr", 3)
    assert np.abs(word["box"] - boxes[2][1]).max() < 20
    assert (absent["answer"], absent["status"], absent["words"]) == ("unanswerable", "no answer", [])

    monkeypatch.delattr(TileEncoder, "encode")
    assert run("ask", "scan.tif", "What is the deposit?", "--set", f"tiles.model={tiny}") == [found]


def test_a_conversion_that_was_cut_short_is_done_again_once(tiny, monkeypatch, capsys):
    def encode(pages):
        Image.new("RGB", (80, 60)).save("a.tif", save_all=True, append_images=[Image.new("RGB", (9, 9))] * (pages - 1))
        return TileEncoder(TileSettings(model=tiny), "cpu", 1).encode(Document(Path("a.tif")), None)

    with monkeypatch.context() as broken, pytest.raises(NameError):
        broken.delattr(int8, "writing")  # it stops with the weights written, but not yet in their place
        encode(1)
    assert encode(2).pages.tolist() == [1] * 5 + [2] * 5
    assert encode(5).pages.tolist() == [1, 2, 3, 4, 5], "a long document gets overviews only"
    assert capsys.readouterr().err.count("Converting") == 2
    (folder,) = cache_dir().glob("converted/*/")
    assert sorted(path.name for path in folder.glob("*model*")) == ["model.bin", "model.xml"]


def test_other_or_damaged_weights_are_refused(tiny):
    settings = [f"tiles.model={shutil.copytree(tiny, Path('copy').resolve())}"]
    Model.load("ready", settings=settings).save("saved")
    Path("copy/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="no longer the SmolVLM"):
        Model.load("saved").answer(random_record(0), ["Total?"])
    with pytest.raises(UserError, match="cut short or damaged"):
        Model.load("ready", settings=settings).answer(random_record(0), ["Total?"])
    Path("copy/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UserError, match="not a SmolVLM"):
        Model.load("ready", settings=settings)
