"""What accepting only the confident answers would buy."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from m4c.model.networks.network import Prediction
from m4c.model.scoring.metrics import accuracy, metric_for
from m4c.model.scoring.settings import Metric
from m4c.pipeline.formats.question import Question

THRESHOLDS = (0.5, 0.9, 0.99)


def thresholds(
    questions: Sequence[Question], predictions: Sequence[Prediction | None], metric: Metric
) -> list[dict[str, Any]]:
    """For each threshold: the share of the scored questions that reach it, and one less the accuracy of those."""
    scored = [(q, prediction) for q, prediction in zip(questions, predictions, strict=True) if q.answers]
    marks = [(p.confidence, accuracy(p.answer, q.answers, metric_for(q, metric))) for q, p in scored if p]
    rows = []
    for threshold in THRESHOLDS if scored else ():
        kept = [mark for confidence, mark in marks if confidence >= threshold]
        rows.append(
            {"confidence": threshold, "kept": len(kept) / len(scored), "wrong": 1 - fmean(kept) if kept else None}
        )
    return rows


def describe_thresholds(rows: Sequence[dict[str, Any]]) -> str:
    lines = ["What a confidence threshold buys on these questions:"]
    for row in rows:
        outcome = f"keeps {_percent(row['kept'])}, {_percent(row['wrong'])} wrong" if row["kept"] else "keeps none"
        lines.append(f"  accept above {row['confidence']}: {outcome}")
    return "\n".join(lines)


def _percent(share: float) -> str:
    """A few errors are never rounded to none."""
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"
