"""Answers as they are printed: OCR words are cut into parts, and an answer is found among them and joined again.

`Tel:555-0139` has the parts `Tel:` and `555-0139`. A word is exactly its parts put together, so a run of parts keeps
the page's spacing and punctuation.
"""

import itertools
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from m4c.model.networks.m4c.batches.candidates import Candidate
from m4c.model.scoring.strict import DEBIT
from m4c.pipeline.formats.question import UNANSWERABLE
from m4c.pipeline.store.records import Ocr

SYMBOLS = "$€£¥₹%&@#+"
_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"  # Chinese and Japanese have no spaces, so each character is a part
_CORE = re.compile(
    rf"""\d+(?:[.,:/'-]\d+)*  # a number, date or time
      | [{_UNSPACED}{SYMBOLS}]
      | [^\W\d_{_UNSPACED}]+(?:['\u2019][^\W\d_]+)?
      | (?<=[^\W\d_])-(?=\d)  # a minus sign in RM-17.30, but not in ABC-123: the network must decide
    """,
    re.VERBOSE,
)
_MINUS = "[-\u2013\u2212]"
# What goes with the next part.
_OPENING = re.compile(rf"[(\[{{<\u201c\u2018].*|(?<=[{SYMBOLS}:\uff1a=]){_MINUS}?\.?$")
_AMOUNT = r"\s?[A-Za-z]{0,3}[$€£¥₹]?\s?\.?\d"  # its start: RM17, $ 17 or .50
_EDGES = re.compile(
    rf"""^(?:[\s:;,*|~=_] | -(?!{_AMOUNT}) | \.{{2,}} | \.(?!\d) | \.(?=\d+[.,]\d))+
      | (?:[\s:;,*|~=_/(®©™] | (?<!\d)-)+$""",
    re.VERBOSE,
)
_NEGATIVE = re.compile(rf"\D{{0,4}}{_MINUS}{_AMOUNT}.*|\D{{0,4}}[\d.,]+{_MINUS}|{DEBIT.pattern}")
_BRACKETED = re.compile(r"\([^()]*\)")
SEEN_NOT_READ = {"yes", "no", UNANSWERABLE}  # a receipt's `No.` and `transferable` are not these answers
LEAST_SIMILARITY = 0.75  # of misread text to the answer that it stands for
SKIP = 6  # an answer may pass over this many parts, as an address passes over a phone number

JOINED, SPACED, NEW_LINE = range(3)  # what comes before a part, or after it
BREAKS = 9


@lru_cache(maxsize=1 << 17)
def cut(word: str) -> tuple[str, ...]:
    cuts = [0]
    for before, after in itertools.pairwise(_CORE.finditer(word)):
        opening = _OPENING.search(word, before.end(), after.start())
        cuts.append(opening.start() if opening else after.start())
    return tuple(word[start:end] for start, end in itertools.pairwise([*cuts, len(word)]))


def parts_of(ocr: Ocr, limit: int | None = None) -> list[Candidate]:
    """The parts of the first `limit` words, in reading order."""
    lines = ocr.lines[:limit].tolist()
    gaps = [NEW_LINE, *(SPACED if one == other else NEW_LINE for one, other in itertools.pairwise(lines)), NEW_LINE]
    parts: list[Candidate] = []
    for token, word in enumerate(ocr.tokens[:limit]):
        texts = cut(word)
        around = itertools.pairwise([gaps[token], *[JOINED] * (len(texts) - 1), gaps[token + 1]])
        for text, (before, after) in zip(texts, around, strict=True):
            parts.append(Candidate(text, token, len(parts), breaks=3 * before + after))
    return parts


def joined(parts: Sequence[Candidate]) -> list[tuple[str, int]]:
    """The words that these parts spell, each with its OCR word, without the punctuation around the whole."""
    words: list[tuple[str, int]] = []
    for before, part in zip([None, *parts], parts, strict=False):
        whole = before and before.token == part.token and before.place + 1 == part.place
        words.append((words.pop()[0] + part.text if whole else part.text, part.token))
    text = " ".join(word for word, _ in words)
    kept = _trimmed(text) or text
    start, offset, found = text.index(kept), 0, []
    for word, token in words:
        if piece := word[max(0, start - offset) : max(0, start + len(kept) - offset)]:
            found.append((piece, token))
        offset += len(word) + 1
    return found


