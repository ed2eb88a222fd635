"""Turns the detector's map of where text is likely into shapes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from m4c.pipeline.stages.ocr.strips import BentStrip, Strip

WARM, HOT = 51, 200  # of 255: where a patch ends, and where its parts do
MOST_PATCHES = 5000  # a dense page has a few hundred; past this, the smallest are left out


@dataclass(frozen=True, eq=False)
class Patch:
    """A connected place that the detector marked. It marks only the core of a line of text."""

    strip: Strip  # the rectangle around the text, running rightwards
    bent: BentStrip | None  # the band along its middle, where that is not straight
    points: np.ndarray  # [n, 2]: some of its pixels
    thickness: float
    solid: bool  # whether the mark fills its rectangle, as that of a straight line does

    parts: Callable[[], list["Patch"]]  # its hottest places, where they are separate lines that ran together

    @property
    def shape(self) -> Strip:
        return self.bent or self.strip


def find_patches(
    heat: np.ndarray, scale: np.ndarray, corner: tuple[int, int] = (0, 0), least: int = WARM
) -> list[Patch]:
    """From a [height, width] map of 0 to 255, in which the image starts at `corner` and is scaled by (x, y) `scale`."""
    mask = cv2.dilate((heat > least).view(np.uint8), np.ones((2, 2), np.uint8))
    outlines, family = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outer = [outline for i, outline in enumerate(outlines) if family[0, i, 3] < 0]
    largest = sorted(outer, key=cv2.contourArea, reverse=True)[:MOST_PATCHES]
    return [patch for outline in largest if (patch := _patch(heat, mask, outline, scale, corner))]


def _patch(
    heat: np.ndarray, mask: np.ndarray, outline: np.ndarray, scale: np.ndarray, corner: tuple[int, int]
) -> Patch | None:
    centre, (length, height), degrees = rectangle = cv2.minAreaRect(outline)
    if min(length, height) < 3:
        return None
    x, y, w, h = cv2.boundingRect(outline)
    window = np.s_[y : y + h, x : x + w]
    own = cv2.drawContours(np.zeros((h, w), np.uint8), [outline], 0, 1, cv2.FILLED, offset=(-x, -y)) & mask[window]
    if cv2.mean(heat[window], own)[0] < 102:
        return None
    boxed = cv2.fillConvexPoly(np.zeros_like(own), (cv2.boxPoints(rectangle) - (x, y)).astype(np.int32), 1)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    core = Strip(np.array(centre), np.array([cos, sin]) * length, np.array([-sin, cos]) * height)
    core = core.turned(round(-degrees / 90))
    growth = _growth(length, height)
    along, down = core.along * (1 + growth / core.length), core.down * (1 + growth / core.height)
    points = cv2.findNonZero(own).reshape(-1, 2) + np.array([x, y])
    bend = _bend(points, core.turned(1) if core.height > core.length else core)
    bent = None
    if bend:
        path, thickness, beyond = bend
        bent = BentStrip.through((path - corner) / scale, thickness / scale.mean(), beyond / scale.mean()).rightwards()

    def parts() -> list[Patch]:
        hottest = find_patches(heat[window] * own, scale, (corner[0] - x, corner[1] - y), HOT)
        lines = [part for part in hottest if part.strip.length > 1.5 * part.strip.height]
        return lines if len(lines) > 1 else []

    return Patch(
        parts=parts,
        strip=Strip((core.centre - corner) / scale, along / scale, down / scale),
        bent=bent,
        points=(points[:: len(points) // 200 * 2 + 1] - corner) / scale,
        thickness=2 * len(points) / cv2.arcLength(outline, True) / scale.mean(),
        solid=cv2.mean(heat[window], boxed)[0] >= 102,
    )


def _bend(points: np.ndarray, core: Strip) -> tuple[np.ndarray, float, float] | None:
    """The path along the middle of a patch, the text's height and how far it goes beyond; None if it is straight."""
    if len(points) > 0.8 * core.length * core.height or core.length < 1.5 * core.height:
        return None
    along, down = ((points - core.centre) @ np.array([core.along / core.length**2, core.down / core.height**2]).T).T
    curve = np.polynomial.Polynomial.fit(along, down, 3)
    path = core.at(np.linspace(0, 1, 33), curve(np.linspace(-0.5, 0.5, 33)) + 0.5)
    length = np.hypot(*np.diff(path, axis=0).T).sum()
    thickness = len(points) / length
    if thickness > 0.75 * core.height:
        return None
    return path, thickness + _growth(length, thickness), 0.8 * _growth(length, thickness)


def _growth(length: float, height: float) -> float:
    """By how much the text is longer and higher than its core."""
    return 1.6 * length * height / (length + height)
