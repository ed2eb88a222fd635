"""Remembers what was worked out about recent words."""

from collections.abc import Callable, Iterable, Mapping

MOST_WORDS = 100_000


class Memo[V]:
    """Unlike `lru_cache`, it works out all new words in one call, and can be pickled. Threads may share it."""

    def __init__(self, work_out: Callable[[list[str]], list[V]]) -> None:
        self.work_out = work_out
        self.known: dict[str, V] = {}

    def __call__(self, words: Iterable[str]) -> Mapping[str, V]:
        """Gives a mapping that holds at least these words."""
        if len(self.known) > MOST_WORDS:
            self.known = {}  # replaced, not cleared: another thread may be reading it
        known = self.known
        if new := [word for word in set(words) if word not in known]:
            known.update(zip(new, self.work_out(new), strict=True))
        return known
