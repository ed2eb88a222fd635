"""Writes SmolVLM's prompt, in two parts: the image and its words, which questions share, and then one question."""

from collections.abc import Sequence
from itertools import pairwise

from tokenizers import Tokenizer

from m4c.pipeline.stages.tiles.layout import FEW_WORDS

# The decoder relies most on what comes last. That should be the picture for a sign, and the words for a document.
WORDS_FIRST, WORDS_LAST = " Text in the image:\n{}\n", "Text in the image:\n{}\n\n"
QUESTION = "{}\nGive a very brief answer."
MOST_QUESTION_TOKENS = 500


class Prompts:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.specials = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
        self.end = self.specials["<end_of_utterance>"]
        (self.full_stop,) = self.encode(".")

    def encode(self, text: str) -> list[int]:
        """Text stays text, even where it spells a special token: the tokenizer's search for those is left out."""
        pieces = self.tokenizer.pre_tokenizer.pre_tokenize_str(text.encode(errors="replace").decode())
        return [token.id for piece, _ in pieces for token in self.tokenizer.model.tokenize(piece)]

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids))

    def opening(self, cells: Sequence[Sequence[int]], tile_tokens: int, text: str) -> list[int]:
        """Tiles are marked as by SmolVLM's own processor. `cells` are their rows and columns, the overview last."""
        around, tile = self.specials["<fake_token_around_image>"], [self.specials["<image>"]] * tile_tokens
        words = len(text.split())
        before = WORDS_FIRST.format(text) if 0 < words <= FEW_WORDS else ""
        after = WORDS_LAST.format(text) if words > FEW_WORDS else ""
        ids = [self.specials["<|im_start|>"], *self.encode("User:" + before)]
        for (row, column), (next_row, _) in pairwise(cells):
            ids += [around, self.specials[f"<row_{row}_col_{column}>"], *tile]
            ids += self.encode("" if next_row == row else "\n" if next_row else "\n\n")
        return [*ids, around, self.specials["<global-img>"], *tile, around, *self.encode(after)]

    def question(self, text: str) -> list[int]:
        asked = self.encode(QUESTION.format(text.strip()))[-MOST_QUESTION_TOKENS:]
        return [*asked, self.end, *self.encode("\nAssistant:")]