def _trimmed(text: str) -> str:
    text = _EDGES.sub("", text)
    if _BRACKETED.fullmatch(text) and not DEBIT.fullmatch(text):
        return text[1:-1]
    unpaired = _BRACKETED.sub("", text)
    if text.startswith("(") and unpaired.startswith("(") and ")" not in unpaired:
        return text[1:]
    return text[:-1] if text.endswith(")") and unpaired.endswith(")") and "(" not in unpaired else text


@lru_cache(maxsize=1 << 17)
def letters(text: str) -> str:
    """Labels and the OCR often differ in spaces and punctuation, so only the rest is matched."""
    return "".join(c for c in unicodedata.normalize("NFKC", text).casefold() if c.isalnum() or c in SYMBOLS)


def locate(answer: str, parts: Sequence[Candidate], forgiving: bool = True) -> list[list[int]]:
    """Each place where the answer is printed, as indices of parts. Failing that, the nearest misreading of it."""
    wanted, keys = letters(answer), [letters(part.text) for part in parts]
    if not wanted or wanted in SEEN_NOT_READ or not any(keys):
        return []
    page, edges = "".join(keys), [0, *itertools.accumulate(map(len, keys))]
    starts = {edge: index for index, edge in enumerate(edges[:-1]) if keys[index]}
    ends = {edge: index for index, edge in enumerate(edges[1:]) if keys[index]}
    found = [match.start() for match in re.finditer(f"(?={re.escape(wanted)})", page)]
    exact = [range(starts[at], ends[at + len(wanted)] + 1) for at in found if at in starts and at + len(wanted) in ends]
    if exact:
        reach = range(3 if _NEGATIVE.fullmatch(answer) else 1)  # its sign may stand before a currency
        runs = [range(run.start - back, run.stop) for run in exact for back in reach if back <= run.start]
        return _best_punctuated(answer, parts, runs)
    near = fuzz.partial_ratio_alignment(wanted, page) if forgiving else None
    if not near:
        return []
    start = range(bisect_right(edges, near.dest_start) - 1, bisect_right(edges, near.dest_end - 1))
    run = _improved(wanted, keys, start)
    return [run] if Indel.normalized_similarity(wanted, "".join(keys[i] for i in run)) >= LEAST_SIMILARITY else []


def _best_punctuated(answer: str, parts: Sequence[Candidate], runs: Sequence[range]) -> list[list[int]]:
    """1250, 12.50 and -12.50 have the same letters."""
    label = "".join(answer.casefold().split())
    texts = ["".join(word for word, _ in joined(parts[run.start : run.stop])).casefold() for run in runs]
    negative = bool(_NEGATIVE.fullmatch(label))
    costs = [(negative and not _NEGATIVE.fullmatch(text), Indel.distance(label, text)) for text in texts]
    return [list(run) for run, cost in zip(runs, costs, strict=True) if cost == min(costs)]


def _improved(wanted: str, keys: Sequence[str], start: range) -> list[int]:
    """Takes or drops one part at a time, while that brings the text nearer to the answer. A gap has its cost too."""

    def cost(chosen: set[int]) -> float:
        gaps = sum(index + 1 not in chosen for index in chosen)
        return Indel.distance(wanted, "".join(keys[index] for index in sorted(chosen))) + 2.5 * gaps + len(chosen) / 100

    chosen = set(start)
    while chosen:
        near = range(max(0, min(chosen) - SKIP), min(len(keys), max(chosen) + SKIP + 1))
        runs = [set(near[first : first + count]) for count in (1, 2, 3) for first in range(len(near))]
        best = min((other for run in runs for other in (chosen | run, chosen - run) if other), key=cost)
        if cost(best) >= cost(chosen):
            break
        chosen = best
    return sorted(chosen)
