"""What is stored about one image.

Every box is (x1, y1, x2, y2) as fractions of the upright image. Row i of every per-word array is word i of `Ocr`.
In a document of several pages, a box is in fractions of its own page, and `size` is the first page's.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Stage = Literal["ocr", "regions", "words", "tiles"]
STAGES: tuple[Stage, ...] = ("ocr", "regions", "words", "tiles")


@dataclass(frozen=True, kw_only=True)
class Placed:
    """Where the rows of a stage's arrays lie."""

    size: tuple[int, int] | None  # (width, height) in pixels; None if unknown
    pages: np.ndarray | None = None  # [rows] int32, counted from 1; None for an image of one page
    page_sizes: np.ndarray | None = None  # [pages, 2] int32: width and height; likewise

    @property
    def page_count(self) -> int:
        return 1 if self.page_sizes is None else len(self.page_sizes)

    def page_of(self, row: int) -> int:
        return 1 if self.pages is None else int(self.pages[row])

    def size_of(self, page: int) -> tuple[int, int] | None:
        if self.page_sizes is None:
            return self.size
        width, height = self.page_sizes[page - 1].tolist()
        return width, height


@dataclass(frozen=True, kw_only=True)
class Ocr(Placed):
    """The words, in reading order and as printed."""

    tokens: list[str]
    boxes: np.ndarray | None  # [words, 4] float32; None if the words were imported without boxes
    confidences: np.ndarray  # [words] float32; 0 if the words were imported without any
    lines: np.ndarray  # [words] int32, counted from 0 through the whole document
    unread: int = 0  # lines of text that were found but could not be read, where they are many


@dataclass(frozen=True, kw_only=True)
class Regions(Placed):
    """The detector's objects, best first, and its view of each word."""

    boxes: np.ndarray  # [objects, 4] float32
    labels: list[str]
    scores: np.ndarray  # [objects] float32
    appearance: np.ndarray  # [objects, width] float16
    word_appearance: np.ndarray  # [words, its own width] float16; zeros for words without boxes
    grid: np.ndarray | None = None  # [cells, its own width] float16, for LoRRA


@dataclass(frozen=True, kw_only=True)
class Words:
    """What each word's spelling says."""

    fasttext: np.ndarray  # [words, 300] float32
    phoc: np.ndarray  # [words, 76] uint8: 604 bits through `np.packbits`
    extra: np.ndarray | None = None  # [words, width] float32: those of `words.features`, side by side


@dataclass(frozen=True, kw_only=True)
class Tiles(Placed):
    """A vision encoder's view of each page, and of a few parts of it."""

    tokens: np.ndarray  # [tiles, tokens, width] float16
    boxes: np.ndarray  # [tiles, 4] float32
    cells: np.ndarray  # [tiles, 2] int32: row and column, counted from 1; 0, 0 for a whole page


@dataclass(frozen=True, kw_only=True)
class Record:
    """One image's stages. A stage that is not stored, or was not asked for, is None."""

    ocr: Ocr | None = None
    regions: Regions | None = None
    words: Words | None = None
    tiles: Tiles | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a stage's results were made. Stores and saved models keep it."""

    settings: dict[str, Any]  # the stage's section, from which a new image can be treated alike
    identity: dict[str, Any]  # equal for two stores exactly when a model may take one's features for the other's

    @property
    def imported(self) -> bool:
        """Whether another program made the results. Any settings then only say how to come close to them."""
        return not self.settings or self.identity.get("engine") == "imported"

    def differences(self, now: "Recipe") -> str:
        """Empty if the two have one identity."""
        old, new = self.identity, now.identity
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        return "; ".join(f"{key} is {new.get(key)!r}, not {old.get(key)!r}" for key in keys)

    @property
    def parts(self) -> list[str]:
        """The names of the engine, detector or word features that made the results."""
        names = [self.settings.get("engine"), self.settings.get("detector"), *(self.settings.get("features") or [])]
        return [name for name in names if name]
