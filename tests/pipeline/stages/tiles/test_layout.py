import random

import pytest

from m4c.pipeline.stages.tiles.layout import MOST_ACROSS, WHOLE, choose_tiles


@pytest.mark.parametrize(("size", "last"), [((400, 300), (2, 2)), ((300, 1200), (4, 1)), ((900, 300), (1, 3))])
def test_the_grid_follows_the_pages_shape(size, last):
    assert choose_tiles(size, 5)[-2].cell == last


def test_tiles_cover_the_page_once_and_end_with_the_overview():
    for rng in map(random.Random, range(300)):
        count = rng.randint(1, 17)
        *grid, overview = choose_tiles([round(10 ** rng.uniform(0, 4)) for _ in "wh"], count)
        assert (overview.cell, overview.box) == ((0, 0), WHOLE) and len(grid) < count
        assert [tile.cell for tile in grid] == sorted({tile.cell for tile in grid})
        assert all(max(tile.cell) <= MOST_ACROSS for tile in grid)
        assert sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (tile.box for tile in grid)) == pytest.approx(min(1, len(grid)))
