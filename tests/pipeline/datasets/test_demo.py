import random
from collections import Counter

from PIL import Image

from m4c.pipeline.datasets.demo import SOLD_BY_TRADE, ask, choose_signs, make_demo
from m4c.pipeline.stages import ocr
from m4c.pipeline.stages.ocr.settings import OcrSettings


def scenes(split, count=2000):
    rng = random.Random(0)
    return [(signs := choose_signs(rng, split), list(ask(signs, rng))) for _ in range(count)]


def test_the_seed_decides_every_byte(tmp_path):
    def made(name, count, seed):
        rows = list(make_demo(tmp_path / name, "train", count, seed))
        return rows[:6], (tmp_path / name / "train_0000.jpg").read_bytes()

    assert made("a", 1, 0) == made("b", 2, 0) != made("c", 1, 1)


def test_words_to_copy_in_validation_never_occur_in_training():
    def words(split):
        return {word for signs, _ in scenes(split) for sign in signs for word in sign.text.upper().split()}

    assert words("train") & words("val") == set(SOLD_BY_TRADE)
    assert not any(answer in SOLD_BY_TRADE for _, questions in scenes("val") for _, _, answer in questions)


def test_reading_order_gives_away_neither_position_nor_colour():
    rows = {}  # question -> how often its answer is in each row
    for signs, questions in scenes("train"):
        for kind, question, answer in questions:
            if kind in ("position", "colour") and question.endswith("say?") and len(signs) == 3:
                rows.setdefault(question, Counter())[[sign.text for sign in signs].index(answer)] += 1
    assert len(rows) == 8
    assert all(max(counts.values()) < 0.42 * counts.total() for counts in rows.values())


def test_the_real_engine_reads_the_answers(tmp_path):
    engine = ocr.load(OcrSettings(), "cpu", 1)
    rows = list(make_demo(tmp_path, "train", 12, 0))
    read = {name: " ".join(engine.read(Image.open(tmp_path / name)).tokens) for name in {row["image"] for row in rows}}
    copied = [row for row in rows if row["type"] != "vocabulary" and "What colour" not in row["question"]]
    assert {row["type"] for row in copied} == {"copy", "several words", "spelling", "position", "colour"}
    assert sum(row["answers"][0] in read[row["image"]].lower() for row in copied) >= 0.95 * len(copied)
