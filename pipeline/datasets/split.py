"""The one split into training and validation, for the data sets and for training alike."""

import hashlib
from collections.abc import Iterable

from m4c.pipeline.base.errors import UserError


def held_out(content_ids: Iterable[str], share: float, seed: int = 0) -> set[str]:
    """Those of the images' content ids that validate.

    An image's side depends on its own content alone. So adding images moves none, and equal photos stay together
    whatever they are called. Only where a side would be empty does it get the image that is nearest to it.
    """
    draws = {content: _draw(content, seed) for content in content_ids}
    if len(draws) < 2:
        raise UserError(
            "Training needs questions about two or more different images, or validation questions with --val."
        )
    first, *between, _last = sorted(draws, key=draws.__getitem__)
    return {first} | {content for content in between if draws[content] < share}


def _draw(content: str, seed: int) -> float:
    """A number from 0 to 1 that is always the same for this content."""
    return int.from_bytes(hashlib.sha256(f"{seed} {content}".encode()).digest()[:8]) / 2**64
