"""Keeps one reading of each piece of text, where several looks found it."""

from collections import defaultdict
from itertools import compress

import numpy as np
import shapely

from m4c.pipeline.stages.ocr.reader import SURE
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip


class Findings:
    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self._cores = np.empty(0, object)

    def settled(self) -> list[Strip]:
        return [reading.strip for reading in self.readings if _is_settled(reading)]

    def explains(self, strip: Strip, in_one_piece: bool = False) -> bool:
        """Whether sure readings cover this place, so that it need not be read."""
        if not self.readings:
            return False
        core = _core(strip)
        sure = [i for i in np.flatnonzero(shapely.intersects(self._cores, core)) if _is_settled(self.readings[i])]
        areas = [_core(self.readings[i].strip, 1).intersection(core).area for i in sure]
        return (max(areas, default=0) if in_one_piece else sum(areas)) > 0.92 * core.area

    def impose(self, reading: Reading) -> None:
        """It displaces all that lies in its place."""
        outside = ~shapely.intersects(self._cores, _core(reading.strip))
        self.readings, self._cores = list(compress(self.readings, outside)), self._cores[outside]
        self.add([reading])

    def add(self, readings: list[Reading]) -> None:
        """`readings` are from one look, so their only rivals are the earlier ones that they overlap.

        A reading displaces its rivals if it has about as much evidence as they have together: a whole line is worth
        more than its scattered letters. Otherwise it goes.
        """
        earlier, cores = self._cores, np.array([_core(reading.strip) for reading in readings], object)
        new, old = shapely.STRtree(earlier).query(cores, "intersects")
        shared = shapely.area(shapely.intersection(cores[new], earlier[old]))
        clash = shared > 0.25 * np.minimum(shapely.area(cores[new]), shapely.area(earlier[old]))
        readings = self.readings + readings
        rivals, kept = defaultdict(set), np.ones(len(readings), bool)
        for i, j in zip(new[clash] + len(earlier), old[clash], strict=True):
            rivals[i].add(j)
            rivals[j].add(i)
            if _cuts_across(readings[i], readings[j]):
                kept[i] = False
        for i, others in rivals.items():
            kept[i] &= not any(kept[j] and _is_fragment(readings[i], readings[j]) for j in others)
        for i in sorted(rivals, key=lambda i: (-readings[i].evidence, i)):
            if kept[i]:
                others = [j for j in rivals[i] if kept[j]]
                theirs = 0.97 * sum(max(0, readings[j].evidence) for j in others)
                kept[others if len(others) < 2 or readings[i].evidence >= theirs else [i]] = False
        self.readings = list(compress(readings, kept))
        self._cores = np.concatenate([earlier, cores])[kept]


def _is_settled(reading: Reading) -> bool:
    """A letter or two may be part of something larger."""
    return reading.confidence > SURE and (reading.letters > 2 or reading.text.isdigit())


def _is_fragment(part: Reading, whole: Reading) -> bool:
    """Fragments overlap and repeat each other's letters, so together they would outweigh the right reading."""
    if whole.confidence < 0.98 or whole.letters < max(3, part.letters) or whole.evidence <= part.evidence:
        return False
    core = _core(part.strip)
    return (
        part.strip.height > 0.6 * whole.strip.height
        and _core(whole.strip, 1).intersection(core).area > 0.65 * core.area
    )


def _cuts_across(new: Reading, old: Reading) -> bool:
    """From far away, a table's column of figures looks like a line that runs downwards."""
    crossing = abs(new.strip.along @ old.strip.along) < 0.5 * new.strip.length * old.strip.length
    return crossing and _is_settled(old) and not any(map(str.isalpha, old.text))


def _core(strip: Strip, share: float = 0.5) -> shapely.Geometry:
    """The middle of its height. Whole strips overlap even where their lines do not."""
    path = strip.at(np.linspace(0, 1, 17 if isinstance(strip, BentStrip) else 2), np.array(0.5))
    return shapely.buffer(shapely.linestrings(path), strip.height * share / 2, cap_style="flat")
