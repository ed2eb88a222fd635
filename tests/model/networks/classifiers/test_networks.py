from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from benchmarks import plain_classifiers
from benchmarks.classifiers import published_network
from m4c.model.networks.classifiers.lorra import Lorra
from m4c.model.networks.network import AnswerWord, Assets, Example
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import word_tokenizer
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Record
from tests.classifiers import ALL, SIX, WIDTH, corpus, examples, tiny_network, training_batch

VARIANTS = [
    *((name, {}) for name in SIX),
    ("ramen", {"early_fusion": False}),
    ("ramen", {"late_fusion": False}),
    ("ramen", {"aggregation": "mean"}),
    ("ban", {"counter": False}),
    ("qcg", {"spatial_grid": 0, "unit_appearance": False}),
]


def without_words(network):
    return sum(parameter.numel() for parameter in network.parameters()) - network.words.weight.numel()


def gradients(network, loss):
    return dict(zip(dict(network.named_parameters()), torch.autograd.grad(loss, network.parameters()), strict=True))


def unsettled(network):
    """Starting values such as a batch norm's ones and zeros would hide mistakes."""
    for name, parameter in network.named_parameters():
        if "spread" in name:
            parameter.detach().add_(0.5)  # narrow kernels make the plain formula 0 / 0
        elif parameter.ndim == 1 or "maps" in name or "gain" in name:
            parameter.detach().add_(0.2 * torch.rand_like(parameter))
    return network


@pytest.mark.parametrize(
    ("name", "count"),
    list(zip(SIX, [38_828_089, 19_929_153, 61_496_694, 26_520_021, 10_663_481, 10_362_939], strict=True)),
)
def test_published_parameter_counts(name, count):
    with torch.device("meta"):
        assert without_words(published_network(name)) == count


def test_lorra_has_170_million_parameters():
    sizes = {"appearance": 2048, "fc7": 2048, "grid": 2048}
    assets = Assets(vocabulary=list(map(str, range(3997))), tokenizer=word_tokenizer(["a"]), sizes=sizes)
    with torch.device("meta"):
        assert round(without_words(Lorra(ModelSettings(network="lorra", max_ocr=50), assets)) / 1e6) == 170


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("name", "changes"), VARIANTS)
def test_short_cuts_give_the_plain_formulas_logits_and_gradients(name, changes, training):
    made = examples([12] * 6, [5] * 6)
    network = unsettled(tiny_network(name, made, **changes))
    batch = training_batch(network, made)
    network(batch)  # moves the running statistics
    network.train(training)
    ours, plain = network.logits(batch), getattr(plain_classifiers, name)(network, batch)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-4)
    both = [gradients(network, network.loss(logits, batch["targets"])) for logits in (ours, plain)]
    torch.testing.assert_close(*both, atol=3e-4, rtol=2e-3)


@pytest.mark.parametrize(("name", "changes"), [*VARIANTS, ("question-only", {}), ("lorra", {})])
def test_padding_changes_no_loss_gradient_or_statistic(name, changes):
    made = examples([3, 12, 0, 7, 1, 4], [5, 2, 7, 1, 3, 3])
    outcomes = []
    for extra in (0, 3):
        network = unsettled(tiny_network(name, made, **changes))
        batch = training_batch(network, made)
        for mask, *keys in (["word_mask", "words"], ["region_mask", "appearance", "boxes"], ["ocr_mask", "fasttext"]):
            if extra and mask in batch:
                more = 1 if mask == "ocr_mask" else extra
                batch[mask] = F.pad(batch[mask], (0, more))
                for key in keys:
                    batch[key] = F.pad(batch[key], (0, 0) * (batch[key].ndim - 2) + (0, more))
                    batch[key][~batch[mask]] = 2 if key == "words" else 0.5
        loss = network(batch)
        outcomes.append([loss, gradients(network, loss), dict(network.named_buffers())])
    torch.testing.assert_close(*outcomes, atol=3e-4, rtol=2e-3)


@pytest.mark.parametrize("name", ALL)
def test_an_answer_does_not_depend_on_the_rest_of_its_batch(name):
    made = examples([3, 12, 0, 7], [5, 2, 7, 0])
    network = unsettled(tiny_network(name, made, dropout_scale=1)).eval()
    alone = torch.cat([network.logits(network.batcher([example], None)) for example in made])
    torch.testing.assert_close(network.logits(network.batcher(made, None)), alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ALL)
