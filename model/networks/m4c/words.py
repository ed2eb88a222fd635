"""The words that an answer may copy from an image, and which of them stand for an answer's words."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from tokenizers import Tokenizer

from m4c.model.networks.m4c.vocabulary import EDGES, Words, bare
from m4c.pipeline.store.records import Ocr

NEAR = 0.66  # the least edit similarity of a correction
SURE = 0.9  # a word that was read with this confidence is never corrected
CAUTION = 2.0  # taken from a correction's score when answering, since an unusual name must survive
MOST_EDITS = 2  # the network is told of 0, 1 or more edits
RUN_TOGETHER = 0.85  # the least similarity of one OCR word to several of an answer's


class Word(NamedTuple):
    text: str
    place: int  # among the OCR words
    edits: int = 0  # 0 for the word as it was read


class Speller:
    """Offers the lexicon's nearest spelling of a word that looks misread. The network chooses between the two."""

    def __init__(self, lexicon: list[str], tokenizer: Tokenizer) -> None:
        self.lexicon = lexicon
        self.known = {*lexicon, *tokenizer.get_vocab()} if lexicon else set()
        self.offers: dict[str, str] = {}

    def words(self, images: Sequence[Ocr], limit: int) -> list[list[Word]]:
        """Each image's first `limit` words, each followed by its correction if it has one."""
        if not self.lexicon:
            return [list(map(Word, ocr.tokens, range(limit))) for ocr in images]
        doubts = [list(map(self._doubt, ocr.tokens[:limit], ocr.confidences)) for ocr in images]
        self._look_up([text for text in {text for own in doubts for text in own} if text and text not in self.offers])
        words: list[list[Word]] = [[] for _ in images]
        for own, ocr, texts in zip(words, images, doubts, strict=True):
            for place, text in enumerate(texts):
                own.append(Word(ocr.tokens[place], place))
                if offer := self.offers.get(text):
                    own.append(Word(offer, place, min(MOST_EDITS, Levenshtein.distance(text, offer))))
        return words

    def _doubt(self, token: str, confidence: float) -> str:
        """The word's letters, if it may be misread. Numbers, codes, known words and sure readings never are."""
        text = token.lower().strip(EDGES)
        doubtful = confidence < SURE and len(text) > 2 and text not in self.known and not any(map(str.isdigit, text))
        return text if doubtful else ""

    def _look_up(self, texts: list[str]) -> None:
        if not texts:
            return
        similarities = process.cdist(texts, self.lexicon, scorer=Levenshtein.normalized_similarity)
        for text, row in zip(texts, similarities, strict=True):
            nearest = self.lexicon[row.argmax()]  # of equally near ones, the commonest
            self.offers[text] = nearest if row.max() >= NEAR and bare(nearest) != bare(text) else ""


def stand_ins(answer: Words, words: Sequence[Words], vocabulary: Container[str], least: float) -> list[Words]:
    """`words`, where the nearest misreadings of the answer's missing words have become those words."""
    words = list(words)
    present = {part for word in words for part in word}
    joined = ["".join(word) for word in words]
    for length in (3, 2, 1):
        for start in range(len(answer) - length + 1):
            wanted = answer[start : start + length]
            if present.issuperset(wanted) or (length == 1 and wanted[0] in vocabulary):
                continue
            cutoff = least if length == 1 else max(least, RUN_TOGETHER)
            similarity = Levenshtein.normalized_similarity
            found = process.extractOne("".join(wanted), joined, scorer=similarity, score_cutoff=cutoff)
            if found and not set(words[found[2]]) <= set(answer):
                words[found[2]] = wanted
                present.update(wanted)
    return words
