"""The form in which answers to a user's own questions are compared.

The leaderboards' form deletes punctuation, so it takes 17.30 for -17.30 and 1250 for 12,50. This one forgives
typography, case, articles and the punctuation between words, and keeps whatever can change a value.
"""

import re
import unicodedata
from functools import lru_cache

from m4c.model.scoring.normalise import WORD_REPLACEMENTS

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc\u00b4`", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufeff", "")  # soft hyphens, and marks that have no width
    | {"\u3002": ".", "\u3001": ","}
)
_LETTER = r"[^\W\d_]"
_ARTICLE = re.compile(rf"(?<!\S)(?:(?:the|an) (?=\S)|a (?={_LETTER}{{2}}))")  # not the A of `Block A` or `A 12`
_SPLIT_POSSESSIVE = re.compile(r" 's\b")  # as MMF's models write it
DEBIT = re.compile(r"\(\D{0,4}\d[\d.,' ]*\D{0,4}\)\.?")  # accountants write -17.30 as (17.30)
_PUNCTUATION = re.compile(
    rf"""(?<=\d)[.,:;/'](?=\d) | (?<!{_LETTER})[.,](?=\d)  # inside a number, or before its decimals
      | (?<=\d)['"] | (?<=\w)'(?=\w)  # feet and inches; an apostrophe
      | (?P<deleted>\.(?={_LETTER}))  # U.S.A.
      | (?P<space>[.,:;!?'"()\[\]{{}}/\\_] | (?<={_LETTER})(?:-|\ -\ )(?={_LETTER}))""",
    re.VERBOSE,
)
_SPACED_SIGN = re.compile(r" ?([-+$€£¥₹%]) ?")


@lru_cache(maxsize=1 << 18)
def plain_text(answer: str) -> str:
    """In lower case, with single spaces, and with one spelling for each accent, quote and dash."""
    letters = answer.translate(_TYPOGRAPHY)
    if not letters.isascii():  # wide letters and ligatures are spelled out, but 10² must not become 102
        letters = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in letters)
    return " ".join(unicodedata.normalize("NFC", letters.casefold()).split())


@lru_cache(maxsize=1 << 18)
def strict_form(answer: str) -> str:
    """Empty only for an empty answer."""
    text = _SPLIT_POSSESSIVE.sub("'s", plain_text(answer))
    if DEBIT.fullmatch(text):
        return text.removesuffix(".")
    words = _PUNCTUATION.sub(_without_punctuation, _ARTICLE.sub("", text)).split()
    return _SPACED_SIGN.sub(r"\1", " ".join(WORD_REPLACEMENTS.get(word, word) for word in words)) or text


def _without_punctuation(mark: re.Match[str]) -> str:
    return "" if mark["deleted"] else " " if mark["space"] else mark[0]
