"""The one spelling in which OCR words and answers are compared and looked up."""

from functools import lru_cache


@lru_cache(maxsize=1 << 18)
def simple_word(text: str) -> str:
    """Lower-case, without commas and question marks, and with `'s` split off, as the M4C paper has it."""
    return text.lower().replace(",", "").replace("?", "").replace("'s", " 's").strip()
