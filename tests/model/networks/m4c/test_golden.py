"""Our M4C, targets and metrics against MMF's outputs."""

import json
import random
from collections import Counter

import pytest
import torch
from safetensors.torch import load_file

from m4c.model.networks.m4c.batches.targets import Choices, lattice, paper_target, sequences
from m4c.model.networks.m4c.batches.vocabulary import END
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.start.mmf import from_mmf
from m4c.model.networks.network import Assets
from m4c.model.scoring import metrics
from m4c.model.scoring.metrics import score
from m4c.model.scoring.normalise import normalise
from m4c.model.training.optimiser import Optimiser, rate
from m4c.model.training.processes import Processes
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.text import simple_word
from m4c.pipeline.formats.question import Question
from tests.model.golden_m4c import tiny_examples, tiny_network, training_batch
from tests.model.seeded_m4c import asked, scores_of


def cases(golden, name):
    return json.loads((golden / name).read_text())["cases"]


def test_normalisation(golden):
    for case in cases(golden, "answer_normalisation.json"):
        assert (normalise(case["raw"]), simple_word(case["raw"])) == (case["normalised"], case["simple_word"])


def test_metrics(golden):
    for case in cases(golden, "metrics.json"):
        given = case["prediction"], case["answers"]
        assert metrics.accuracy(*given, "exact") == case["stvqa_accuracy"]
        assert metrics.anls(*given) == pytest.approx(1 if case["anls"] is None else case["anls"])
        expected = case["stvqa_accuracy"] if case["soft_accuracy"] is None else case["soft_accuracy"]
        assert metrics.accuracy(*given) == pytest.approx(expected)


def test_targets(golden):
    given = json.loads((golden / "answer_targets.json").read_text())
    vocabulary = {word: index for index, word in enumerate(given["vocabulary"])}
    for case in given["cases"]:
        if "MMF bug" in case["name"]:
            continue
        words = [tuple(simple_word(token).split()) for token in case["ocr_tokens"][: given["max_ocr"]]]
        words = [word if len(word) == 1 else () for word in words]  # MMF never copies a token with a space or 's
        answers = Counter(map(simple_word, case["answers"]))
        choices = Choices(vocabulary=vocabulary, first_copy=40, words=words, candidates=[])
        lattices = {answer: lattice(tuple(answer.split()), choices) for answer in answers}
        for answer, expected in case["sequences"].items():
            found = [way for way, _ in zip(sequences(lattices[answer]), range(20), strict=False)]
            assert found == expected, case["name"]
        drawn = [paper_target(answers, lattices, random.Random(seed)) for seed in range(300)]
        if not case["first_step_scores"]:
            assert drawn[0] is None
            continue
        target = next(target for target in drawn if target.choices == case["example"]["sequence"])
        assert {str(i): score for i, score in target.right[0].items()} == pytest.approx(case["first_step_scores"])
        right = target.right[: given["max_steps"]]
        assert len(right) == sum(case["example"]["loss_mask"])
        assert [[step, *choices] for step, choices in enumerate(right)][1:] == case["example"]["later_targets"]


@pytest.mark.parametrize("training", [False, True])
def test_scores_loss_and_gradients(golden, training):
    network = tiny_network(golden).train(training)
    examples, targets = tiny_examples(golden)
    batch = training_batch(network, examples, targets)
    expected = load_file(golden / "m4c_tiny/expected.safetensors")
    scores = scores_of(network, batch).split([len(target.right) for target in targets])
    for own, theirs, example in zip(scores, expected["teacher_forced_scores"], examples, strict=True):
        valid = 40 + len(example.record.ocr.tokens)
        torch.testing.assert_close(own[:, :valid], theirs[: len(own), :valid], atol=1e-4, rtol=0)
    loss = network(batch) / batch.count
    assert loss.item() == pytest.approx(expected["loss"].item(), abs=1e-4)
    loss.backward()
    gradients = from_mmf(load_file(golden / "m4c_tiny/gradients.safetensors"), network)
    for name, parameter in network.named_parameters():
        torch.testing.assert_close(parameter.grad, gradients[name], atol=1e-4, rtol=0, msg=name)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_greedy_decoding_at_any_batch_size(golden, size):
    network = tiny_network(golden).eval()
    examples, _ = tiny_examples(golden)
    samples = json.loads((golden / "m4c_tiny/expected.json").read_text())["samples"]
    scores = load_file(golden / "m4c_tiny/expected.safetensors")["greedy_scores"]
    for start in range(0, len(examples), size):
        batch = network.batcher(examples[start : start + size], None)
        with torch.no_grad():
            found = zip(*network.decode(batch), network.answer(batch), strict=True)
        for index, (choices, chances, prediction) in enumerate(found, start):
            expected = samples[index]["greedy_indices"]
            length = expected.index(END) + 1 if END in expected else len(expected)
            assert choices[:length].tolist() == expected[:length]
            torch.testing.assert_close(chances[:length], scores[index, :length].amax(1).sigmoid(), atol=1e-4, rtol=0)
            assert prediction.answer.lower() == samples[index]["predicted_answer"]
            sources = [{"ocr": "OCR", "vocabulary": "VOCAB"}[word.source] for word in prediction.words]
            assert sources == samples[index]["pred_source"]


@pytest.mark.parametrize("parts", [1, 3])
def test_training_trace_with_and_without_accumulation(golden, parts):
    trace = json.loads((golden / "m4c_tiny/expected.json").read_text())["training_trace"]
    settings = TrainSettings(
        optimiser="adam",
        lr=trace["base_lr"],
        schedule="steps",
        warmup=trace["warmup_updates"],
        milestones=trace["lr_steps"],
        clip=trace["clip"],
        precision="fp32",
    )
    network = tiny_network(golden)
    examples, targets = tiny_examples(golden)
    batches = [training_batch(network, examples[part::parts], targets[part::parts]) for part in range(parts)]
    optimiser = Optimiser(network, settings, Processes(torch.device("cpu")))
    for step, expected in enumerate(trace["updates"]):
        lr = rate(settings, step, len(trace["updates"]), 0)
        loss, norm = optimiser.update(batches, lr)
        assert lr == pytest.approx(expected["lr"])
        assert loss.item() == pytest.approx(expected["loss"], abs=1e-3)
        assert norm.item() == pytest.approx(expected["grad_norm"], rel=1e-2)


def test_paper_size_takes_every_tensor_of_mmf(golden):
    shapes = json.loads((golden / "state_dict_paper_size.json").read_text())
    tiny = tiny_network(golden)
    bert = [768, 12, 3072]
    sizes = tiny.assets.sizes | {"pieces": 30522, "piece_width": 768, "positions": 512, "question": bert, "joint": bert}
    sizes |= {"objects": 2048, "word_appearance": 2048, "fc7": 2048}
    assets = Assets(vocabulary=list(map(str, range(5000))), tokenizer=tiny.assets.tokenizer, sizes=sizes)
    with torch.device("meta"):
        network = M4C(tiny.settings, assets)
        network.load_state_dict(from_mmf({name: torch.empty(shape) for name, shape in shapes.items()}, network))
    unused = 768 * (50 + (100 - 12) + (5 - 2))  # MMF's dead columns, and table rows that it never reads
    assert sum(parameter.numel() for parameter in network.parameters()) == 90_850_184 - unused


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
