"""The words that an answer may copy from an image: those that were read, and corrections of the doubtful ones."""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from tokenizers import Tokenizer

from m4c.model.networks.m4c.batches.memo import Memo
from m4c.model.networks.m4c.batches.vocabulary import EDGE_PUNCTUATION, unpunctuated
from m4c.pipeline.store.records import Ocr

LEAST_SIMILARITY = 0.66  # of a correction to the word that was read, by edit distance
SURE_CONFIDENCE = 0.9  # a word that was read with this confidence is never corrected
MOST_EDITS = 2  # the network is told of 0, 1 or more edits


class Candidate(NamedTuple):
    text: str
    token: int  # the OCR word that it is, corrects or is a part of
    place: int  # in the reading order
    edits: int = 0  # 0 for the word as it was read
    breaks: int = 0  # for a part: whether a space or a line break comes before it, and after


class Speller:
    """Offers the lexicon's nearest spelling of a word that looks misread. The network chooses between the two."""

    def __init__(self, lexicon: list[str], tokenizer: Tokenizer, without_confidence: bool) -> None:
        self.lexicon, self.without_confidence = lexicon, without_confidence
        self.known = {*lexicon, *tokenizer.get_vocab()} if lexicon else set()
        self.offers = Memo(self._nearest)

    def candidates(self, images: Sequence[Ocr], limit: int) -> list[list[Candidate]]:
        """Each image's first `limit` words, each followed by its correction if it has one."""
        doubts = [self._doubts(ocr, limit) for ocr in images]
        offers = self.offers(text for own in doubts for text in own.values())
        candidates: list[list[Candidate]] = [[] for _ in images]
        for own, ocr, doubtful in zip(candidates, images, doubts, strict=True):
            for place, token in enumerate(ocr.tokens[:limit]):
                own.append(Candidate(token, place, place))
                if place in doubtful and (offer := offers[doubtful[place]]):
                    edits = min(MOST_EDITS, Levenshtein.distance(doubtful[place], offer))
                    own.append(Candidate(offer, place, place, edits))
        return candidates

    def _doubts(self, ocr: Ocr, limit: int) -> dict[int, str]:
        """The letters of each word that may be misread, by place. Numbers, codes and known words never are."""
        rated = ocr.confidences.any()  # words that were imported without confidences have zeros
        if not (self.lexicon and (rated or self.without_confidence)):
            return {}
        unsure = (ocr.confidences[:limit] < SURE_CONFIDENCE).nonzero()[0].tolist()
        texts = {place: ocr.tokens[place].lower().strip(EDGE_PUNCTUATION) for place in unsure}
        return {
            place: text
            for place, text in texts.items()
            if len(text) > 2 and text not in self.known and not any(map(str.isdigit, text))
        }

    def _nearest(self, texts: list[str]) -> list[str]:
        """An empty string where the lexicon has nothing near."""
        similarities = process.cdist(texts, self.lexicon, scorer=Levenshtein.normalized_similarity)
        offers = []
        for text, row in zip(texts, similarities, strict=True):
            nearest = self.lexicon[row.argmax()]  # of equally near ones, the commonest
            useful = row.max() >= LEAST_SIMILARITY and unpunctuated(nearest) != unpunctuated(text)
            offers.append(nearest if useful else "")
        return offers
