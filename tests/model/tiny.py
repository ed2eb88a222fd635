"""A tiny encoder, store, questions and trained model, made without any download."""

import json
import random
import string
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from m4c.model.networks.m4c.start.pretrained import LAYER
from m4c.model.params import Params
from m4c.model.training.train import train
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.store.records import Ocr, Recipe, Record, Regions, Words
from m4c.pipeline.store.writer import write_store

QUESTIONS = ["what is the first word?", "what does the sign say?", "is there a sign?"]


def tiny_encoder(folder, width=32, layers=2):
    """A seeded BERT in Hugging Face's layout, for `model.m4c.encoder`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    characters = string.ascii_lowercase + string.digits + string.punctuation
    words = sorted({word for text in QUESTIONS for word in text.rstrip("?").split() if len(word) > 1})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *characters, *(f"##{c}" for c in characters), *words]
    tokenizer = Tokenizer(models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"model_type": "bert", "hidden_size": width, "num_attention_heads": 2, "intermediate_size": 2 * width}
    config |= {"num_hidden_layers": layers, "vocab_size": len(pieces), "max_position_embeddings": 64}
    (folder / "config.json").write_text(json.dumps(config))

    shapes = {
        f"embeddings.{name}_embeddings": (rows, width)
        for name, rows in [("word", len(pieces)), ("position", 64), ("token_type", 2)]
    }
    shapes["embeddings.LayerNorm"] = (width,)
    special = {
        "expand": (2 * width, width),
        "contract": (width, 2 * width),
        "norm": (width,),
        "attention_norm": (width,),
    }
    for layer in range(layers):
        shapes |= {
            f"encoder.layer.{layer}.{names[0]}": special.get(ours, (width, width)) for ours, names in LAYER.items()
        }
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = (
            torch.randn(shape, generator=generator) * 0.1 if len(shape) > 1 else torch.ones(shape)
        )
        tensors[f"{name}.bias"] = torch.zeros(shape[0])
    save_file(tensors, folder / "model.safetensors")
    return folder


def tiny_settings(folder, *changes):
    """`--set` values for a model that trains in a second or two."""
    encoder = tiny_encoder(Path(folder) / "encoder")
    small = ["model.m4c.joint_layers=2", "model.m4c.pretrained_rate=1", "train.lr=3e-3", "train.batch_size=8"]
    return [f"model.m4c.encoder={encoder}", *small, "train.steps=60", "train.validate_every=20", *changes]


def as_options(changes):
    return [part for change in changes for part in ("--set", change)]


def tiny_record(tokens, rng, objects=3):
    def boxes(count):
        return np.sort(rng.random((count, 2, 2), np.float32), axis=1).reshape(count, 4)

    n = len(tokens)
    return Record(
        ocr=Ocr(
            tokens=tokens,
            boxes=boxes(n),
            confidences=np.full(n, 0.5, np.float32),
            lines=np.zeros(n, np.int32),
            size=(80, 60),
        ),
        regions=Regions(
            boxes=boxes(objects),
            labels=["sign"] * objects,
            scores=np.ones(objects, np.float32),
            appearance=rng.random((objects, 16)).astype(np.float16),
            word_appearance=rng.random((n, 12)).astype(np.float16),
            size=(80, 60),
        ),
        words=Words(
            fasttext=rng.standard_normal((n, 300), np.float32), phoc=rng.integers(256, size=(n, 76), dtype=np.uint8)
        ),
    )


def tiny_data(folder, images=40, seed=0, detector="made up"):
    """A store of made-up features and a questions file. `0.jpg` has no text, and `broken.jpg` was unreadable."""
    folder, rng, chance = Path(folder), np.random.default_rng(seed), random.Random(seed)
    records, rows = [], [{"image": "broken.jpg", "question": QUESTIONS[2], "answers": ["yes"]}]
    for index in range(images):
        tokens = ["".join(chance.choices(string.ascii_uppercase, k=4)) for _ in range(index and chance.randint(1, 3))]
        records.append((f"{index}.jpg", tiny_record(tokens, rng, chance.randint(1, 4))))
        answers = [tokens[0], " ".join(tokens), "yes"] if tokens else ["nothing", "nothing", "no"]
        rows += [
            {"image": f"{index}.jpg", "question": q, "answers": [a]} for q, a in zip(QUESTIONS, answers, strict=True)
        ]
    recipes = {stage: Recipe(settings={}, identity={"made by": "a test"}) for stage in ("ocr", "words")}
    recipes["regions"] = Recipe(settings={}, identity={"detector": detector})
    write_store(folder / "store", records, recipes, failures={"broken.jpg": "cut short"})
    (folder / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "store", folder / "questions.jsonl"


def tiny_model(folder, store, questions, *changes):
    """Trains on any store, and gives the saved model's folder."""
    params, _ = load_settings(Params, "demo", tiny_settings(folder, *changes))
    train(params, features=[Path(store)], train=[Path(questions)], val=None, out=Path(folder) / "model")
    return Path(folder) / "model"
