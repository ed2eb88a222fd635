"""The default recipe's parts, and the switches."""

import random
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from m4c.model.networks.answers_file import SPECIALS, read_answers
from m4c.model.networks.kernels import Dropout, Linear
from m4c.model.networks.m4c.choices import search
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.pretrained import Encoder
from m4c.model.networks.m4c.rows import lay_out, share_rows
from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.m4c.targets import any_right_target, lattice, sequences
from m4c.model.networks.m4c.vocabulary import END, START, build_vocabulary
from m4c.model.networks.m4c.words import Speller
from m4c.model.networks.network import Corpus, Example
from m4c.model.networks.settings import ModelSettings
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.evaluate import Answerer
from m4c.model.scoring.metrics import score
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.processes import Processes
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.formats.question import Question
from tests.model.tiny import QUESTIONS, tiny_record, tiny_settings

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
SCRATCH = "word_pieces=0 width=32 heads=2"


def asked(*answers, index=0):
    return Question(id=index, image=f"{index}.jpg", text=QUESTIONS[index % 3], answers=answers)


def some_examples(count):
    rng, words = np.random.default_rng(0), ["Joe's", "1,000", "STOP", "stpo", "coca", "Cola", "x" * 30, "東京", ""]
    records = [tiny_record(list(map(str, rng.choice(words, index * 3))), rng, index % 5) for index in range(count)]
    return [Example(asked(["stop", "coca cola", "yes"][i % 3], index=i), record) for i, record in enumerate(records)]


def new_network(folder, examples, *changes):
    params, _ = load_settings(Params, None, tiny_settings(folder, *(f"model.m4c.{change}" for change in changes)))
    questions, records = [example.question for example in examples], [example.record for example in examples]
    vectors = lambda words: np.ones((len(words), 300))  # noqa: E731
    torch.manual_seed(0)
    corpus = Corpus(
        questions=questions,
        vocabulary_questions=questions,
        sample=records[1],
        records=records,
        fc7=None,
        word_vectors=vectors,
    )
    return M4C.start(params.model, corpus)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_no_answer_depends_on_the_batch(tmp_path, precision):
    examples = some_examples(14)
    network = new_network(tmp_path, examples)
    answerer = Answerer(network, EvaluateSettings(precision=precision), Processes(torch.device("cpu")))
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
    assert batch["count"] == 0 and not any(p.grad.any() for p in network.parameters() if p.grad is not None)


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
    used = {
        "object_boxes": own.objects,
        "word_appearance": own.appearance,
        "word_fasttext": own.fasttext,
        "word_phoc": own.phoc,
    }
    assert {name: name in batch for name in used} == used and batch["word_boxes"].any() == own.boxes

    SavedModel(network=network, recipes={}).save(tmp_path / "saved")
    with torch.no_grad():
        before, after = (
            n.eval().answer(n.batcher(examples, None)) for n in (network, SavedModel.load(tmp_path / "saved").network)
        )
    assert before == after
    sources = {word.source for prediction in after for word in prediction.words}
    assert (own.vocabulary or "vocabulary" not in sources) and (own.copying or "ocr" not in sources)
    assert max(len(prediction.words) for prediction in after) <= (own.steps if own.decoder else 1)
    for prediction in after if own.follow_order else []:
        copied = [word.token for word in prediction.words if word.source == "ocr"]
        assert len(copied) == len(set(copied))


def test_the_default_encoder_is_read_as_transformers_reads_it(tmp_path):
    from transformers import AutoModel

    name, examples = ModelSettings().m4c.encoder, some_examples(3)
    network = new_network(
        tmp_path, examples, f"encoder={name}", "word_pieces=0", "question_layers=5", "joint_layers=1"
    ).eval()
    ids = torch.tensor([Encoder(name).tokenizer().encode(QUESTIONS[1]).ids])
    with torch.no_grad():
        expected = AutoModel.from_pretrained(name)(ids, output_hidden_states=True).hidden_states[5][0]
        torch.testing.assert_close(
            network.embed(network.batcher(examples[1:2], None))[0][0], expected, atol=1e-4, rtol=0
        )


def searched(tables, **changes):
    """Each table maps the choices so far to the next ones' probabilities. 4 and 5 are vocabulary; 6 copies 5 too."""

    def score(previous, samples):
        scores = torch.zeros(len(samples), 8)
        for row, own, sample in zip(scores, previous.tolist(), samples, strict=True):
            for choice, chance in tables[sample].get(tuple(own[1:]), {END: 1}).items():
                row[choice] = chance
        assert (previous[:, 0] == START).all()
        return scores.clamp(min=1e-9).log()

    same = torch.tensor([[5, 7]] * len(tables))
    choices, chances = search(score, lambda rows: None, same, 3, M4CSettings(**changes))
    return [[choice for choice in own if choice != END] for own in choices.tolist()], chances.prod(dim=1).tolist()


def test_a_less_likely_first_word_wins_if_its_whole_answer_is_likelier():
    doubtful = {(): {4: 0.6, 7: 0.4}, (4,): {END: 0.4, 5: 0.3, 7: 0.3}}
    sure = {(): {4: 0.6, 7: 0.4}}
    assert searched([doubtful, sure]) == ([[7], [4]], pytest.approx([0.4, 0.6]))
    assert searched([doubtful, sure], openings=1) == ([[4], [4]], pytest.approx([0.24, 0.6]))


