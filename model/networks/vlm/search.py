"""Finds the likeliest answers to a question, and their probabilities.

An answer is usually copied from the image. So whenever one has begun, the OCR's next words are read in the same pass,
as a draft. That saves a pass for each token guessed rightly, and it scores the longer copies that the model would not
have chosen itself.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from m4c.model.networks.vlm.decoder import Decoder, Past
from m4c.model.networks.vlm.prompt import Prompts

MOST_TOKENS = 96  # of an answer
MOST_PASSES = 64
BEAMS = 3  # beginnings that are continued in one pass
WIDE_PASSES = 3  # after these, only the likeliest beginning is continued
CHOICES = 4  # next tokens that are considered
FAR_BEHIND = math.log(0.1)  # a beginning this much less likely than the best answer or beginning is left

Ids = tuple[int, ...]
Draft = Callable[[Ids], Ids]  # from the beginning of an answer to the tokens that may follow


@dataclass(frozen=True)
class _Node:
    """The beginning of an answer, which the decoder has read."""

    slots: tuple[int, ...]  # where its tokens' keys and values lie
    score: float  # its log-probability
    following: torch.Tensor  # [vocabulary] the next token's log-probabilities


class Search:
    def __init__(self, decoder: Decoder, prompts: Prompts, opening: Past, question: Sequence[int]) -> None:
        self.decoder, self.prompts, self.length = decoder, prompts, opening.used + len(question)
        positions = torch.arange(opening.used, self.length)
        sees = torch.arange(self.length) <= positions[:, None]
        scores, self.past = decoder.extend(opening, question, positions.tolist(), sees, [len(question) - 1])
        self.nodes: dict[Ids, _Node] = {}
        self.unread: dict[Ids, float] = {}  # beginnings that are one token longer than a node, and their scores
        self._add((), _Node((), 0.0, scores[0]))

    def run(self, draft: Draft) -> dict[str, float]:
        """The probability of each answer that was met, without its final full stop."""
        for done in range(MOST_PASSES):
            best = sorted(self.unread, key=self.unread.__getitem__, reverse=True)[: BEAMS if done < WIDE_PASSES else 1]
            ended = max(node.score + float(node.following[self.prompts.end]) for node in self.nodes.values())
            floor = max([ended, *self.unread.values()]) + FAR_BEHIND if done < WIDE_PASSES else ended
            if not (best := [ids for ids in best if self.unread[ids] > floor]):
                break
            self._read([(ids + draft(ids))[:MOST_TOKENS] for ids in best])
        return self._answers()

    def _read(self, paths: Sequence[Ids]) -> None:
        """One pass, in which each new token sees the prompt and its own beginning."""
        starts = (path[:end] for path in paths for end in range(1, len(path) + 1))
        new = [ids for ids in dict.fromkeys(starts) if ids not in self.nodes]
        slots: dict[Ids, tuple[int, ...]] = {}
        sees = torch.zeros(len(new), self.past.used + len(new), dtype=torch.bool)
        sees[:, : self.length] = True
        for row, ids in enumerate(new):
            before = slots[ids[:-1]] if ids[:-1] in slots else self.nodes[ids[:-1]].slots
            slots[ids] = (*before, self.past.used + row)
            sees[row, list(slots[ids])] = True
        tokens, positions = [ids[-1] for ids in new], [self.length + len(ids) - 1 for ids in new]
        scores, self.past = self.decoder.extend(self.past, tokens, positions, sees, range(len(new)))
        for ids, following in zip(new, scores, strict=True):
            parent = self.nodes[ids[:-1]]
            self._add(ids, _Node(slots[ids], parent.score + float(parent.following[ids[-1]]), following))

    def _add(self, ids: Ids, node: _Node) -> None:
        self.nodes[ids] = node
        self.unread.pop(ids, None)
        if len(ids) < MOST_TOKENS:
            scores, tokens = node.following.topk(CHOICES)
            for score, token in zip(scores.tolist(), tokens.tolist(), strict=True):
                if token not in self.prompts.specials.values():
                    self.unread[*ids, token] = node.score + score

    def _answers(self) -> dict[str, float]:
        """A full stop that was not read is taken to end its answer."""
        found: dict[str, float] = defaultdict(float)
        for ids, node in self.nodes.items():
            stop = self.prompts.full_stop
            endings = [self.prompts.end] if (*ids, stop) in self.nodes else [self.prompts.end, stop]
            chance = math.exp(node.score + float(node.following[endings].logsumexp(0)))
            found[" ".join(self.prompts.decode(ids).strip().removesuffix(".").split())] += chance
        return dict(found)
