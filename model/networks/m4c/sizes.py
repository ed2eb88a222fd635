"""Every size of an M4C that its settings do not give: they are read off the encoder and the data."""

from dataclasses import dataclass, field

PHOC_BITS = 604


@dataclass(frozen=True, kw_only=True)
class Sizes:
    pieces: int  # rows of the word-piece table
    piece_width: int
    positions: int
    question: list[int]  # width, heads and feed-forward width of the question's layers
    joint: list[int]  # likewise
    # The widths of the features; 0 for one that is not used.
    objects: int = 0
    word_appearance: int = 0
    fc7: int = 0
    fasttext: int = 0
    phoc: int = 0
    extra: int = 0
    boxes: bool = False
    lexicon: list[str] = field(default_factory=list)  # see `build_lexicon`
    # What the training data called for.
    printed: bool = False  # whether answers are copied as printed, in parts of words
    steps: int = 0  # that its longest answers need
    read_once: bool = False  # whether a page is read without the question
    topics: list[str] = field(default_factory=list)  # its questions' words, if all images were asked the same few
