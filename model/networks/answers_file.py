"""Reads a fixed list of answers, such as `model.answers_file` names."""

from pathlib import Path

from m4c.pipeline.base.errors import UserError

SPECIALS = ["<pad>", "<s>", "</s>", "<unk>"]  # some published lists begin with these, and none is an answer


def read_answers(path: Path) -> list[str]:
    """One entry a line, without the specials. A blank line is an entry too: MMF's weights have a row for it."""
    try:
        lines = path.expanduser().read_text("utf-8-sig").removesuffix("\n").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the answers in {path} ({error}). Give a UTF-8 file with one a line.") from None
    entries = [entry for entry in map(str.strip, lines) if entry not in SPECIALS]
    if not any(entries):
        raise UserError(f"{path} holds no answers. Give a file with one answer a line.")
    return entries
