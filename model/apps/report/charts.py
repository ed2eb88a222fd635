"""The points of the report's charts, as fractions of axes that start at 0."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

THRESHOLDS = (0.9, 0.7, 0.5, 0)
MOST_POINTS = 100

Scored = tuple[float | None, float]  # an answer's confidence, None for an unreadable image, and its mark


def training_curve(history: Sequence[dict[str, float]], name: str) -> dict[str, Any] | None:
    """None if there are not two points to join."""
    rows = [row for row in history if row.get(name) is not None and math.isfinite(row[name])]
    if len(rows) < 2:
        return None
    highest = max(row[name] for row in rows) or 1
    unit = 2 * 10 ** math.floor(math.log10(highest / 2))
    top, last = 1 if name == "accuracy" else math.ceil(highest / unit) * unit, history[-1]["step"] or 1
    points = [
        {
            "x": row["step"] / last,
            "y": row[name] / top,
            "step": row["step"],
            "title": f"{row[name]:.4g} after {row['step']:,} updates",
        }
        for row in rows
    ]
    return {"points": points, "top": top, "end": f"{last:,}", "axis": "updates"}


def kept_by_confidence(answers: Sequence[Scored]) -> list[dict[str, float]]:
    """For each confidence, from the highest: the share of the answers that reach it, and their accuracy."""
    ranked = sorted(((confidence or 0, mark) for confidence, mark in answers), reverse=True)
    totals = accumulate(mark for _, mark in ranked)
    levels = {}  # answers of equal confidence are kept or dropped together
    for count, ((confidence, _), total) in enumerate(zip(ranked, totals, strict=True), 1):
        levels[confidence] = {"confidence": confidence, "kept": count / len(ranked), "accuracy": total / count}
    return list(levels.values())


def confidence_curve(levels: Sequence[dict[str, float]]) -> dict[str, Any] | None:
    if len(levels) < 2:
        return None
    title = "at {confidence:.0%} confidence, {kept:.1%} of the answers are kept, and {accuracy:.1%} of them are right"
    shown = levels[::-1][:: math.ceil(len(levels) / MOST_POINTS)]
    points = [{"x": at["kept"], "y": at["accuracy"], "step": None, "title": title.format(**at)} for at in shown]
    return {"points": points, "top": 1, "end": "100%", "axis": "answers kept, surest first"}


def at_thresholds(levels: Sequence[dict[str, float]]) -> list[dict[str, float]]:
    """A threshold that no answer reaches has no row."""
    reached = {least: [level for level in levels if level["confidence"] >= least] for least in THRESHOLDS}
    return [own[-1] | {"confidence": least} for least, own in reached.items() if own]
