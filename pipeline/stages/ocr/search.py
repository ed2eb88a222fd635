"""Decides where in an image to look, and at which scales, from the text that has been found so far."""

import math
from itertools import islice

import numpy as np

from m4c.pipeline.stages.ocr import looks
from m4c.pipeline.stages.ocr.arcs import HIGHER, arc_through, guess_arc
from m4c.pipeline.stages.ocr.flat import lines_on_arc
from m4c.pipeline.stages.ocr.looks import Look
from m4c.pipeline.stages.ocr.patches import Patch
from m4c.pipeline.stages.ocr.reader import SURE, Reader
from m4c.pipeline.stages.ocr.rivals import Findings, count_unread
from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.ocr.stacks import find_stacks, read_stack
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip, cut_at_gaps

SMALL, LARGE = 16, 56  # heights, in the detector's pixels, between which it outlines text best
CLOSE_ENOUGH = 0.67  # a scale from which a look at full size gains little
DOUBTFUL = 0.9
MOST_ARCS = MOST_STACKS = 4  # a look

Tried = list[tuple[Patch, Reading]]


class Search:
    """One image's search. `pixels` are blue, green and red."""

    def __init__(self, detector: Network, reader: Reader, settings: OcrSettings, pixels: np.ndarray) -> None:
        self._pixels, self._detector, self._reader, self._settings = pixels, detector, reader, settings
        self._found = Findings()

    def run(self) -> tuple[list[Reading], int]:
        """What was read, and how many lines could not be."""
        first = looks.look(self._detector, self._pixels, looks.first_scale(self._pixels, self._settings.side))
        tried = self._read(_large_enough(first))
        closer = self._look_closer(first)
        self._read_stacks(tried)
        left = self._follow_arcs(tried, first.scale)
        self._follow_arcs(closer, 1)
        self._look_from_afar(first, left)
        unread = count_unread([reading for patch, reading in tried + closer if patch.solid], self._found)
        return [piece for reading in self._found.readings for piece in cut_at_gaps(reading)], unread

    def _read_stacks(self, tried: Tried) -> None:
        for stack in islice(find_stacks([reading for _, reading in tried]), MOST_STACKS):
            if reading := read_stack(self._pixels, stack, self._reader):
                self._found.impose(reading)

    def _look_from_afar(self, first: Look, left: list[Patch]) -> None:
        """Very large text is marked letter by letter, or only faintly."""
        large = [patch.shape for patch in left if HIGHER * patch.thickness * first.scale > LARGE]
        unexplained = np.array([shape.box() for shape in large if not self._found.explains(shape)]).reshape(-1, 4)
        faint = not self._found.readings and np.count_nonzero(first.heat > 10) > LARGE**2 / 4
        if faint or len(unexplained):
            far = looks.look(self._detector, self._pixels, first.scale / 2)
            wanted = [patch for patch in far.patches if faint or _meets(patch.strip.box(), unexplained)]
            self._follow_arcs(self._read(wanted, guessed=True), far.scale)

    def _look_closer(self, first: Look) -> Tried:
        taken, tried = [first], []
        if first.scale < 0.4:  # so far away, small print leaves no trace
            taken.append(looks.look_at_detail(self._detector, self._pixels, 0.5, self._found.settled()))
            tried += self._read(_large_enough(taken[-1]))
        if first.scale < CLOSE_ENOUGH and len(leads := taken[-1].leads(self._found.settled())):
            tried += self._read(looks.look_at_leads(self._detector, self._pixels, 1, leads).patches)
        for look in reversed(taken):
            large = set(_large_enough(look))
            tried += self._read([patch for patch in look.patches if patch not in large])
        return tried

    def _read(self, patches: list[Patch], guessed: bool = False) -> Tried:
        patches = [patch for patch in patches if not self._found.explains(patch.shape)]
        patches.sort(key=lambda patch: patch.strip.length / patch.strip.height)  # equal shapes in a row are read faster
        readings = self._turned_alike([self._read_patch(patch) for patch in patches])
        self._keep(readings, guessed)
        tried = list(zip(patches, readings, strict=True))
        parts = [part for patch, reading in tried if reading.confidence < DOUBTFUL for part in patch.parts()]
        self._keep([self._read_patch(part) for part in parts], guessed=True)
        return tried

    def _read_patch(self, patch: Patch) -> Reading:
        tries = [self._reader(self._pixels, patch.bent)] if patch.bent else []
        if patch.solid and not (tries and tries[0].confidence > SURE):
            tries.append(self._reader(self._pixels, patch.strip))
        return max(tries, key=lambda reading: reading.evidence, default=Reading(patch.strip, []))

    def _turned_alike(self, readings: list[Reading]) -> list[Reading]:
        """On a page that lies sideways or upside down, a short word may pass for an upright one, as 6 does for 9."""
        votes = np.zeros(4)
        for reading in readings:
            votes[_quarters(reading.strip)] += reading.letters * (reading.confidence > SURE and reading.letters > 2)
        turn = int(votes.argmax())
        if turn == 0 or votes[turn] < max(8, 0.6 * votes.sum()):
            return readings
        alike = []
        for reading in readings:
            more = (turn - _quarters(reading.strip)) % 4
            if more == 2 or (more and not isinstance(reading.strip, BentStrip)):
                turned = self._reader.as_it_lies(self._pixels, reading.strip.turned(more))
                if turned.confidence > reading.confidence - 0.05 and 2 * turned.letters >= reading.letters:
                    reading = turned
            alike.append(reading)
        return alike

    def _keep(self, readings: list[Reading], guessed: bool) -> None:
        """Lone letters and second guesses are often no text at all, so they must be half-way nearer to certain."""
        plain, strict = self._settings.min_confidence, (1 + self._settings.min_confidence) / 2
        self._found.add(
            [r for r in readings if r.words and r.confidence >= (strict if guessed or _is_lone(r) else plain)]
        )

    def _follow_arcs(self, tried: Tried, scale: float) -> list[Patch]:
        """Gives the patches that no arc explains."""
        odd = {patch: read for patch, read in tried if patch.thickness * scale > 7 and _may_be_on_arc(patch, read)}
        left, arcs = dict(tried), 0
        for seed in sorted(odd, key=lambda patch: -patch.strip.length * patch.strip.height)[: 3 * MOST_ARCS]:
            if seed not in odd or arcs == MOST_ARCS or not (guess := guess_arc(seed, list(odd))):
                continue
            arc, members = guess
            readings = [odd.pop(patch) for patch in members]
            if len(members) == 1 and seed.solid and readings[0].confidence > 0.98 and readings[0].letters > 4:
                continue
            arcs += 1
            if self._follow(arc):
                for patch in members:
                    del left[patch]
        return list(left)

    def _follow(self, arc: BentStrip) -> bool:
        """Whether sure text lies on it. The text that a first try finds shows the curve better than the marks did."""
        readings, cut_short = self._read_arc(arc)
        good = [reading for reading in readings if reading.letters > 2]
        if good and (cut_short or min(reading.confidence for reading in good) < SURE):
            points = np.concatenate([reading.strip.path(12, 0.05, 0.95) for reading in good])
            if better := arc_through(points, float(np.median([reading.strip.height for reading in good]))):
                good += self._read_arc(better)[0]
        return any(reading.confidence > SURE and reading.letters > 4 for reading in good)

    def _read_arc(self, arc: BentStrip) -> tuple[list[Reading], bool]:
        """Also tells whether text runs off an end."""
        lines = dict(lines_on_arc(self._detector, self._pixels, arc))
        new = [line for line in lines if not self._found.explains(line, in_one_piece=True)]
        readings = [self._reader(self._pixels, line) for line in new]
        self._keep([reading for reading in readings if reading.letters > 1], guessed=True)
        return readings, any(lines[line] for line in new)


def _large_enough(look: Look) -> list[Patch]:
    """The others wait for a closer look."""
    least = SMALL / look.scale if look.scale < CLOSE_ENOUGH else 0
    return [patch for patch in look.patches if min(patch.strip.height, patch.strip.length) >= least]


def _meets(box: np.ndarray, boxes: np.ndarray) -> bool:
    return bool(((box[:2] < boxes[:, 2:]) & (box[2:] > boxes[:, :2])).all(axis=1).any())


def _may_be_on_arc(patch: Patch, reading: Reading) -> bool:
    tilted = abs(patch.strip.along[1]) > 0.2 * patch.strip.length
    fragment = reading.letters <= 3 and reading.text.isalpha()
    return bool(patch.bent or tilted or fragment or reading.confidence < DOUBTFUL)


def _quarters(strip: Strip) -> int:
    """How far its text is turned clockwise."""
    return round(math.atan2(strip.along[1], strip.along[0]) / (math.pi / 2)) % 4


def _is_lone(reading: Reading) -> bool:
    return reading.letters == 1 and not reading.text.isdigit()
