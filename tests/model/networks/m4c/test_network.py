"""M4C as a whole, and its switches."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from m4c.model.networks.answers_file import SPECIALS
from m4c.model.networks.m4c.batches import memo
from m4c.model.networks.m4c.batches.vocabulary import END
from m4c.model.networks.m4c.decoder import Pointer
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.network import Example
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.answerer import Answerer
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.optimiser import Optimiser
from m4c.model.training.processes import Processes
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import load_settings
from tests.model.seeded_m4c import RECIPES, asked, recipe_params, scores_of, started, varied_examples
from tests.model.tiny import tiny_record, tiny_settings

CPU = Processes(torch.device("cpu"))
CURVES = {
    "default": [3.0454, 2.5992, 2.4843, 2.1146, 2.1095, 1.7978, 1.8941],
    "paper": [18.3982, 14.8463, 12.805, 11.0281, 9.6936, 8.7953, 7.915],
}  # every third update
SCRATCH = "word_pieces=0 width=32 heads=2"


def some_examples(count):
    rng, words = np.random.default_rng(0), ["Joe's", "1,000", "STOP", "stpo", "coca", "Cola", "x" * 30, "東京", ""]
    records = [tiny_record(list(map(str, rng.choice(words, index * 3))), rng, index % 5) for index in range(count)]
    return [Example(asked(["stop", "coca cola", "yes"][i % 3], index=i), record) for i, record in enumerate(records)]


def new_network(folder, examples, *changes, kind=M4C):
    params, _ = load_settings(Params, None, tiny_settings(folder, *(f"model.m4c.{change}" for change in changes)))
    return started(params, examples, kind)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_no_answer_depends_on_the_batch(tmp_path, precision):
    examples = some_examples(14)
    network = new_network(tmp_path, examples)
    answerer = Answerer(network, EvaluateSettings(precision=precision), CPU)
    alone = [answerer.answer([example])[0] for example in examples]
    assert len({prediction.answer for prediction in alone}) > 3
    for size in (3, 14):
        together = [p for start in range(0, 14, size) for p in answerer.answer(examples[start : start + size])]
        assert [p.words for p in together] == [p.words for p in alone]
        assert [p.confidence for p in together] == pytest.approx([p.confidence for p in alone], rel=1e-4)


def test_the_loss_is_the_sum_of_each_question_s(tmp_path):
    examples = some_examples(9)
    examples += [Example(asked("yes", index=20), examples[4].record)]
    network = new_network(tmp_path, examples).eval()
    whole, *parts = (
        network(network.batcher(own, np.random.default_rng(0))).item() for own in [examples, *zip(examples)]
    )
    assert whole == pytest.approx(sum(parts), rel=1e-5)


def test_questions_without_any_spellable_answer_give_a_zero_gradient(tmp_path):
    examples = some_examples(6)
    network = new_network(tmp_path, examples)
    batch = network.batcher([Example(asked("zebra"), examples[0].record)], np.random.default_rng(0))
    network(batch).backward()
    assert batch.count == 0 and not any(p.grad.any() for p in network.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    "changes",
    [
        *(f"{switch}=false" for switch in ("objects", "appearance", "boxes", "fasttext", "phoc", "decoder")),
        *(f"{switch}=false" for switch in ("vocabulary", "copying", "follow_order", "corrections")),
        "steps=1",
        "decoder=false loss=sigmoid",
        f"{SCRATCH} question_from=glove question_layers=1",
        f"{SCRATCH} question_from=scratch joint_from=scratch",
        "word_pieces=0 question_layers=1 joint_from=scratch width=16 heads=2",
        "word_pieces=0 appearance=false boxes=false fasttext=false phoc=false",
    ],
)
def test_each_switch_trains_saves_and_keeps_its_promise(tmp_path, changes):
    examples = some_examples(9)
    network = new_network(tmp_path, examples, *changes.split())
    batch = network.batcher(examples, np.random.default_rng(0))
    network(batch).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    own = network.settings.m4c
    words = {
        name: getattr(batch.tables.words, name) is not None for name in ("appearance", "boxes", "fasttext", "phoc")
    }
    assert words == own.model_dump(include=set(words)) and (batch.tables.objects.boxes is not None) == own.objects

    SavedModel(network=network, recipes={}).save(tmp_path / "saved")
    with torch.no_grad():
        before, after = (
            n.eval().answer(n.batcher(examples, None)) for n in (network, SavedModel.load(tmp_path / "saved").network)
        )
    assert before == after
    sources = {word.source for prediction in after for word in prediction.words}
    assert (own.vocabulary or "vocabulary" not in sources) and (own.copying or not sources & {"ocr", "corrected"})
    assert max(len(prediction.words) for prediction in after) <= (own.steps if own.decoder else 1)
    for prediction in after if own.follow_order else []:
        copied = [word.token for word in prediction.words if word.token is not None]
        assert len(copied) == len(set(copied))


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_seeded_loss_curve(tmp_path, recipe):
    params, examples = recipe_params(tmp_path, recipe), varied_examples()
    network = started(params, examples)
    optimiser = Optimiser(network, params.train, CPU)
    batches = (network.batcher(examples[step % 3 * 8 :][:8], np.random.default_rng(step)) for step in range(20))
    losses = [optimiser.update([batch], 3e-3)[0].item() for batch in batches]
    assert losses[::3] == pytest.approx(CURVES[recipe], rel=1e-3)


@pytest.mark.parametrize(("lead", "word"), [(1.5, ("stoop", "ocr", 0)), (2.5, ("stop", "corrected", 0))])
@torch.no_grad()
def test_a_correction_needs_a_clear_lead_and_is_reported_as_one(tmp_path, lead, word):
    network = new_network(tmp_path, some_examples(9), "vocabulary=false", "steps=1").eval()
    examples = [Example(asked("stop"), tiny_record(["stoop"], np.random.default_rng(0)))]
    as_read, corrected = scores_of(network, network.batcher(examples, np.random.default_rng(0)))[0, len(SPECIALS) :][:2]
    network.pointer.key.weight *= lead / (corrected - as_read)
    network.classifier.bias[END] = -1000
    assert [astuple(written) for written in network.answer(network.batcher(examples, None))[0].words] == [word]


class CosinePointer(Pointer):
    def match(self, states, keys):
        return 10 * torch.cosine_similarity(self.query(states)[:, :, None], keys[:, None], dim=3).float()


class CosineM4C(M4C):
    def __init__(self, settings, assets):
        super().__init__(settings, assets)
        self.pointer = CosinePointer(self.width, settings.m4c)


def test_a_replaced_block_is_used_both_to_train_and_to_answer(tmp_path):
    examples = some_examples(9)
    plain, changed = (new_network(tmp_path, examples, kind=kind).eval() for kind in (M4C, CosineM4C))
    changed.load_state_dict(plain.state_dict())
    batch = plain.batcher(examples, np.random.default_rng(0))
    assert changed(batch) != plain(batch)
    theirs, ours = (Answerer(network, EvaluateSettings(), CPU).answer(examples) for network in (plain, changed))
    assert ours[-1].confidence != theirs[-1].confidence


def test_it_learns_from_the_user_s_own_word_features(tmp_path):
    """Only a flag tells the answer from the other words, and it lies beside a feature a million times as large."""
    rng, examples = np.random.default_rng(0), []
    for index in range(400):
        record, flags = tiny_record(list(map(str, rng.permutation(list("wxyz")))), rng), rng.permutation(4) == 0
        extra = np.column_stack([flags, 1e6 * rng.random(4)]).astype(np.float32)
        question = asked(record.ocr.tokens[flags.argmax()], index=index)
        examples.append(Example(question, replace(record, words=replace(record.words, extra=extra))))
    network = new_network(tmp_path, examples, "vocabulary=false")
    optimiser = Optimiser(network, load_settings(Params, None, ["train.precision=fp32"])[0].train, CPU)
    for start in range(0, 360, 8):
        optimiser.update([network.batcher(examples[start : start + 8], rng)], 3e-3)
    answerer = Answerer(network, EvaluateSettings(), CPU)
    assert [(p.answer,) for p in answerer.answer(examples[360:])] == [e.question.answers for e in examples[360:]]
    with pytest.raises(UserError, match="extra features"):
        answerer.answer(some_examples(2))
    assert new_network(tmp_path, examples, "extra=false").words.extra is None


def test_threads_share_one_network_and_it_remembers_only_so_much(tmp_path, monkeypatch):
    monkeypatch.setattr(memo, "MOST_WORDS", 5)
    rng = np.random.default_rng(0)
    records = [tiny_record([f"stop{letter}", f"{letter}oca", letter], rng) for letter in "abcdefghijklmnopqrstuvwx"]
    examples = [[Example(replace(asked(), text=f"question {i}?"), record)] for i, record in enumerate(records)]
    network = new_network(tmp_path, some_examples(9), "steps=3")
    answerer, size = Answerer(network, EvaluateSettings(), CPU), len(pickle.dumps(network.batcher))
    alone = list(map(answerer.answer, examples))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answerer.answer, examples)) == alone
    assert len(pickle.dumps(network.batcher)) < size + 600


def test_a_cpu_answers_wordy_images_a_few_at_a_time(tmp_path, monkeypatch):
    examples = some_examples(9)  # with 0, 3, ... 24 words
    network = new_network(tmp_path, examples, "steps=4")
    assert network.portions(examples, CPU.device) == [examples]
    monkeypatch.setattr("m4c.model.networks.m4c.network.CPU_NUMBERS", 120_000)
    portions = network.portions(examples, CPU.device)
    assert [example.question.id for portion in portions for example in portion] == list(range(9))
    assert list(map(len, portions)) == [4, 2, 1, 2]
