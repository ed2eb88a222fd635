"""Runs the detector over an image at any scale: whole, or in tiles where something is left to find."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from m4c.pipeline.stages.ocr.patches import Patch, find_patches
from m4c.pipeline.stages.ocr.runtime import Network
from m4c.pipeline.stages.ocr.strips import Strip

CELL = 128  # a closer look takes or leaves squares of this many pixels
TILE = 8  # cells along a side of the largest piece that the detector is given
OVERLAP = 32  # pixels of its neighbours that a tile sees, so that the maps join without a seam


@dataclass(frozen=True)
class Look:
    scale: float
    heat: np.ndarray  # [height, width] uint8: how likely text is, over the scaled image
    patches: list[Patch]

    def leads(self, settled: list[Strip]) -> np.ndarray:
        """The [n, 2] points of the image where the detector saw even a trace of text that is not yet read."""
        traces = _without((self.heat > 25).view(np.uint8), settled, self.scale)
        return np.argwhere(traces[::2, ::2])[:, ::-1] * 2 / self.scale


def first_scale(pixels: np.ndarray, side: int) -> float:
    """Enlarging a small photo finds more of its small print, but the time goes with the area."""
    height, width = pixels.shape[:2]
    return min(side / max(width, height), float(np.clip(0.75 * side / math.sqrt(width * height), 1, 1.5)))


def look(detector: Network, pixels: np.ndarray, scale: float) -> Look:
    picture = _scaled(pixels, scale)
    return _found(_heat(detector, picture), pixels, scale)


def look_at_leads(detector: Network, pixels: np.ndarray, scale: float, leads: np.ndarray) -> Look:
    return _look_in_tiles(detector, pixels, _scaled(pixels, scale), scale, leads * scale)


def look_at_detail(detector: Network, pixels: np.ndarray, scale: float, settled: list[Strip]) -> Look:
    """Wherever there is fine detail that no text explains yet. Blank paper, ruled lines and blur cost nothing."""
    picture = _scaled(pixels, scale)
    bends = cv2.filter2D(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.CV_16S, np.array([[1.0, -1], [-1, 1]]))
    sharp = _without((np.abs(bends) > 16).view(np.uint8) * np.uint8(255), settled, scale)
    share = cv2.blur(sharp, (8, 8))[::8, ::8]
    return _look_in_tiles(detector, pixels, picture, scale, np.argwhere(share > 40)[:, ::-1] * 8)


def _look_in_tiles(detector: Network, pixels: np.ndarray, picture: np.ndarray, scale: float, at: np.ndarray) -> Look:
    """The tiles' maps are joined before text is sought in them, so no line is cut or found twice."""
    height, width = picture.shape[:2]
    wanted = np.zeros((math.ceil(height / CELL), math.ceil(width / CELL)), np.uint8)
    for shift in ((-32, -16), (32, -16), (-32, 16), (32, 16)):
        columns, rows = ((at + shift).clip(0, (width - 1, height - 1)) // CELL).astype(int).T
        wanted[rows, columns] = 1
    heat = np.zeros((height, width), np.uint8)
    for row in range(0, len(wanted), TILE):
        for column in range(0, wanted.shape[1], TILE):
            x, y, w, h = cv2.boundingRect(wanted[row : row + TILE, column : column + TILE])
            left, top = (column + x) * CELL, (row + y) * CELL
            part = heat[top : top + h * CELL, left : left + w * CELL]
            if part.size:
                x, y = min(left, OVERLAP), min(top, OVERLAP)
                tile = picture[top - y : top + h * CELL + OVERLAP, left - x : left + w * CELL + OVERLAP]
                part[:] = _heat(detector, tile)[y : y + len(part), x : x + part.shape[1]]
    return _found(heat, pixels, scale)


def _scaled(pixels: np.ndarray, scale: float) -> np.ndarray:
    size = tuple(max(1, round(side * scale)) for side in pixels.shape[1::-1])
    if size == pixels.shape[1::-1]:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)


def _heat(detector: Network, picture: np.ndarray) -> np.ndarray:
    height, width = picture.shape[:2]
    left, top = -width % 32 // 2, -height % 32 // 2  # the detector halves each side five times
    padded = cv2.copyMakeBorder(picture, top, -height % 32 - top, left, -width % 32 - left, cv2.BORDER_REPLICATE)
    return cv2.convertScaleAbs(detector(padded)[0][top : top + height, left : left + width], alpha=255)


def _found(heat: np.ndarray, pixels: np.ndarray, scale: float) -> Look:
    return Look(scale, heat, find_patches(heat, np.divide(heat.shape[::-1], pixels.shape[1::-1])))


def _without(mask: np.ndarray, strips: list[Strip], scale: float) -> np.ndarray:
    for strip in strips:
        top, bottom = strip.at(np.linspace(0, 1, 9), np.array([[0], [1]])) * scale
        cv2.fillPoly(mask, [np.concatenate([top, bottom[::-1]]).round().astype(np.int32)], 0)
    return mask
