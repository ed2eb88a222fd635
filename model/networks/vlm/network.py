"""The ready model as a network: it finds the passage, searches for answers, chooses one and points at its words."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from m4c.model.networks.network import Assets, Corpus, Example, Network, Prediction
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.vlm.choice import choose, fitted_weights
from m4c.model.networks.vlm.decoder import Decoder, Past
from m4c.model.networks.vlm.drafts import draft
from m4c.model.networks.vlm.passages import Passage, passages_of, ranked
from m4c.model.networks.vlm.pointing import point
from m4c.model.networks.vlm.prompt import Prompts
from m4c.model.networks.vlm.search import Search
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.question import UNANSWERABLE
from m4c.pipeline.stages.tiles.smolvlm import SmolVlm
from m4c.pipeline.store.records import Ocr, Stage, Tiles

MOST_PASSAGES = 3  # that are tried for one question
GOOD_ENOUGH = 0.6  # an answer with this confidence ends the trying
KEPT = 3  # passages whose keys and values are kept for further questions; each takes up to 120 MB

NOT_TRAINED = "The ready model is not trained. Use it with --model ready, or train M4C with model.network=m4c."


@dataclass
class _Turn:
    """What the threads that share a network take turns at."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    openings: dict[tuple[tuple[int, ...], bytes], Past] = field(default_factory=dict)  # the latest last
    document: tuple[Ocr | None, Sequence[Passage]] = (None, ())  # the latest, and its passages


class Ready(Network):
    """It has no weights of its own. `assets.sizes` names SmolVLM, which is loaded for the first answer."""

    trainable = False
    section = "ready"

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.batcher = _as_they_are
        self.prompts = Prompts(assets.tokenizer)
        self.placement = nn.Buffer(torch.empty(0), persistent=False)  # its device and precision are the decoder's
        self._turn = _Turn()

    @classmethod
    def stages(cls, settings: ModelSettings, stored: Sequence[Stage]) -> tuple[Stage, ...]:
        return "ocr", "tiles"

    @classmethod
    def start(cls, settings: ModelSettings, corpus: Corpus) -> Self:
        raise UserError(NOT_TRAINED)

    def adapt(self, corpus: Corpus) -> Self:
        raise UserError(NOT_TRAINED)

    def forward(self, batch: Any) -> Tensor:
        raise UserError(NOT_TRAINED)

    def for_answering(self, dtype: torch.dtype) -> Self:
        return self.to(dtype)

    def words_given(self, example: Example) -> Sequence[int]:
        return sorted(row for passage in self.passages(example) for row in passage.words)

    def answer(self, batch: Any) -> list[Prediction]:
        with self._turn.lock, torch.no_grad(), torch.autocast(self.placement.device.type, enabled=False):
            return [self._answer(example) for example in batch["examples"]]

    def _answer(self, example: Example) -> Prediction:
        question, tried = example.question.text, []
        for passage in self.passages(example):
            tried.append((choose(self.written(example, passage), question, passage, fitted_weights()), passage))
            if tried[-1][0].right >= GOOD_ENOUGH:
                break
        choice, passage = max(tried, key=lambda attempt: attempt[0].right)
        if choice.absent > self.settings.ready.abstain_above or choice.answer.lower() in ("", UNANSWERABLE):
            return Prediction(UNANSWERABLE, choice.absent, ())
        answer, words = point(choice.answer, question, passage)
        return Prediction(answer, choice.right, words)

    def passages(self, example: Example) -> list[Passage]:
        """Those that may be tried, best first."""
        ocr, (last, passages) = example.record.ocr, self._turn.document
        assert ocr is not None
        if ocr is not last:
            self._turn.document = ocr, (passages := passages_of(ocr))
        return ranked(passages, example.question.text)[:MOST_PASSAGES]

    def written(self, example: Example, passage: Passage) -> dict[str, float]:
        """Answers from one passage and its page's tiles, with the decoder's probabilities."""
        assert example.record.tiles is not None
        opening = self._opening(example.record.tiles, passage)
        search = Search(self.decoder, self.prompts, opening, self.prompts.question(example.question.text))
        return search.run(partial(draft, self.prompts, passage))

    def _opening(self, tiles: Tiles, passage: Passage) -> Past:
        rows = [row for row in range(len(tiles.tokens)) if tiles.page_of(row) == passage.page]
        tokens, kept = tiles.tokens[rows], self._turn.openings
        ids = self.prompts.opening(tiles.cells[rows].tolist(), tokens.shape[1], passage.text)
        key = tuple(ids), tokens.tobytes()
        if key not in kept and len(kept) == KEPT:
            del kept[next(iter(kept))]
        kept[key] = kept.pop(key) if key in kept else self.decoder.read(ids, torch.from_numpy(tokens))
        return kept[key]

    @cached_property
    def decoder(self) -> Decoder:
        name = self.assets.sizes["model"]
        vlm = SmolVlm.find(name)
        if vlm.digests() != self.assets.sizes["sha256"]:
            raise UserError(f"{name} is no longer the SmolVLM that this model was saved with. Use --model ready.")
        if self.placement.device.type == "cpu":
            return Decoder.in_8_bits(vlm, torch.get_num_threads())
        return Decoder.with_torch(vlm, self.placement.device, self.placement.dtype)


def _as_they_are(examples: Sequence[Example], rng: np.random.Generator | None) -> dict[str, Any]:
    return {"examples": examples}
