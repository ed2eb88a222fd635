"""MMF's tiny M4C and its batch, in our forms."""

import json
from dataclasses import asdict, replace

import numpy as np
from safetensors.numpy import load_file as load_arrays
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from m4c.model.networks.m4c.batches.targets import Target
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.start.mmf import from_mmf
from m4c.model.networks.network import Assets, Example
from m4c.model.params import Params
from m4c.pipeline.base.settings import load_settings
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.records import Ocr, Record, Regions, Words


def tiny_network(golden):
    """Its tokenizer reads a question that is written as ids."""
    folder = golden / "m4c_tiny"
    given = json.loads((folder / "sizes.json").read_text())
    layer = [given["hidden"], given["heads"], given["ffn"]]
    sizes = Sizes(
        pieces=given["bert_vocab"],
        piece_width=given["hidden"],
        positions=given["bert_positions"],
        question=layer,
        joint=layer,
        objects=given["fc6_dim"],
        word_appearance=given["fc6_dim"],
        fc7=given["fc7_dim"],
        fasttext=given["fasttext_dim"],
        phoc=given["phoc_dim"],
        boxes=True,
    )
    tokenizer = Tokenizer(models.WordLevel({str(index): index for index in range(sizes.pieces)}, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    vocabulary = json.loads((folder / "expected.json").read_text())["vocabulary"]
    params, _ = load_settings(Params, "paper", ["model.m4c.dropout=0", "model.m4c.attention_dropout=0"])
    network = M4C(params.model, Assets(vocabulary=vocabulary, tokenizer=tokenizer, sizes=asdict(sizes)))
    network.load_state_dict(from_mmf(load_file(folder / "weights.safetensors"), network))
    return network


def tiny_examples(golden):
    """The examples, and the targets that MMF drew for them."""
    batch = load_arrays(golden / "m4c_tiny/batch.safetensors")
    samples = json.loads((golden / "m4c_tiny/expected.json").read_text())["samples"]
    examples, targets = [], []
    for index, sample in enumerate(samples):
        own = {name: array[index] for name, array in batch.items()}
        n, m, steps = int(own["ocr_count"]), int(own["obj_count"]), int(own["loss_mask"].sum())
        record = Record(
            ocr=Ocr(
                tokens=sample["ocr_tokens"],
                boxes=own["ocr_boxes"][:n],
                confidences=np.ones(n, np.float32),
                lines=np.zeros(n, np.int32),
                size=(100, 100),
            ),
            regions=Regions(
                boxes=own["obj_boxes"][:m],
                labels=[""] * m,
                scores=np.ones(m, np.float32),
                appearance=own["obj_fc6"][:m],
                word_appearance=own["ocr_fc6"][:n],
                size=(100, 100),
            ),
            words=Words(fasttext=own["ocr_fasttext"][:n], phoc=np.packbits(own["ocr_phoc"][:n] > 0, axis=1)),
        )
        text = " ".join(map(str, own["question_ids"][: own["question_len"]]))
        question = Question(id=index, image=f"{index}.jpg", text=text, answers=tuple(sample["answers"]))
        examples.append(Example(question, record))
        right = [{int(i): float(row[i]) for i in row.nonzero()[0]} for row in own["targets"][:steps]]
        targets.append(Target(own["prev_inds"][1:steps].tolist(), right))
    return examples, targets


def training_batch(network, examples, targets):
    """A batch with these targets in place of drawn ones."""
    tables, spans = network.batcher.gather(examples)
    samples = network.batcher.plan(examples, spans, None)
    return network.batcher.pack([replace(s, target=t) for s, t in zip(samples, targets, strict=True)], tables)
