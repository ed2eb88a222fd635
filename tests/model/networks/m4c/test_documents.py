"""M4C with default settings but for its size, on made-up receipts."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from m4c.model import Model
from m4c.model.data.examples import read_examples
from m4c.model.data.loader import to_device
from m4c.model.networks.network import Example
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.model.scoring.coverage import coverage
from m4c.model.training.train import train
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Record
from m4c.pipeline.store.writer import write_store
from tests.model.tiny import tiny_record, tiny_settings

PHONE, DATE = "what is the phone?", "what is the date?"
FILLER = ["milk", "bread", "cashier", "thanks", "eggs", "change", "butter", "apples"]
WINDOW = 12


def receipt(rng, filler=5):
    """Its lines, and its fields."""
    phone, date = f"555-{rng.randint(1000, 9999)}", f"{rng.randint(10, 28)}/{rng.randint(10, 12)}"
    lines = [[f"Tel:{phone}"], ["Date", date], *([rng.choice(FILLER)] for _ in range(filler))]
    return rng.sample(lines, len(lines)), {PHONE: phone, DATE: date}


def record_of(*pages):
    lines = [(number, line) for number, page in enumerate(pages, 1) for line in page]
    tokens, counts = [word for _, line in lines for word in line], [len(line) for _, line in lines]
    ocr = replace(
        tiny_record(tokens, np.random.default_rng(0)).ocr,
        boxes=np.tile(np.float32([0.25, 0.5, 0.75, 1]), (len(tokens), 1)),
        confidences=np.ones(len(tokens), np.float32),
        lines=np.repeat(np.arange(len(lines), dtype=np.int32), counts),
    )
    if len(pages) > 1:
        numbers = np.repeat(np.int32([number for number, _ in lines]), counts)
        ocr = replace(ocr, pages=numbers, page_sizes=np.int32([ocr.size] * len(pages)))
    return Record(ocr=ocr)


def trained(folder, *changes, unread=None):
    """Every fourth receipt is longer than a window. `unread` is the label of two receipts' phone."""
    rng, records, rows = random.Random(0), [], []
    for index in range(120):
        lines, fields = receipt(rng, 25 if index % 4 == 0 else 5)
        records.append((f"{index}.jpg", record_of(lines)))
        fields |= {PHONE: unread} if unread and index < 4 else {}
        rows += [{"image": f"{index}.jpg", "question": text, "answer": answer} for text, answer in fields.items()]
    write_store(folder / "store", records, {"ocr": Recipe(settings={}, identity={"made by": "a test"})})
    (folder / "labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    own = ["model.m4c.fasttext=false", "model.m4c.phoc=false", f"model.max_ocr={WINDOW}", "train.precision=fp32"]
    params, _ = load_settings(Params, None, tiny_settings(folder, *own, "train.validate_every=end", *changes))
    train(params, features=[folder / "store"], train=[folder / "labels.jsonl"], val=None, out=folder / "model")
    return Model(SavedModel.load(folder / "model"), "cpu", "fp32")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("receipts")


@pytest.fixture(scope="module")
def model(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("M4C_CACHE", str(folder / "cache"))
        patch.chdir(folder)
        return trained(folder, "train.steps=500", "train.batch_size=32", "model.m4c.dropout=0", unread="Harbour Bakery")


def test_part_of_a_word_is_copied_with_that_word_s_box(model):
    lines, fields = receipt(random.Random(1))
    phone, date = model.answer(record_of(lines), [PHONE, DATE])
    assert [phone.answer, date.answer] == [fields[PHONE], fields[DATE]]
    assert [(word.text, word.source, word.box) for word in phone.words] == [(fields[PHONE], "ocr", (20, 30, 60, 60))]


def test_coverage_counts_parts_of_words_for_a_model_that_copies_them(model, folder):
    items = [(question, Store(folder / "store")) for question in read_questions(folder / "labels.jsonl")[8:40]]
    assert (coverage(items, model.saved.network).share, coverage(items, None).share) == (1, 0.5)


def test_the_answer_is_found_on_a_late_page_of_a_long_document(model):
    rng = random.Random(2)
    lines, fields = receipt(rng, 3 * WINDOW)
    others = [[[rng.choice(FILLER)] for _ in range(2 * WINDOW)] for _ in range(3)]
    answers = model.answer(record_of(*others[:2], lines, others[2]), [PHONE, DATE])
    assert [(answer.answer, answer.page) for answer in answers] == [(fields[PHONE], 3), (fields[DATE], 3)]


def test_it_says_when_the_page_does_not(model):
    lines, fields = receipt(random.Random(3))
    painted = [[word for word in line if word != fields[DATE]] for line in lines]
    answers = model.answer(record_of(painted), [DATE]) + model.answer(record_of(lines), ["Who is the cashier?"])
    assert [(answer.answer, answer.status, answer.words) for answer in answers] == [
        ("unanswerable", "no answer", ())
    ] * 2


def test_an_answer_that_was_not_read_is_not_learned_by_heart(model):
    assert model.saved.network.assets.vocabulary[4:] == ["unanswerable"]


def test_reading_a_page_once_gives_what_reading_it_for_each_question_gives(model, folder):
    network, store = model.saved.network, Store(folder / "store")
    examples = read_examples([(question, store) for question in read_questions(folder / "labels.jsonl")[2:26]], ["ocr"])

    def loss(examples):
        batch = to_device(network.batcher(examples, np.random.default_rng(0)), torch.device("cpu"))
        return network(batch).item() if batch.count else 0, len(batch.words.place)

    (together, pages), alone = loss(examples), [loss([example])[0] for example in examples]
    assert pages < 0.8 * len(examples) and together == pytest.approx(sum(alone), rel=1e-3, abs=1e-4)
    answers = model.answerer.answer(examples)
    for answer, example in zip(answers, examples, strict=True):
        (own,) = model.answerer.answer([example])
        assert (own.answer, own.confidence) == (answer.answer, pytest.approx(answer.confidence, abs=1e-4))


def test_fine_tuning_a_model_that_cut_its_pages_reads_them_whole(tmp_path):
    (tmp_path / "old").mkdir()
    cutting = ["model.m4c.uncut=false", "model.m4c.as_printed=false", "model.m4c.steps=1", "model.max_ocr=4"]
    old = trained(tmp_path / "old", "train.steps=2", *cutting).saved.network
    new = trained(tmp_path, "train.steps=2", f"train.start_from={tmp_path / 'old/model'}", unread="a b c d e f g h")
    (example,) = read_examples([(read_questions(tmp_path / "labels.jsonl")[0], Store(tmp_path / "store"))], ["ocr"])
    assert (len(old.words_given(example)), old.recipe.steps) == (4, 1)
    assert len(new.saved.network.words_given(example)) == 28 and new.saved.network.recipe.steps > 8


def test_fields_in_a_script_that_the_tokenizer_lacks_are_told_apart(model):
    record = record_of(receipt(random.Random(4))[0])
    asked = [Example(Question(id="0", image="0.jpg", text=text), record) for text in ("税额", "总额", "ภาษี", "ยอดรวม")]
    assert len({tuple(model.saved.network.batcher([example], None).fields.pieces.tolist()) for example in asked}) == 4


def test_imported_confidences_may_be_percentages(model):
    record = record_of(receipt(random.Random(5))[0])
    scaled = [replace(record.ocr, confidences=record.ocr.confidences * factor) for factor in (0.9, 90)]
    shares, percentages = (model.answer(Record(ocr=ocr), [DATE])[0].confidence for ocr in scaled)
    assert shares == pytest.approx(percentages)
