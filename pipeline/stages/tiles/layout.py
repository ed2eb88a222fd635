"""Chooses the tiles of a page."""

import math
from dataclasses import dataclass

import numpy as np

MOST_ACROSS = 6  # the model has a token for each row and column up to this
WHOLE = (0.0, 0.0, 1.0, 1.0)
FEW_WORDS = 40  # a page with no more words than this is seen in close-ups of its text, and a fuller one all over


@dataclass(frozen=True)
class Tile:
    cell: tuple[int, int]  # row and column from 1; (0, 0) for the overview
    box: tuple[float, float, float, float]  # as fractions of the page


def choose_tiles(size: tuple[int, int], count: int, boxes: np.ndarray, letters: np.ndarray) -> list[Tile]:
    """At most `count`: cells of a grid in reading order, then the overview. `boxes` and `letters` are the words'."""
    if 0 < len(boxes) <= FEW_WORDS:
        cells = _grid(*size, 2 * count - 1)
        wanted = np.argsort(-_interest(cells, boxes, letters), kind="stable")[: count - 1]
        cells = [cells[index] for index in sorted(wanted)]
    else:
        cells = _grid(*size, count - 1)
    return [*(cell for cell in cells if cell.box != WHOLE), Tile((0, 0), WHOLE)]


def _grid(width: float, height: float, most: int) -> list[Tile]:
    """The rows and columns that give the most detail in the direction with the least, in the fewest tiles."""
    sides = range(1, MOST_ACROSS + 1)
    grids = [(rows, columns) for rows in sides for columns in sides if rows * columns <= max(1, most)]
    rows, columns = max(grids, key=lambda grid: (min(grid[0] / height, grid[1] / width), -math.prod(grid)))
    return [
        Tile((row + 1, column + 1), (column / columns, row / rows, (column + 1) / columns, (row + 1) / rows))
        for row in range(rows)
        for column in range(columns)
    ]


def _interest(cells: list[Tile], boxes: np.ndarray, letters: np.ndarray) -> np.ndarray:
    """The letters in each cell. Among empty cells the nearest to a word wins, as missed words often lie there."""
    edges = np.array([cell.box for cell in cells])[:, None]  # [cells, 1, 4]
    overlap = np.minimum(edges[..., 2:], boxes[:, 2:]) - np.maximum(edges[..., :2], boxes[:, :2])  # [cells, words, 2]
    shares = overlap.clip(min=0).prod(-1) / ((boxes[:, 2:] - boxes[:, :2]).prod(-1) + 1e-9)
    return shares @ letters + overlap.clip(max=0).sum(-1).max(-1)
