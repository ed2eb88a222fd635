import numpy as np
import pytest

from m4c.pipeline.stages.tiles.layout import FEW_WORDS, MOST_ACROSS, WHOLE, choose_tiles


@pytest.mark.parametrize(("size", "last"), [((400, 300), (2, 2)), ((300, 1200), (4, 1)), ((900, 300), (1, 3))])
def test_the_grid_follows_the_pages_shape(size, last):
    assert choose_tiles(size, 5, [], [])[-2].cell == last


def test_a_few_words_get_close_ups_and_then_their_neighbours():
    boxes = np.array([(0.05, 0.05, 0.1, 0.1), (0.7, 0.8, 0.9, 0.9), (0.75, 0.4, 0.9, 0.5)])
    letters = np.array([2, 9, 5])
    cells = [tile.cell for tile in choose_tiles((400, 300), 5, boxes, letters)]
    assert cells == [
        (1, 1),
        (2, 3),
        (3, 2),
        (3, 3),
        (0, 0),
    ]
    assert [tile.cell for tile in choose_tiles((400, 300), 1, boxes, letters)] == [(0, 0)]


def test_tiles_are_in_order_within_the_count_and_cover_a_full_page():
    for rng in map(np.random.default_rng, range(300)):
        count, words = rng.integers(1, 18), rng.choice([0, 1, 7, FEW_WORDS + 1])
        boxes = np.sort(rng.random((words, 2, 2)), 1).reshape(-1, 4)
        *grid, overview = choose_tiles((10 ** rng.uniform(0, 4, 2)).round(), count, boxes, rng.integers(1, 9, words))
        assert (overview.cell, overview.box) == ((0, 0), WHOLE) and len(grid) < count
        assert [tile.cell for tile in grid] == sorted({tile.cell for tile in grid})
        assert all(max(tile.cell) <= MOST_ACROSS for tile in grid)
        if grid and not 0 < words <= FEW_WORDS:
            assert sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (tile.box for tile in grid)) == pytest.approx(1)
