"""Decides where in an image to look, and at which scales, from the text that has been found so far."""

import math

import numpy as np

from m4c.pipeline.stages.ocr import looks
from m4c.pipeline.stages.ocr.arcs import HIGHER, arc_through, guess_arc
from m4c.pipeline.stages.ocr.looks import Look
from m4c.pipeline.stages.ocr.patches import Patch
from m4c.pipeline.stages.ocr.reader import SURE, Reader, cut_out
from m4c.pipeline.stages.ocr.rivals import Findings
from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading

SMALL, LARGE = 16, 40  # heights, in the detector's pixels, between which it outlines text best
CLOSE_ENOUGH = 0.67  # a scale from which a closer look gains little
MOST_ARCS = 4  # a look
FLAT_HEIGHT = 96  # of an arc laid flat, which is three times as high as its text
ARC_CONFIDENCE = 0.75  # a guessed arc may cross anything, so more is asked of it

Tried = list[tuple[Patch, Reading]]


class Search:
    def __init__(self, pixels: np.ndarray, detector: Network, reader: Reader, settings: OcrSettings) -> None:
        self._pixels, self._detector, self._reader, self._settings = pixels, detector, reader, settings
        self._found = Findings()

    def run(self) -> list[Reading]:
        first = looks.look(self._detector, self._pixels, looks.first_scale(self._pixels, self._settings.side))
        tried = self._read(_large_enough(first))
        self._look_closer(first)
        self._follow_arcs(tried, first.scale)
        large = [patch for patch, _ in tried if HIGHER * patch.thickness * first.scale > LARGE]
        if not self._found.readings or not all(self._found.explains(patch.shape) for patch in large):
            far = looks.look(self._detector, self._pixels, first.scale / 2)
            self._follow_arcs(self._read(far.patches), far.scale)
        return self._found.readings

    def _look_closer(self, first: Look) -> None:
        taken = [first]
        if first.scale < 0.4:  # so far away, small print leaves no trace
            taken.append(looks.look_at_detail(self._detector, self._pixels, 0.5, self._found.settled()))
            self._read(_large_enough(taken[-1]))
        if first.scale < CLOSE_ENOUGH and len(leads := taken[-1].leads(self._found.settled())):
            self._read(looks.look_at_leads(self._detector, self._pixels, 1, leads).patches)
        for look in reversed(taken):
            self._read([patch for patch in look.patches if _is_small(patch, look)])

    def _read(self, patches: list[Patch]) -> Tried:
        patches = [patch for patch in patches if not self._found.explains(patch.shape)]
        patches.sort(key=lambda patch: patch.strip.length / patch.strip.height)  # equal shapes in a row are read faster
        readings = [self._read_patch(patch) for patch in patches]
        self._keep(readings, self._settings.min_confidence)
        return list(zip(patches, readings, strict=True))

    def _read_patch(self, patch: Patch) -> Reading:
        tries = [self._reader(self._pixels, patch.bent)] if patch.bent else []
        if patch.solid and not (tries and tries[0].confidence > SURE):
            tries.append(self._reader(self._pixels, patch.strip))
        return max(tries, key=lambda reading: reading.evidence, default=Reading(patch.strip, []))

    def _keep(self, readings: list[Reading], least: float) -> None:
        self._found.add([reading for reading in readings if reading.words and reading.confidence >= least])

    def _follow_arcs(self, tried: Tried, scale: float) -> None:
        odd = [patch for patch, reading in tried if patch.thickness * scale > 4 and _may_be_on_arc(patch, reading)]
        odd.sort(key=lambda patch: -patch.strip.length * patch.strip.height)
        arcs = 0
        for seed in odd[: 3 * MOST_ARCS]:
            if seed in odd and arcs < MOST_ARCS and (guess := guess_arc(seed, odd)):
                arc, members = guess
                odd, arcs = [patch for patch in odd if patch not in members], arcs + 1
                readings, cut_short = self._read_arc(arc)
                # The text that was found shows the curve better than the marks did.
                good = [reading for reading in readings if reading.letters > 2]
                if good and (cut_short or min(reading.confidence for reading in good) < SURE):
                    points = np.concatenate([r.strip.at(np.linspace(0.05, 0.95, 12), np.array(0.5)) for r in good])
                    if better := arc_through(points, float(np.median([reading.strip.height for reading in good]))):
                        self._read_arc(better)

    def _read_arc(self, arc: BentStrip) -> tuple[list[Reading], bool]:
        """Lay the arc's surroundings flat, and look for lines in them. Also tells whether text runs off an end."""
        band = BentStrip.through(arc.spine, 3 * arc.height)
        size = min(1024, 128 * math.ceil(FLAT_HEIGHT * band.length / band.height / 128)), FLAT_HEIGHT
        flat = cut_out(self._pixels, band, size)
        readings, cut_short = [], False
        for patch in looks.look(self._detector, flat, 1).patches:
            line = patch.shape
            x, y = (line.at(np.linspace(0, 1, 33), np.array(0.5)) / size).T
            if abs(y[16] - 0.5) < 0.3 and np.ptp(x) * size[0] > 0.8 * line.height:
                strip = BentStrip.through(band.at(x, y), line.height / FLAT_HEIGHT * band.height).rightwards()
                if not self._found.explains(strip):
                    readings.append(self._reader(self._pixels, strip))
                    cut_short |= min(x.min(), 1 - x.max()) * size[0] < line.height / 2
        self._keep(
            [reading for reading in readings if reading.letters > 1], max(ARC_CONFIDENCE, self._settings.min_confidence)
        )
        return readings, cut_short


def _is_small(patch: Patch, look: Look) -> bool:
    return look.scale < CLOSE_ENOUGH and min(patch.strip.height, patch.strip.length) * look.scale < SMALL


def _large_enough(look: Look) -> list[Patch]:
    """The others wait for a closer look."""
    return [patch for patch in look.patches if not _is_small(patch, look)]


def _may_be_on_arc(patch: Patch, reading: Reading) -> bool:
    tilted = abs(patch.strip.along[1]) > 0.2 * patch.strip.length
    return bool(patch.bent or tilted or reading.confidence < 0.9 or (reading.letters <= 3 and reading.text.isalpha()))
