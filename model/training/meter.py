"""Shows how far training has come."""

import time

from tqdm import tqdm

from m4c.pipeline.base.errors import say

LINE_SECONDS = 60


class Meter:
    """A bar on a terminal. In a log, where a bar would be noise, a line about once a minute."""

    def __init__(self, done: int, total: int, shown: bool) -> None:
        self.bar = tqdm(desc="train", total=total, initial=done, disable=None if shown else True)
        self.logging = shown and self.bar.disable
        self.done, self.total = done, total
        self.first, self.started = done, time.monotonic()
        self.logged = self.started

    def advance(self) -> None:
        self.bar.update()
        self.done += 1
        now = time.monotonic()
        if self.done == self.first + 1:  # starting up and compiling say nothing of the pace
            self.started = now
        elif self.logging and now - self.logged >= LINE_SECONDS:
            left = (now - self.started) / (self.done - self.first - 1) * (self.total - self.done)
            say(f"Update {self.done} of {self.total}, about {tqdm.format_interval(left)} left.")
            self.logged = now

    def close(self) -> None:
        self.bar.close()
