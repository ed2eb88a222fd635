"""Keeps one reading of each piece of text, where several looks found it."""

from collections import defaultdict
from difflib import SequenceMatcher
from itertools import compress

import numpy as np
import shapely

from m4c.pipeline.stages.ocr.reader import SURE
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip

LEGIBLE = 15  # pixels: the height from which a line should be readable
SPARSE = 0.6  # sure letters for each height of a line's length; Latin text has about 2, and Chinese 1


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
        """It displaces all that lies in its place, unless something there is sure and says otherwise."""
        outside = ~shapely.intersects(self._cores, _core(reading.strip))
        for rival in compress(self.readings, ~outside):
            alike = SequenceMatcher(None, rival.text.lower(), reading.text.lower()).get_matching_blocks()
            if rival.confidence > SURE and rival.letters > 2 and sum(run.size for run in alike) < 0.6 * rival.letters:
                return
        self.readings, self._cores = list(compress(self.readings, outside)), self._cores[outside]
        self.add([reading])

    def add(self, readings: list[Reading]) -> None:
        """`readings` are from one look, so their only rivals are the earlier ones that they overlap.

        A reading displaces its rivals if it has about as much evidence as they have together: a whole line is worth
        more than its scattered letters. Otherwise it goes.
        """
        if not readings:
            return
        earlier = len(self.readings)
        cores = np.concatenate([self._cores, np.array([_core(reading.strip) for reading in readings], object)])
        readings = self.readings + readings
        rivals, kept = defaultdict(set), np.ones(len(readings), bool)
        overlaps = _overlaps(cores, earlier)
        for i, j in overlaps:
            if j < earlier and _cuts_across(readings[i], readings[j]):
                kept[i] = False
            elif j < earlier:
                rivals[i].add(j)
                rivals[j].add(i)
        for pair in overlaps:
            for part, whole in (pair, pair[::-1]):
                kept[part] &= not (kept[whole] and _is_fragment(readings[part], readings[whole]))
        for i in sorted(rivals, key=lambda i: (-readings[i].evidence, i)):
            if kept[i]:
                others = [j for j in rivals[i] if kept[j]]
                theirs = 0.97 * sum(max(0, readings[j].evidence) for j in others)
                kept[others if len(others) < 2 or readings[i].evidence >= theirs else [i]] = False
        self.readings = list(compress(readings, kept))
        self._cores = cores[kept]


def count_unread(tried: list[Reading], found: Findings) -> int:
    """The lines that are large enough to read and yet gave hardly a letter, if they are much of the text.

    The reader passes over letters that it does not know, and is sure of the few that look like its own.
    """
    lines = [line for line in tried if line.strip.length > 2 * line.strip.height > 2 * LEGIBLE]
    failed = [
        line.strip for line in lines if line.letters * line.confidence < SPARSE * line.strip.length / line.strip.height
    ]
    failed = [strip for strip in failed if not found.explains(strip)]
    again = {later for later, _ in _overlaps(np.array([*map(_core, failed)], object), 0)}  # seen in a second look
    missed = [strip for i, strip in enumerate(failed) if i not in again]
    length = sum(strip.length / strip.height for strip in missed)
    return len(missed) if length > max(3, 0.2 * sum(reading.letters for reading in found.readings)) else 0


def _overlaps(cores: np.ndarray, first_new: int) -> list[list[int]]:
    """Pairs of a new core and one before it that share much of the smaller."""
    new, other = shapely.STRtree(cores).query(cores[first_new:], "intersects") + np.array([[first_new], [0]])
    new, other = new[other < new], other[other < new]
    shared = shapely.area(shapely.intersection(cores[new], cores[other]))
    smaller = np.minimum(shapely.area(cores[new]), shapely.area(cores[other]))
    return np.column_stack([new, other])[shared > 0.25 * smaller].tolist()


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
    """A table's column of single characters can pass for a line that runs downwards."""
    if old.confidence <= SURE or abs(new.strip.along @ old.strip.along) > 0.5 * new.strip.length * old.strip.length:
        return False
    start, end = new.strip.path(2)
    return bool(np.hypot(*end - start) > 0.97 * new.strip.length) or not any(map(str.isalpha, old.text))


def _core(strip: Strip, share: float = 0.5) -> shapely.Geometry:
    """The middle of its height. Whole strips overlap even where their lines do not."""
    path = strip.path(17 if isinstance(strip, BentStrip) else 2)
    return shapely.buffer(shapely.linestrings(path), strip.height * share / 2, cap_style="flat")
