"""Encoders' files are read as `transformers` reads them."""

import pytest
import torch

from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.m4c.start.pretrained import Encoder
from tests.model.seeded_m4c import recipe_params, started, varied_examples
from tests.model.tiny import tiny_encoder


def hidden_states(tmp_path, encoder, layers):
    """Ours and theirs, for one question after that many layers."""
    from transformers import AutoModel

    changes = [f"encoder={encoder}", "word_pieces=0", f"question_layers={layers}", "joint_layers=1"]
    params, examples = recipe_params(tmp_path, "default", *(f"model.m4c.{c}" for c in changes)), varied_examples(3)
    network = started(params, examples).eval()
    ids = torch.tensor([Encoder(str(encoder)).tokenizer().encode(examples[0].question.text).ids])
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(encoder)(ids, output_hidden_states=True).hidden_states[layers][0]
        return network.embed_text(network.batcher(examples[:1], None)), theirs


def test_the_default_encoder(tmp_path):
    torch.testing.assert_close(*hidden_states(tmp_path, M4CSettings().encoder, 5), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["distilbert", "roberta"])
def test_other_layouts(tmp_path, kind):
    from transformers import AutoConfig, AutoModelForMaskedLM

    folder = tiny_encoder(tmp_path / kind)
    sizes = {"vocab_size": 200, "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 64, "initializer_range": 0.2}
    torch.manual_seed(0)
    AutoModelForMaskedLM.from_config(AutoConfig.for_model(kind, **sizes)).save_pretrained(folder)
    torch.testing.assert_close(*hidden_states(tmp_path, folder, 2), atol=1e-4, rtol=0)