def test_learns_a_batch_by_heart_in_bfloat16(name, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    made = examples([3, 6, 2, 5], [5, 2, 4, 3])
    # QCG's last hidden layer has one unit for each answer, and four are too few.
    others = [replace(made[0], question=replace(made[0].question, answers=(f"other{n}",))) for n in range(30)]
    network = tiny_network(name, made + others, width=32, dropout_scale=0.1).to(device)
    batch = {key: x.to(device) if torch.is_tensor(x) else x for key, x in training_batch(network, made).items()}
    optimiser = torch.optim.Adam(network.parameters(), 5e-3, fused=True)
    for _ in range(50):
        with torch.autocast(device, torch.bfloat16):
            loss = network(batch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    with torch.autocast(device, torch.bfloat16):
        predictions = network.eval().answer(batch)
    assert [each.answer for each in predictions] == ["red", "blue", "2", "yes"]
    assert all(0.05 < each.confidence <= 1 for each in predictions)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ALL)
def test_a_step_never_waits_for_the_gpu(name):
    made = examples([3, 12, 2, 5], [5, 2, 4, 3])
    network = tiny_network(name, made, dropout_scale=1).cuda()
    batch = {key: x.cuda() if torch.is_tensor(x) else x for key, x in training_batch(network, made).items()}
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", torch.bfloat16):
            loss = network(batch)
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("name", ALL)
def test_a_batch_of_one_trains(name):
    made = examples([1, 2], [1, 2])
    network = tiny_network(name, made)
    loss = network(training_batch(network, made[:1]))
    assert all(x.isfinite().all() for x in [*gradients(network, loss).values(), *network.buffers()])


def test_fine_tuning_adds_new_words_and_keeps_the_old():
    made = examples([3, 4], [5, 4])
    network = tiny_network("ramen", made).eval()
    new = [replace(made[0], question=replace(made[0].question, text="a shiny cube"))]
    adapted = network.adapt(corpus(new)).eval()
    assert network.batcher(new, None)["words"][0, 1] == 1
    assert adapted.words(adapted.batcher(new, None)["words"]).any(-1).all()
    assert torch.equal(adapted.logits(adapted.batcher(made, None)), network.logits(network.batcher(made, None)))


def test_regions_of_another_width_are_refused():
    made = examples([3], [2])
    record = replace(made[0].record, regions=replace(made[0].record.regions, appearance=np.zeros((3, 5), np.float16)))
    with pytest.raises(UserError, match="12 wide"):
        tiny_network("updn", made).batcher([Example(made[0].question, record)], None)


def test_lorra_targets_and_copies_ocr_words_but_never_an_empty_slot():
    made = examples([2] * 4, [3] * 4)
    network = tiny_network("lorra", made).eval()
    asked = [replace(made[2], question=replace(made[2].question, answers=("red",))), made[0]]
    batch = training_batch(network, asked)
    assert network.assets.vocabulary == ["2", "blue", "red", "yes"]
    assert batch["targets"].tolist() == [[0, 0, 1, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 0, 0, 0]]
    network.output.bias.detach()[5:] = torch.tensor([20, 30, 40])
    copied, without_ocr = network.answer(batch)
    assert copied.words == (AnswerWord("red", "ocr", 1),)
    assert without_ocr.words[0].source == "vocabulary"


def test_lorra_reads_the_grid_and_starts_from_the_detectors_fc7():
    made = examples([2, 3], [3, 3], grid=True)
    fc7 = np.full((7, WIDTH), 0.25, np.float32), np.ones(7, np.float32)
    network = tiny_network("lorra", made, fc7)
    assert (network.fc7.weight == 0.25).all()
    assert (network.rate_factor("fc7.weight"), network.rate_factor("output.weight")) == (0.1, 1)
    batch = network.batcher(made, None)
    assert not torch.allclose(network.logits(batch), network.logits(batch | {"grid": batch["grid"] + 1}))
    with pytest.raises(UserError, match=r"regions\.grid"):
        network.batcher(examples([2], [3]), None)


def test_lorra_runs_on_words_alone():
    made = [Example(x.question, Record(ocr=x.record.ocr, words=x.record.words)) for x in examples([1] * 3, [3] * 3)]
    network = tiny_network("lorra", made)
    assert Lorra.stages(network.settings, ["ocr", "words"]) == ("ocr", "words")
    assert network(training_batch(network, made)).isfinite()
    assert Lorra.tokenizer(['Who is "Joe\'s"?']).encode("Joe's.").tokens == ["joe", "'", "s", "<unk>"]
