"""What users are told: one error type, and notes on standard error."""

import re
import shlex
import sys

from tqdm import tqdm

# Control characters but tab and newline, those that reverse the text, and the stand-ins for bytes that are not UTF-8.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class UserError(Exception):
    """A mistake that the user can put right. The message names the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


def say(message: str) -> None:
    """Print progress or a warning on standard error, above any progress bar."""
    tqdm.write(printable(message), file=sys.stderr)


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey. Messages quote names and cells from other people's files."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def next_step(*arguments: object) -> str:
    """A hint that can be pasted into a shell: `Next: m4c ask --model 'my model' IMAGE QUESTION`."""
    return f"Next: m4c {shlex.join(map(str, arguments))}"
