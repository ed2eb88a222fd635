"""Guesses the circles along which text runs, as on a badge or over a door.

The detector learnt from straight boxes. On an arc it marks scattered letters, or a smear on the inner side.
"""

import numpy as np

from m4c.pipeline.stages.ocr.patches import Patch
from m4c.pipeline.stages.ocr.strips import BentStrip

TRIES = 150
HIGHER = 2.6  # text is this much higher than the core that the detector marks
REACH = 4  # heights by which an arc is continued at each end


def guess_arc(seed: Patch, others: list[Patch]) -> tuple[BentStrip, list[Patch]] | None:
    """A band as high as the text through `seed` and those of `others` that continue it, which are returned too."""
    unit = seed.thickness
    near = [
        patch
        for patch in others
        if patch is not seed
        and 0.5 < patch.thickness / unit < 2
        and np.linalg.norm(patch.points[::8, None] - seed.points[::8], axis=2).min() < 10 * unit
    ]
    group = [seed, *near]
    points = np.concatenate([patch.points for patch in group])
    owners = np.repeat(np.arange(len(group)), [len(patch.points) for patch in group])
    weights = np.array([_length(patch) / len(patch.points) for patch in group])[owners]
    rng = np.random.default_rng(0)
    picks = rng.choice(len(points), (TRIES, 3), p=weights / weights.sum())
    picks[:, 0] = rng.integers(len(seed.points), size=TRIES)
    if seed.bent or not seed.solid:
        picks[::2] = rng.integers(len(seed.points), size=picks[::2].shape)
    centres, radii = _circles(points[picks])
    off = np.abs(np.linalg.norm(points - centres[:, None], axis=2) - radii[:, None]) / unit  # [tries, points]
    fits = np.exp(-(off**2))
    shares = np.stack([fits[:, owners == i].mean(axis=1) for i in range(len(group))], axis=1)  # [tries, patches]
    lengths = np.array([_length(patch) for patch in group])
    scores = shares[:, 0] * lengths[0] + (np.maximum(shares[:, 1:] - 0.45, 0) * 2) @ lengths[1:]
    best = int(np.argmax(scores * shares[:, 0] * (radii > 2 * unit)))
    centre = centres[best]
    members = [i for i in range(len(group)) if i == 0 or shares[best, i] > 0.55]
    if len(members) < 3 and all(group[i].solid and not group[i].bent for i in members):
        return None
    rim, thickness = _outer_rim(points[np.isin(owners, members)], centre, unit)
    arc = arc_through(rim, HIGHER * thickness)
    return (arc, [group[i] for i in members]) if arc else None


def arc_through(points: np.ndarray, height: float) -> BentStrip | None:
    """The band through [n, 2] points in any order, continued around their circle. None if they are nearly in line."""
    if len(points) < 5:
        return None
    middle = points.mean(axis=0)
    squares = ((points - middle) ** 2).sum(axis=1)
    centre = middle + np.linalg.lstsq(2 * (points - middle), squares - squares.mean())[0]
    radii, turns, start = _polar(points, centre)
    sweep, radius = turns.max(), radii.mean()
    if sweep < 0.35 or sweep * radius < 1.5 * height or radius < height:
        return None
    departure = np.polynomial.Polynomial.fit(turns, radii, min(4 if sweep > 2.2 else 2, len(points) // 4))
    beyond = min(REACH * height / radius, np.pi - sweep / 2)
    turns = np.linspace(-beyond, sweep + beyond, 65)
    kept = departure(turns.clip(0, sweep))
    path = np.convolve(np.pad(kept, 3, "edge"), np.ones(7) / 7, "valid") * np.exp(1j * (start + turns))
    return BentStrip.through(centre + np.column_stack([path.real, path.imag]), height).rightwards()


def _outer_rim(points: np.ndarray, centre: np.ndarray, unit: float) -> tuple[np.ndarray, float]:
    """Points along the mark's outer side, which a smear leaves in place, and its thickness where it is not smeared."""
    radii, turns, _ = _polar(points, centre)
    sectors = (16 * turns / (turns.max() + 1e-6)).astype(int)
    slices = [np.flatnonzero(sectors == sector) for sector in np.unique(sectors)]
    thickness = float(np.clip(np.quantile([np.ptp(radii[part]) for part in slices], 0.25), unit / 2, unit))
    outer = np.array([part[radii[part].argmax()] for part in slices])
    return centre + (points[outer] - centre) * (1 - thickness / 2 / radii[outer, None]), thickness


def _polar(points: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each point's radius and its angle from a start, which is put where the widest gap ends; and that start."""
    offsets = (points - centre) @ (1, 1j)
    angles = np.sort(np.angle(offsets))
    start = angles[(np.diff(angles, append=angles[0] + 2 * np.pi).argmax() + 1) % len(angles)]
    return np.abs(offsets), (np.angle(offsets) - start) % (2 * np.pi), start


def _length(patch: Patch) -> float:
    return max(patch.strip.length, patch.strip.height)


def _circles(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and radii of the circles through [n, 3, 2] points."""
    a, b, c = (triples @ (1, 1j)).T
    b, c = b - a, c - a
    cross = 2j * (b.conj() * c).imag
    centres = (abs(b) ** 2 * c - abs(c) ** 2 * b) / np.where(cross == 0, 1e-6, cross)
    return np.column_stack([(a + centres).real, (a + centres).imag]), abs(centres)
