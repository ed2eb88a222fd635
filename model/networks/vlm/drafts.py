"""Guesses how an answer goes on, from the OCR's words."""

import re

from m4c.model.networks.vlm.passages import Passage
from m4c.model.networks.vlm.prompt import Prompts
from m4c.model.networks.vlm.search import Ids

MATCHED = 16  # the most letters at an answer's end that are looked for
SHORTEST, LONGEST = 5, 24  # a draft's tokens: the more is already copied, the surer the rest


def draft(prompts: Prompts, passage: Passage, ids: Ids) -> Ids:
    """What follows the answer's last words in the passage, in the answer's letter case."""
    begun = prompts.decode(ids)
    for word in re.finditer(r"\S+", begun):
        tail = begun[word.start() :]
        if len(tail) > MATCHED and " " in tail.strip():
            continue
        for start, end in passage.find(tail):
            if passage.is_inside_word(start):
                continue
            rest = " ".join(passage.text[end:].split("\n", 2)[: 1 if len(ids) < 3 else 2])
            rest = _in_case_of(begun, passage.text[start:end], rest.lstrip() if begun.endswith(" ") else rest)
            return tuple(prompts.encode(rest + ".")[: min(LONGEST, SHORTEST + 2 * len(ids))])
    return () if begun.endswith(".") else (prompts.full_stop,)


def _in_case_of(begun: str, printed: str, rest: str) -> str:
    """The model often writes capitals as a sentence or as a title."""
    if "".join(begun.split()).endswith("".join(printed.split())):
        return rest
    if any(word[0].isupper() for word in begun.split()[1:]):
        return ("a" + rest).title()[1:]
    return rest.lower()
