"""From the decoding steps' scores to choices, and from the choices to an answer."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.m4c.transformer import HIDDEN
from m4c.model.networks.m4c.vocabulary import END, PAD, START, UNKNOWN
from m4c.model.networks.m4c.words import Word
from m4c.model.networks.network import AnswerWord

COPY_SHARE = 0.01  # of a word's probability that a copy must have for the answer to point to it
RIVAL = 0.2  # of the likeliest first word's probability that another must have to be followed
STUTTER = 3.0  # taken from the score of the word that was just written: an OCR often reads a word twice


def search(
    score: Callable[[Tensor, Tensor], Tensor],
    keep: Callable[[Tensor], None],
    same: Tensor,
    steps: int,
    settings: M4CSettings,
) -> tuple[Tensor, Tensor]:
    """Follows each sample's likeliest first words greedily, and gives the likeliest answer's choices and probabilities.

    `score` gives the next step's scores, from some unfinished answers' choices so far and their samples. `keep` is told
    which of those answers go on. `same` is [samples, most words]: for each word, the first choice that writes it.
    """
    choose, openings = (choose_together, settings.openings) if settings.loss == "softmax" else (choose_alone, 1)
    choices = same.new_full((len(same) * openings, steps + 1), END)
    choices[:, 0] = START
    chances = torch.ones(len(choices), steps, device=same.device)
    active = firsts = torch.arange(0, len(choices), openings, device=same.device)
    for step in range(steps):
        previous, samples, width = choices[active, : step + 1], active // openings, 1 if step else openings
        scores = score(previous, samples)
        scores[:, [PAD, START, UNKNOWN]] = HIDDEN
        best, chance = choose(scores, same[samples], previous[:, -1:], width)  # [active, width]
        going, likely = previous[:, -1:] != END, chance >= RIVAL * chance[:, :1]
        active = (active[:, None] + torch.arange(width, device=same.device)).flatten()
        choices[active, step + 1] = best = torch.where(going & likely, best, END).flatten()
        chances[active, step] = torch.where(going, chance * likely, 1.0).flatten()
        unfinished = (best != END).nonzero()[:, 0]
        if not len(unfinished):
            break
        if width > 1 or 2 * len(unfinished) <= len(active):  # finished answers leave, once that pays for the copying
            active = active[unfinished]
            keep(unfinished // width)
    winners = firsts + chances.prod(dim=1).view(-1, openings).argmax(dim=1)
    return choices[winners, 1:], chances[winners]


def choose_alone(scores: Tensor, same: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The paper's way: the best choice, and its sigmoid."""
    top, best = scores.max(dim=1, keepdim=True)
    return best, top.sigmoid()


def choose_together(scores: Tensor, same: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` likeliest words. The loss rewards the sum over the choices that write a word, so that decides."""
    first = scores.shape[1] - same.shape[1]
    writes = torch.cat([torch.arange(first, device=same.device).expand(len(same), -1), same], dim=1)
    scores = scores - STUTTER * (writes == writes.gather(1, last))
    entries, copies = scores.softmax(dim=1).split([first, same.shape[1]], dim=1)
    chance, best = F.pad(entries, (0, same.shape[1])).scatter_add(1, same, copies).topk(count)
    top, word = (copies[:, None] * (same[:, None] == best[:, :, None])).max(dim=2)
    return torch.where(top > COPY_SHARE * chance, first + word, best), chance.clamp(max=1)


def spell(choices: list[int], vocabulary: Sequence[str], words: Sequence[Word], trim: str) -> tuple[AnswerWord, ...]:
    """Copied words keep their printed spelling, but for the characters in `trim` at their ends."""
    written = []
    for choice in choices[: choices.index(END) if END in choices else None]:
        if choice < len(vocabulary):
            written.append(AnswerWord(vocabulary[choice], "vocabulary"))
        else:
            word = words[choice - len(vocabulary)]
            written.append(AnswerWord(word.text.strip(trim) or word.text, "ocr", word.place))
    return tuple(written)
