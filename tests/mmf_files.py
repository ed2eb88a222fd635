"""The golden tiny M4C and its batch, saved as MMF saves its files."""

import json
import pickle
from pathlib import Path

import lmdb
import numpy as np
import torch
from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from m4c.pipeline.base.text import simple_word
from m4c.pipeline.stages.words.fasttext import write_bin

GOLDEN = Path(__file__).parent / "data/golden/m4c_tiny"
BATCH = load_arrays(GOLDEN / "batch.safetensors")
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())
SAMPLES = EXPECTED["samples"]


def imdb_rows():
    """TextVQA's layout. A question is written as its ids, without the two that the tokenizer adds."""
    return [
        {
            "question": " ".join(map(str, BATCH["question_ids"][i, 1 : BATCH["question_len"][i] - 1])),
            "question_id": np.int32(100 + i),
            "image_id": f"a{i}",
            "image_classes": ["Sign"],
            "image_path": f"train/a{i}.jpg",
            "feature_path": f"a{i}.npy",
            "image_width": 640,
            "image_height": 480,
            "answers": sample["answers"],
            "ocr_tokens": list(sample["ocr_tokens"]),
            "ocr_normalized_boxes": BATCH["ocr_boxes"][i, : BATCH["ocr_count"][i]],
            "obj_normalized_boxes": BATCH["obj_boxes"][i],
        }
        for i, sample in enumerate(SAMPLES)
    ]


def tables(kind, key="train/a{}"):
    """`kind` is obj or ocr."""
    return {key.format(i): BATCH[f"{kind}_fc6"][i, :count] for i, count in enumerate(BATCH[f"{kind}_count"])}


def write_imdb(path, rows, header=True):
    np.save(path, np.array([{"version": 1, "has_answer": True}] * header + rows, object))
    return path


def write_lmdb(path, rows_by_key, subdir=True, protocol=4):
    """The boxes beside the features are not the imdb's."""
    with lmdb.open(str(path), subdir=subdir, map_size=1 << 24, sync=False) as env, env.begin(write=True) as writer:
        for key, rows in rows_by_key.items():
            entry = {"feature_path": key, "features": rows, "bbox": np.ones((len(rows), 4)), "cls_prob": None}
            writer.put(key.encode(), pickle.dumps(entry, protocol))
        writer.put(b"keys", pickle.dumps([key.encode() for key in rows_by_key]))
    return path


def write_loose(folder, rows_by_key):
    for key, rows in rows_by_key.items():
        Path(folder, key).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path(folder, f"{key}.npy"), rows)
    return folder


def write_vectors(path):
    """Without n-gram buckets, a word's vector is its own row: here, the batch's."""
    rows = {
        simple_word(token): BATCH["ocr_fasttext"][i, n]
        for i, sample in enumerate(SAMPLES)
        for n, token in enumerate(sample["ocr_tokens"])
    }
    write_bin(Path(path), list(rows), np.array(list(rows.values())))
    return path


def write_tokenizer(folder):
    tokenizer = Tokenizer(models.WordLevel({str(index): index for index in range(120)}, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("102", 102), ("101", 101))
    Path(folder).mkdir()
    tokenizer.save(f"{folder}/tokenizer.json")
    return folder


def weights():
    return load_file(GOLDEN / "weights.safetensors")


def write_all():
    """In the working folder. Gives the options for the data, and those for the model."""
    write_imdb("imdb_val.npy", imdb_rows())
    write_lmdb("objects.lmdb", tables("obj"))
    write_lmdb("ocr.lmdb", tables("ocr"), subdir=False)
    torch.save(weights(), "m4c_final.pth")
    Path("vocabulary.txt").write_text("\n".join(EXPECTED["vocabulary"]) + "\n")
    vectors = ["--set", f"words.file={write_vectors('vectors.bin')}"]
    sizes = ["--set", f"model.m4c.encoder={write_tokenizer('bert')}", "--set", "model.m4c.heads=4"]
    data = ["--imdb", "imdb_val.npy", "--objects", "objects.lmdb", "--ocr", "ocr.lmdb", *vectors]
    return data, ["--checkpoint", "m4c_final.pth", "--vocabulary", "vocabulary.txt", *vectors, *sizes]
