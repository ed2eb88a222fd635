"""M4C computed as MMF computes it: every position, dense targets, and a full pass for each decoding step.

Its tensors have MMF's names, so the product's importer gives both sides the same weights.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import BertConfig
from transformers.models.bert.modeling_bert import BertEmbeddings, BertLayer

from m4c.model.networks.m4c.batches.targets import Target
from m4c.model.networks.m4c.batches.vocabulary import START
from m4c.pipeline.store.records import Record

QUESTION, OBJECTS, WORDS, STEPS, WIDTH, FC = 20, 100, 50, 12, 768, 2048


def group(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


class PlainM4C(nn.Module):
    def __init__(self, vocabulary: int, pieces: int) -> None:
        super().__init__()
        config = BertConfig.from_dict({"vocab_size": pieces}, attn_implementation="eager")

        def encoder(depth: int) -> nn.ModuleDict:
            return group(layer=nn.ModuleList(BertLayer(config) for _ in range(depth)))

        self.text_bert = group(embeddings=BertEmbeddings(config), encoder=encoder(3))
        for kind, features in (("obj", FC), ("ocr", 300 + 604 + FC + WORDS)):
            self.add_module(f"{kind}_faster_rcnn_fc7", group(lc=nn.Linear(FC, FC)))
            for part, width in (("feat", features), ("bbox", 4)):
                self.add_module(f"linear_{kind}_{part}_to_mmt_in", nn.Linear(width, WIDTH))
                self.add_module(f"{kind}_{part}_layer_norm", nn.LayerNorm(WIDTH))
        previous = group(
            position_embeddings=nn.Embedding(100, WIDTH),
            token_type_embeddings=nn.Embedding(5, WIDTH),
            **{f"{name}_layer_norm": nn.LayerNorm(WIDTH, 1e-12) for name in ("ans", "ocr", "emb")},
        )
        self.mmt = group(prev_pred_embeddings=previous, encoder=encoder(4))
        self.ocr_ptr_net = group(query=nn.Linear(WIDTH, WIDTH), key=nn.Linear(WIDTH, WIDTH))
        self.classifier = group(module=nn.Linear(WIDTH, vocabulary))

    def regions(self, kind: str, batch: dict[str, Tensor]) -> Tensor:
        part = self.get_submodule
        x = F.normalize(F.relu(part(f"{kind}_faster_rcnn_fc7.lc")(batch[f"{kind}_fc6"])), dim=-1)
        if kind == "ocr":
            spelling = [F.normalize(batch[name], dim=-1) for name in ("fasttext", "phoc")]
            x = torch.cat([*spelling, x, x.new_zeros(len(x), WORDS, WORDS)], dim=-1)
        x = part(f"{kind}_feat_layer_norm")(part(f"linear_{kind}_feat_to_mmt_in")(x))
        x = x + part(f"{kind}_bbox_layer_norm")(part(f"linear_{kind}_bbox_to_mmt_in")(batch[f"{kind}_boxes"]))
        return F.dropout(x, 0.1, self.training)

    def scores(self, batch: dict[str, Tensor], objects: Tensor, words: Tensor, previous: Tensor) -> Tensor:
        valid, part = batch["valid"], self.get_submodule  # [batch, 182], 0 at the decoder's positions
        text = self.text_bert["embeddings"](batch["question"])
        for layer in part("text_bert.encoder.layer").children():
            text = layer(text, (1 - valid[:, None, None, :QUESTION]) * -10000)

        def embed(name: str, x: Tensor) -> Tensor:
            return part(f"mmt.prev_pred_embeddings.{name}")(x)

        table = embed("ans_layer_norm", self.get_parameter("classifier.module.weight"))
        choices = torch.cat([table.expand(len(words), -1, -1), embed("ocr_layer_norm", words)], dim=1)
        offsets = torch.arange(len(words), device=words.device)[:, None] * choices.shape[1]
        place = embed("position_embeddings", torch.arange(STEPS, device=words.device))
        place = embed("emb_layer_norm", place + embed("token_type_embeddings", (previous >= len(table)).long()))
        steps = F.embedding(previous + offsets, choices.flatten(0, 1)) + F.dropout(place, 0.1, self.training)

        sees = valid[:, None, None].repeat(1, 1, valid.shape[1], 1)
        sees[:, :, -STEPS:, -STEPS:] = torch.ones(STEPS, STEPS, device=sees.device).tril()
        x, mask = torch.cat([text, objects, words, steps], dim=1), (1 - sees) * -10000
        for layer in part("mmt.encoder.layer").children():
            x = layer(x, mask)
        ocr = slice(-STEPS - WORDS, -STEPS)
        copies = self.ocr_ptr_net["query"](x[:, -STEPS:]) @ self.ocr_ptr_net["key"](x[:, ocr]).mT / WIDTH**0.5
        return torch.cat([self.classifier["module"](x[:, -STEPS:]), copies + (1 - valid[:, None, ocr]) * -10000], dim=2)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        scores = self.scores(batch, self.regions("obj", batch), self.regions("ocr", batch), batch["previous"])
        losses = F.binary_cross_entropy_with_logits(scores, batch["targets"], reduction="none")
        return (losses * batch["loss_mask"][..., None]).sum() / batch["loss_mask"].sum().clamp(min=1)

    def decode(self, batch: dict[str, Tensor]) -> Tensor:
        objects, words = self.regions("obj", batch), self.regions("ocr", batch)
        previous = torch.zeros_like(batch["previous"])
        previous[:, 0] = START
        for _ in range(STEPS):
            choices = self.scores(batch, objects, words, previous).argmax(dim=2)
            previous[:, 1:] = choices[:, :-1]
        return choices


def padded_sample(ids: list[int], record: Record, target: Target | None, vocabulary: int) -> dict[str, np.ndarray]:
    assert record.ocr and record.ocr.boxes is not None and record.regions and record.words

    def pad(array: np.ndarray, length: int, dtype: type = np.float32) -> np.ndarray:
        padded: np.ndarray = np.zeros((length, *array.shape[1:]), dtype)
        padded[: len(array)] = array[:length]
        return padded

    right = target.right[:STEPS] if target else []
    targets = np.zeros((STEPS, vocabulary + WORDS), np.float32)
    for row, scores in zip(targets, right, strict=False):
        row[list(scores)] = list(scores.values())
    counts = [(len(ids), QUESTION), (len(record.regions.boxes), OBJECTS), (len(record.ocr.tokens), WORDS), (0, STEPS)]
    return {
        "question": pad(np.array(ids), QUESTION, np.int64),
        "valid": np.concatenate([pad(np.ones(count), length) for count, length in counts]),
        "obj_fc6": pad(record.regions.appearance, OBJECTS),
        "obj_boxes": pad(record.regions.boxes, OBJECTS),
        "ocr_fc6": pad(record.regions.word_appearance, WORDS),
        "ocr_boxes": pad(record.ocr.boxes, WORDS),
        "fasttext": pad(record.words.fasttext, WORDS),
        "phoc": pad(np.unpackbits(record.words.phoc, axis=1, count=604), WORDS),
        "previous": pad(np.array([START, *(target.choices if target else [])]), STEPS, np.int64),
        "targets": targets,
        "loss_mask": pad(np.ones(len(right)), STEPS),
    }
