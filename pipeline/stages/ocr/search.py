"""Decides where in an image to look, and at which scales, from the text that has been found so far."""

import math
from itertools import islice

import numpy as np

from m4c.pipeline.stages.ocr import looks
from m4c.pipeline.stages.ocr.arcs import HIGHER, arc_through, guess_arc
from m4c.pipeline.stages.ocr.looks import Look
from m4c.pipeline.stages.ocr.patches import Patch
from m4c.pipeline.stages.ocr.reader import SURE, Reader, cut_out
from m4c.pipeline.stages.ocr.rivals import Findings
from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.ocr.stacks import find_stacks, read_stack
from m4c.pipeline.stages.ocr.strips import BentStrip, Reading, Strip

SMALL, LARGE = 16, 40  # heights, in the detector's pixels, between which it outlines text best
CLOSE_ENOUGH = 0.67  # a scale from which a closer look gains little
DOUBTFUL = 0.9
MOST_ARCS = MOST_STACKS = 4  # a look
FLAT_HEIGHT = 96  # of an arc laid flat, which is three times as high as its text

Tried = list[tuple[Patch, Reading]]


class Search:
    def __init__(self, pixels: np.ndarray, detector: Network, reader: Reader, settings: OcrSettings) -> None:
        self._pixels, self._detector, self._reader, self._settings = pixels, detector, reader, settings
        self._found = Findings()

    def run(self) -> list[Reading]:
        first = looks.look(self._detector, self._pixels, looks.first_scale(self._pixels, self._settings.side))
        tried = self._read(_large_enough(first))
        self._look_closer(first)
        self._read_stacks(tried)
        left = self._follow_arcs(tried, first.scale)
        self._look_from_afar(first, left)
        return self._found.readings

    def _read_stacks(self, tried: Tried) -> None:
        for stack in islice(find_stacks([reading for _, reading in tried]), MOST_STACKS):
            if reading := read_stack(self._pixels, stack, self._reader):
                self._found.impose(reading)

    def _look_from_afar(self, first: Look, left: list[Patch]) -> None:
        """Very large text is marked letter by letter, or only faintly."""
        large = [patch for patch in left if HIGHER * patch.thickness * first.scale > LARGE]
        faint = not self._found.readings and np.count_nonzero(first.heat > 10) > LARGE**2 / 4
        if faint or not all(self._found.explains(patch.shape) for patch in large):
            far = looks.look(self._detector, self._pixels, first.scale / 2)
            self._follow_arcs(
                self._read([p for p in far.patches if HIGHER * p.thickness * far.scale > 0.75 * SMALL], guessed=True),
                far.scale,
            )

    def _look_closer(self, first: Look) -> None:
        taken = [first]
        if first.scale < 0.4:  # so far away, small print leaves no trace
            taken.append(looks.look_at_detail(self._detector, self._pixels, 0.5, self._found.settled()))
            self._read(_large_enough(taken[-1]))
        if first.scale < CLOSE_ENOUGH and len(leads := taken[-1].leads(self._found.settled())):
            self._read(looks.look_at_leads(self._detector, self._pixels, 1, leads).patches)
        for look in reversed(taken):
            self._read([patch for patch in look.patches if _is_small(patch, look)])

    def _read(self, patches: list[Patch], guessed: bool = False) -> Tried:
        patches = [patch for patch in patches if not self._found.explains(patch.shape)]
        patches.sort(key=lambda patch: patch.strip.length / patch.strip.height)  # equal shapes in a row are read faster
        readings = [self._read_patch(patch) for patch in patches]
        self._keep(readings, guessed)
        parts = [
            p for patch, r in zip(patches, readings, strict=True) if r.confidence < DOUBTFUL for p in patch.parts()
        ]
        self._keep([self._read_patch(part) for part in parts], guessed=True)
        return list(zip(patches, readings, strict=True))

    def _read_patch(self, patch: Patch) -> Reading:
        tries = [self._reader(self._pixels, patch.bent)] if patch.bent else []
        if patch.solid and not (tries and tries[0].confidence > SURE):
            tries.append(self._reader(self._pixels, patch.strip))
        return max(tries, key=lambda reading: reading.evidence, default=Reading(patch.strip, []))

    def _keep(self, readings: list[Reading], guessed: bool) -> None:
        """Lone letters and second guesses are often no text at all, so they must be half-way nearer to certain."""
        least = self._settings.min_confidence
        self._found.add(
            [
                reading
                for reading in readings
                if reading.words and reading.confidence >= ((1 + least) / 2 if guessed or _is_lone(reading) else least)
            ]
        )

    def _follow_arcs(self, tried: Tried, scale: float) -> list[Patch]:
        """Gives the patches that no arc explains."""
        odd = {
            patch: reading for patch, reading in tried if patch.thickness * scale > 5 and _may_be_on_arc(patch, reading)
        }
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
            points = np.concatenate([reading.strip.at(np.linspace(0.05, 0.95, 12), np.array(0.5)) for reading in good])
            if better := arc_through(points, float(np.median([reading.strip.height for reading in good]))):
                good += self._read_arc(better)[0]
        return any(reading.confidence > SURE and reading.letters > 4 for reading in good)

    def _read_arc(self, arc: BentStrip) -> tuple[list[Reading], bool]:
        """Lay the arc's surroundings flat, and look for lines in them. Also tells whether text runs off an end."""
        band = BentStrip.through(arc.spine, 3 * arc.height)
        size = min(1024, 128 * math.ceil(FLAT_HEIGHT * band.length / band.height / 128)), FLAT_HEIGHT
        flat = cut_out(self._pixels, band, size)
        readings, cut_short = [], False
        for line in _joined([patch.shape for patch in looks.look(self._detector, flat, 1).patches]):
            x, y = (line.at(np.linspace(0, 1, 33), np.array(0.5)) / size).T
            if abs(y[16] - 0.5) < 0.3 and np.ptp(x) * size[0] > 0.8 * line.height:
                strip = BentStrip.through(band.at(x, y), line.height / FLAT_HEIGHT * band.height).rightwards()
                if not self._found.explains(strip, in_one_piece=True):
                    readings.append(self._reader(self._pixels, strip))
                    cut_short |= min(x.min(), 1 - x.max()) * size[0] < line.height / 2
        self._keep([reading for reading in readings if reading.letters > 1], guessed=True)
        return readings, cut_short


