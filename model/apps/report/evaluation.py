"""The report on an evaluation: scores, curves, breakdowns, the causes of errors, and every answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from m4c.model.apps.report.gallery import Card, clip, gallery, thousandths
from m4c.model.apps.report.page import check_name, write_page
from m4c.model.params import Params
from m4c.model.scoring.metrics import accuracy, can_spell
from m4c.model.scoring.normalise import normalise
from m4c.pipeline.formats.question import Question

if TYPE_CHECKING:
    from m4c.model.scoring.evaluate import Evaluation

OUTCOMES = {
    "right": "Right",
    "partly": "Partly right",
    "chose": "The model chose wrongly",
    "unread": "The OCR never read it",
    "wrong": "Wrong",  # for a network that reads no words
    "unreadable": "Unreadable image",
    "unscored": "No true answer given",
}
MOST_TYPES = 12
OTHER = "all others"
LENGTHS = ["1 word", "2 words", "3 words", "4 or more"]


def report_evaluation(
    params: Params,
    model: str | PathLike[str],
    features: Path,
    questions: Path | None,
    *,
    images: Path | None,
    out: Path,
) -> dict[str, Any]:
    from m4c.model.scoring.evaluate import run_evaluation  # a report on a store needs no PyTorch

    check_name(out)
    done = run_evaluation(params, model, features, questions)
    cards = list(_cards(done))
    counts = Counter(card["outcome"] for card in cards)
    outcomes = {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}
    scored = [card for card in cards if card["mark"] is not None]
    history = done.model.training.get("history") or []
    written = write_page(
        "evaluation.html",
        out,
        gallery(cards, done.store, images) | {"labels": OUTCOMES},
        network=done.model.network.settings.network,
        sources={"Model": model, "Features": features, "Questions": questions or "those that validated the model"},
        scores=done.scores,
        reads="ocr" in done.model.recipes,
        outcomes=outcomes,
        types=[kind for kind, _ in Counter(card["type"] for card in cards).most_common()],
        by_type=sorted(_breakdown(scored, "type"), key=lambda row: (row["name"] == OTHER, -row["count"])),
        by_length=sorted(_breakdown(scored, "length"), key=lambda row: row["name"]),
        curves={name: _curve(history, name) for name in ("loss", "accuracy")} if history else {},
        best_step=done.model.training.get("best_step"),
    )
    return written | done.scores | {"outcomes": outcomes}


def question_types(questions: Sequence[Question]) -> list[str]:
    """The data set's own types, or else how each question starts. Rare ones are pooled."""
    kinds = [clip(question.kind or _opening(question.text)) for question in questions]
    common = dict(Counter(kinds).most_common(MOST_TYPES if any(q.kind is None for q in questions) else 3 * MOST_TYPES))
    return [kind if kind in common else OTHER for kind in kinds]


def _opening(text: str) -> str:
    """`What is the brand of it?` and `what brand is it?` both give `what brand …`."""
    words = [word.strip("?,.") for word in text.lower().replace("'s", "").split()]
    if words[:1] not in (["what"], ["which"], ["how"]):
        return " ".join([*words[:1], "…"])
    telling = [word for word in words if word not in ("is", "are", "was", "the", "a", "this", "that")]
    return " ".join([*telling[:2], "…"])


def _cards(done: "Evaluation") -> Iterator[Card]:
    reads = "ocr" in done.model.recipes
    vocabulary = {word for entry in done.model.network.assets.vocabulary for word in normalise(entry).split()}
    for question, prediction, kind in zip(
        done.questions, done.predictions, question_types(done.questions), strict=True
    ):
        ocr = done.store.read(question.image, ["ocr"]).ocr if prediction and reads else None
        truths = Counter(question.answers).most_common(5)
        mark = accuracy(prediction.answer if prediction else None, question.answers, done.metric) if truths else None
        if prediction is None:
            outcome = "unreadable"
        elif mark is None:
            outcome = "unscored"
        elif mark > 0:
            outcome = "right" if mark == 1 else "partly"
        elif ocr is None:
            outcome = "wrong"
        else:  # "yes" is printed nowhere, and missing it is no fault of the OCR's
            known = [word for truth in question.answers for word in normalise(truth).split() if word in vocabulary]
            outcome = "chose" if can_spell(question.answers, [*ocr.tokens, *known]) else "unread"
        copied = [word.token for word in prediction.words if word.token is not None] if prediction else []
        yield {
            "image": question.image,
            "question": clip(question.text),
            "answer": clip(prediction.answer) if prediction else None,
            "confidence": round(prediction.confidence, 3) if prediction else None,
            "copied": [thousandths(ocr.boxes[token]) for token in copied] if ocr and ocr.boxes is not None else [],
            "truths": [(clip(truth), votes) for truth, votes in truths],
            "mark": mark,
            "outcome": outcome,
            "type": kind,
            "length": LENGTHS[min(len(truths[0][0].split()), len(LENGTHS)) - 1] if truths else None,
        }


def _breakdown(cards: Sequence[Card], key: str) -> list[dict[str, Any]]:
    marks = defaultdict(list)
    for card in cards:
        marks[card[key]].append(card["mark"])
    return [{"name": name, "count": len(values), "accuracy": fmean(values)} for name, values in marks.items()]


def _curve(history: Sequence[dict[str, float]], name: str) -> dict[str, Any]:
    """Points as fractions of the axes, which start at 0."""
    rows = [row for row in history if row.get(name) is not None]
    highest = max((row[name] for row in rows), default=0) or 1
    unit = 2 * 10 ** math.floor(math.log10(highest / 2))
    top, last = 1 if name == "accuracy" else math.ceil(highest / unit) * unit, history[-1]["step"] or 1
    points = [{"x": row["step"] / last, "y": row[name] / top, "step": row["step"], "value": row[name]} for row in rows]
    return {"points": points, "top": top, "last": last}
