"""Both halves, on each kind of device, against transformers' own forward pass over the whole prompt."""

import math

import numpy as np
import pytest
import torch
from PIL import Image

from m4c.model.networks.vlm import search
from m4c.model.networks.vlm.decoder import CHUNK, ROOM, Decoder
from m4c.model.networks.vlm.prompt import Prompts
from m4c.pipeline.stages.pages import Document
from m4c.pipeline.stages.tiles import encoder
from m4c.pipeline.stages.tiles.layout import choose_tiles
from m4c.pipeline.stages.tiles.settings import TileSettings
from m4c.pipeline.stages.tiles.smolvlm import SmolVlm
from tests.smolvlm import byte_tokenizer, tiny_smolvlm

CUDA = pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")])
PROMPTS = Prompts(byte_tokenizer())


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return SmolVlm.find(tiny_smolvlm(tmp_path_factory.mktemp("smolvlm")))


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_tiles_and_scores_are_those_of_transformers(vlm, device, monkeypatch):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)).resize((120, 90))
    tiles = encoder.TileEncoder(TileSettings(model=str(vlm.folder)), device, 1).encode(Document(image), None)
    pixels = np.stack([encoder.cut(image, tile, 64) for tile in choose_tiles(image.size, 5, [], [])])
    planes, model = torch.from_numpy(pixels).permute(0, 3, 1, 2)[None] / 127.5 - 1, vlm.load().float()
    (expected,) = model.get_image_features(planes).pooler_output
    assert (torch.from_numpy(tiles.tokens).flatten(0, 1) - expected).norm() < 0.04 * expected.norm()

    opening = PROMPTS.opening(tiles.cells.tolist(), 4, "Tea 2.50\nTotal 7.10\n" * 15)
    question = PROMPTS.question("What is the total?")
    assert len(opening) > CHUNK
    exact = Decoder.with_torch(vlm, torch.device(device), torch.float32)
    quick = (
        Decoder.in_8_bits(vlm, 1) if device == "cpu" else Decoder.with_torch(vlm, torch.device(device), torch.bfloat16)
    )
    monkeypatch.setattr(search, "MOST_PASSES", 5)
    for decoder, tolerance in ((exact, 1e-3), (quick, 0.15)):
        past = decoder.read(opening, expected)
        search.Search(decoder, PROMPTS, past, PROMPTS.question("An earlier one?")).run(lambda ids: ())
        tree = search.Search(decoder, PROMPTS, past, question)
        found = tree.run(lambda ids: tuple(PROMPTS.encode("Total 7.10")))
        assert tree.past.used > past.used + ROOM, "the keys and values should have outgrown their slots"
        for ids in sorted(tree.nodes)[:: len(tree.nodes) // 6]:
            scores = model(input_ids=torch.tensor([[*opening, *question, *ids]]), pixel_values=planes).logits[0]
            scores = scores[-len(ids) - 1 :].log_softmax(-1)
            assert (tree.nodes[ids].following - scores[-1]).abs().max() < tolerance
            total = float(scores[range(len(ids)), list(ids)].sum())
            assert tree.nodes[ids].score == pytest.approx(total, abs=tolerance * math.sqrt(len(ids) + 1))
        assert 0 < sum(found.values()) <= 1