def _is_small(patch: Patch, look: Look) -> bool:
    return look.scale < CLOSE_ENOUGH and min(patch.strip.height, patch.strip.length) * look.scale < SMALL


def _large_enough(look: Look) -> list[Patch]:
    """The others wait for a closer look."""
    return [patch for patch in look.patches if not _is_small(patch, look)]


def _may_be_on_arc(patch: Patch, reading: Reading) -> bool:
    tilted = abs(patch.strip.along[1]) > 0.2 * patch.strip.length
    return bool(
        patch.bent or tilted or reading.confidence < DOUBTFUL or (reading.letters <= 3 and reading.text.isalpha())
    )


def _joined(pieces: list[Strip]) -> list[Strip]:
    """Pieces of one level line that overlap, and would each read the letter that they share, become one."""
    lines: list[Strip] = []
    for piece in sorted(pieces, key=lambda piece: piece.centre[0]):
        for i, line in enumerate(lines):
            one, other = (strip.at(np.linspace(0, 1, 17), np.array(0.5)) for strip in (line, piece))
            height = (line.height + piece.height) / 2
            if (
                other[0, 0] < one[-1, 0]
                and np.hypot(*other[0] - one[-1]) < height
                and abs(other[0, 1] - one[-1, 1]) < height / 3
            ):
                x, y = np.concatenate([one, other]).T
                along = np.linspace(x.min(), x.max(), 33)
                lines[i] = BentStrip.through(
                    np.column_stack([along, np.polynomial.Polynomial.fit(x, y, 3)(along)]), height
                )
                break
        else:
            lines.append(piece)
    return lines


def _is_lone(reading: Reading) -> bool:
    return reading.letters == 1 and not reading.text.isdigit()
