"""Lays an arc's surroundings flat, where the detector outlines text well, and bends the lines that it finds back."""

import math
from collections.abc import Iterator

import numpy as np

from m4c.pipeline.stages.ocr.looks import look
from m4c.pipeline.stages.ocr.reader import cut_out
from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.strips import BentStrip, Strip

HEIGHT = 96  # of the flat picture, which is three times as high as the text


def lines_on_arc(detector: Network, pixels: np.ndarray, arc: BentStrip) -> Iterator[tuple[BentStrip, bool]]:
    """Each line, and whether it runs off an end of the arc."""
    band = BentStrip.through(arc.spine, 3 * arc.height)
    width = min(1024, 128 * math.ceil(HEIGHT * band.length / band.height / 128))
    patches = look(detector, cut_out(pixels, band, (width, HEIGHT)), 1).patches
    for line in _joined([patch.shape for patch in patches]):
        x, y = (line.path(33) / (width, HEIGHT)).T
        if abs(y[16] - 0.5) < 0.3 and np.ptp(x) * width > 0.8 * line.height:
            bent = BentStrip.through(band.at(x, y), line.height / HEIGHT * band.height)
            yield bent.rightwards(), min(x.min(), 1 - x.max()) * width < line.height / 2


def _joined(pieces: list[Strip]) -> list[Strip]:
    """Pieces of one line that overlap, and would each read the letter that they share, become one."""
    lines: list[Strip] = []
    for piece in sorted(pieces, key=lambda piece: piece.centre[0]):
        for i, line in enumerate(lines):
            one, other, height = line.path(17), piece.path(17), (line.height + piece.height) / 2
            across, down = other[0] - one[-1]
            if -height < across < 0 and abs(down) < height / 3:
                x, y = np.concatenate([one, other]).T
                curve = np.polynomial.Polynomial.fit(x, y, 3)
                lines[i] = BentStrip.through(np.column_stack(curve.linspace(33)), height)
                break
        else:
            lines.append(piece)
    return lines