def test_a_word_is_written_twice_only_when_the_model_is_sure():
    unsure, sure = ({(): {5: 1}, (5,): {6: chance, END: 1 - chance}} for chance in (0.7, 0.99))
    assert searched([unsure, sure])[0] == [[5], [5, 6]]


def test_the_vocabulary_ignores_the_questions_order(tmp_path):
    questions = [asked(answer) for answer in ["smucker's", "oxygen?", "it.", "<pad>", "oxygen"]]
    every = ModelSettings(answers_min_count=1)
    assert build_vocabulary(questions, every) == build_vocabulary(questions[::-1], every)
    assert build_vocabulary(questions, every) == [*SPECIALS, "oxygen", "'s", "it", "pad", "smucker"]
    for text in ("yes\nno\n", "\ufeff<pad>\r\n<s>\r\n</s>\r\n<unk>\r\nyes\r\nno"):
        (tmp_path / "list.txt").write_bytes(text.encode())
        assert read_answers(tmp_path / "list.txt") == ["yes", "no"]


def test_only_doubtful_words_are_offered_other_spellings():
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(["noria", "zoo"])}))
    speller = Speller(["nokia", "coca cola"], tokenizer)
    tokens = ["N0KIA", "Nokla", "noria", "NOKIA", "CocaCola", "Zyxel", "Nokio"]
    ocr = tiny_record(tokens, np.random.default_rng(0)).ocr
    ocr.confidences[-1] = 0.97
    (words,) = speller.words([ocr], 50)
    assert [word.text for word in words if not word.edits] == tokens
    offers = [(word.place, word.text) for word in words if word.edits]
    assert offers == [(1, "nokia"), (4, "coca cola")]


@pytest.mark.parametrize(("lead", "answer"), [(1.5, "stoop"), (2.5, "stop")])
def test_a_correction_needs_a_clear_lead_over_the_word_as_read(tmp_path, lead, answer):
    network = new_network(tmp_path, some_examples(9), "vocabulary=false", "steps=1").eval()
    network.point = lambda states, keys, place, previous: torch.where(place < 0, -1e4, 50 + lead * torch.arange(16))[
        :, None
    ]
    batch = network.batcher([Example(asked(), tiny_record(["stoop"], np.random.default_rng(0)))], None)
    assert [word.text for word in batch["words"][0]] == ["stoop", "stop"]
    assert network.answer(batch)[0].answer == answer


WORDS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(tuple)


@seeded
@given(WORDS, st.lists(WORDS, max_size=5), st.integers(0, 9))
def test_every_target_spells_its_answer(answer, words, seed):
    spelled = {4: ("a",)} | dict(enumerate(words, 5))
    fits = lattice(answer, {"a": 4}, words, 5)
    ways = list(sequences(fits))
    assert all(sum((spelled[choice] for choice in way), ()) == answer for way in ways)
    assert ways or answer not in words
    if target := any_right_target(Counter(["x"]), {"x": fits}, 5, range(len(words)), random.Random(seed)):
        assert target.choices in ways
        assert all(choice in right for choice, right in zip([*target.choices, END], target.right, strict=True))
        assert all(target.choices.count(choice) == 1 for choice in target.choices if choice >= 5)


@seeded
@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 5)), min_size=1, max_size=12))
def test_every_token_gets_a_slot_of_its_own(samples):
    inputs, steps = zip(*samples, strict=True)
    slots, sample, step = lay_out([inputs, steps], share_rows(np.add(inputs, steps)), decoding=True)
    assert len(set(slots)) == len(slots) == (sample >= 0).sum()
    expected = [(i, 0) for i, n in enumerate(inputs) for _ in range(n)]
    expected += [(i, t + 1) for i, n in enumerate(steps) for t in range(n)]
    assert list(zip(sample.flat[slots], step.flat[slots], strict=True)) == expected


def test_the_kernels_do_what_pytorch_s_do():
    torch.manual_seed(0)
    layer, x = Linear(24, 40), torch.randn(50, 24, requires_grad=True)
    results = (layer(x), torch.nn.functional.linear(x, layer.weight, layer.bias))
    ours, theirs = (torch.autograd.grad(y.square().sum(), [x, layer.weight, layer.bias]) for y in results)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    first, second = (Dropout(0.2)(torch.ones(301, 333)) for _ in range(2))
    assert first.unique().tolist() == [0, 1.25] and first.mean().item() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


def test_vqa_s_and_tdiuc_s_metrics():
    unanimous, mixed = asked(*["black"] * 10), asked(*["red blue"] * 2, *["red"] * 8)
    assert score([unanimous, mixed], ["Black.", "red,blue"], "vqa")["accuracy"] == pytest.approx(0.3)
    assert score([unanimous, mixed], ["Black.", "red,blue"])["accuracy"] == pytest.approx(0.5)
    rows = [("colour", "red", "red")] * 3 + [("colour", "blue", "red"), ("count", "1", "1")]
    questions = [Question(id=0, image="", text="", answers=(truth,), kind=kind) for kind, truth, _ in rows]
    scores = score(questions, [answer for _, _, answer in rows], "tdiuc")
    means = [scores[f"{mean}_{name}"] for name in ("mpt", "n_mpt") for mean in ("arithmetic", "harmonic")]
    assert means == pytest.approx([0.875, 6 / 7, 0.75, 2 / 3])
    assert score([asked("the"), asked()], [None, "x"]) == {"questions": 2, "scored": 1, "accuracy": 0, "anls": 0}
