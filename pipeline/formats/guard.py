"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula, and its removal on reading."""

import re

# Text that already begins with apostrophes gets one more, so that removing one always gives the text back.
# The review page uses both patterns too, so they must be valid in JavaScript.
FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")
NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")


def guarded(text: str) -> str:
    """A signed number is safe as it is."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
