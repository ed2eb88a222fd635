"""M4C against `LayoutLMForTokenClassification` on SROIE: the same words, and as long a training for each.

LayoutLM gets M4C's own parts of words and its matching of answers to them. Both run in the same precision.
"""

import itertools
import random
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer, LayoutLMForTokenClassification

from benchmarks.documents import is_right, trained
from benchmarks.ready_sets import Asked
from benchmarks.timing import Options, Result, side_by_side
from m4c.model.networks.m4c.batches.printed import joined, locate, parts_of
from m4c.model.training.precision import autocast
from m4c.pipeline.store.reader import Store

MODEL = "microsoft/layoutlm-base-uncased"
BATCH, RATE, WARMUP = 4, 5e-5, 0.1
IGNORED = -100  # the label of a piece that does not begin a part


class Page:
    """A receipt as LayoutLM's tensors, each with a row for every word piece."""

    def __init__(self, asked: Asked, store: Store, tokenizer: Any) -> None:
        ocr = store.read(asked.path.name, ["ocr"]).ocr
        assert ocr and ocr.boxes is not None
        self.parts = parts_of(ocr)
        cut = tokenizer([part.text for part in self.parts], is_split_into_words=True, truncation=True, max_length=512)
        owners = cut.word_ids()
        self.firsts = {part: owners.index(part) for part in sorted(set(owners) - {None})}
        boxes = [np.zeros(4) if part is None else ocr.boxes[self.parts[part].token] for part in owners]
        self.ids, self.boxes = torch.tensor(cut.input_ids), torch.tensor(np.array(boxes) * 1000).long().clamp(0, 1000)

    def labels(self, asked: Asked, fields: Sequence[str]) -> Tensor:
        found = {
            part: 1 + fields.index(question.text)
            for question in asked.questions
            for run in locate(question.answers[0], self.parts)
            for part in run
        }
        labels = torch.full_like(self.ids, IGNORED)
        labels[list(self.firsts.values())] = torch.tensor([found.get(part, 0) for part in self.firsts])
        return labels

    def answer(self, chances: Tensor, label: int) -> str:
        """The run of parts with that label that has the most probability; failing that, the likeliest part."""
        own = chances[list(self.firsts.values())]
        parts, chance, chosen = list(self.firsts), own[:, label].tolist(), (own.argmax(dim=1) == label).tolist()
        runs = [list(run) for taken, run in itertools.groupby(range(len(parts)), chosen.__getitem__) if taken]
        best = max(runs or [[index] for index in range(len(parts))], key=lambda run: sum(chance[i] for i in run))
        return " ".join(word for word, _ in joined([self.parts[parts[index]] for index in best]))


def run(options: Options) -> Result:
    done = trained(options, "sroie")
    device, dtype = done.model.answerer.processes.device, done.model.answerer.dtype
    fields = sorted({question.text for asked in done.training for question in asked.questions})
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    torch.manual_seed(0)
    network = LayoutLMForTokenClassification.from_pretrained(MODEL, num_labels=1 + len(fields)).to(device)
    pages = [Page(asked, done.store, tokenizer) for asked in done.training]
    rows = [
        (page.ids, page.boxes, page.labels(asked, fields)) for page, asked in zip(pages, done.training, strict=True)
    ]
    updates = _fine_tune(network, rows, done.seconds, dtype)
    network.eval().to(dtype)
    found: dict[str, list[str]] = {}

    @torch.inference_mode()
    def baseline() -> None:
        found["baseline"] = []
        for asked in done.validation:
            page = Page(asked, done.store, tokenizer)
            chances = network(page.ids[None].to(device), page.boxes[None].to(device)).logits[0].float().softmax(dim=1)
            found["baseline"] += [page.answer(chances, 1 + fields.index(q.text)) for q in asked.questions]

    def ours() -> None:
        found["ours"] = [answer.answer for asked in done.validation for answer in done.answers(asked)]

    result = side_by_side(baseline, ours)
    questions = [question for asked in done.validation for question in asked.questions]
    for side, answers in found.items():
        result[f"{side}_seconds"] /= len(done.validation)
        result[f"{side}_right"] = fmean(map(is_right, answers, questions))
    return result | {"training_seconds": done.seconds, "baseline_epochs": updates * BATCH / len(pages)}


def _fine_tune(network: torch.nn.Module, rows: Sequence[tuple[Tensor, ...]], seconds: float, dtype: torch.dtype) -> int:
    """The rate follows the clock. Gives the number of updates."""
    device, rng = next(network.parameters()).device, random.Random(0)
    optimiser = torch.optim.AdamW(network.train().parameters(), RATE, fused=True)
    shuffled = (row for _ in itertools.count() for row in rng.sample(rows, len(rows)))
    start, updates = time.perf_counter(), 0
    while (gone := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = RATE * min(gone / WARMUP, (1 - gone) / (1 - WARMUP))
        columns = zip(zip(*itertools.islice(shuffled, BATCH), strict=True), (0, 0, IGNORED), strict=True)
        ids, boxes, labels = (pad_sequence(list(column), True, empty).to(device) for column, empty in columns)
        with autocast(device, dtype):
            loss = network(ids, boxes, attention_mask=ids != 0, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        updates += 1
    return updates
