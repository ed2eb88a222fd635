"""Chooses the tiles of a page."""

import math
from dataclasses import dataclass

MOST_ACROSS = 6  # the model has a token for each row and column up to this
WHOLE = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Tile:
    cell: tuple[int, int]  # row and column from 1; (0, 0) for the overview
    box: tuple[float, float, float, float]  # as fractions of the page


def choose_tiles(size: tuple[int, int], count: int) -> list[Tile]:
    """At most `count`: a grid in reading order, and then the overview."""
    rows, columns = _grid(*size, count - 1)
    grid = [
        Tile((row + 1, column + 1), (column / columns, row / rows, (column + 1) / columns, (row + 1) / rows))
        for row in range(rows)
        for column in range(columns)
    ]
    return [*(grid if len(grid) > 1 else []), Tile((0, 0), WHOLE)]


def _grid(width: float, height: float, most: int) -> tuple[int, int]:
    """The rows and columns that give the most detail in the direction with the least, in the fewest tiles."""
    sides = range(1, MOST_ACROSS + 1)
    grids = [(rows, columns) for rows in sides for columns in sides if rows * columns <= max(1, most)]
    return max(grids, key=lambda grid: (min(grid[0] / height, grid[1] / width), -math.prod(grid)))
