"""Tells users what was not read."""

from collections import Counter
from collections.abc import Collection

OTHER_SCRIPTS = (
    "It may be blurred, or in a script that the engine lacks. The default engine has no Cyrillic, Korean, Arabic, Thai "
    "or Indic letters, and only some Vietnamese ones. EasyOCR has them: `pip install easyocr`, then add "
    "`--set ocr.engine=easy --set 'ocr.languages=[ru,en]'` (or ko, ar, th, hi, vi)."
)


def extraction_notes(skipped: Counter[str], wordless: Collection[str], unread: Collection[str]) -> list[str]:
    """`skipped` is from `find_images`. The others name the images without words, and those with `Ocr.unread`."""
    notes = []
    if skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in skipped.most_common())
        notes.append(f"Skipped {_some(skipped.total(), 'file')} of other types than images and PDFs: {kinds}.")
    if wordless:
        notes.append(f"No word was found in {_some(len(wordless), 'image')}, such as {min(wordless)!r}.")
    if unread:
        notes.append(unread_note(f"{_some(len(unread), 'image')}, such as {min(unread)!r}"))
    return notes


def unread_note(where: str) -> str:
    return f"Text was found but could not be read in {where}. {OTHER_SCRIPTS}"


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
