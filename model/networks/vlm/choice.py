"""Chooses among the answers that the search found, and says how likely the choice is to be right."""

from m4c.model.networks.vlm.passages import Passage


def choose(found: dict[str, float], question: str, passage: Passage) -> tuple[str, float]:
    answer = max(found, key=found.__getitem__)
    return answer, min(1.0, found[answer])
