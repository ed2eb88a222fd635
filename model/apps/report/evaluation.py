"""The report on an evaluation: scores, curves, breakdowns, the causes of errors, and every answer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from m4c.model.apps.report.causes import cause
from m4c.model.apps.report.charts import at_thresholds, confidence_curve, kept_by_confidence, training_curve
from m4c.model.apps.report.gallery import Card, gallery, write_gallery
from m4c.model.apps.scenes import clip, word_mark
from m4c.model.apps.sharing import check_name, short_path
from m4c.model.params import Params
from m4c.model.scoring.metrics import accuracy, metric_for
from m4c.pipeline.base.outputs import output_file
from m4c.pipeline.formats.question import Question

if TYPE_CHECKING:
    from m4c.model.networks.network import Prediction
    from m4c.model.scoring.evaluate import Evaluation

OUTCOMES = {
    "right": "Right",
    "partly": "Partly right",
    "unread": "Not read by the OCR",
    "ungiven": "Read, but not given to the model",
    "chose": "Given, but not chosen",
    "judged": "Wrong on yes, no or unanswerable",
    "wrong": "Wrong",  # for a network that reads no words
    "unreadable": "Unreadable image",
    "unscored": "No true answer given",
}
CAUSES = ("unread", "ungiven", "chose")
ERRORS = (*CAUSES, "judged", "wrong", "unreadable")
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
    from m4c.model.scoring.evaluate import run_evaluation  # the other reports need no PyTorch

    check_name(out)
    with output_file(out, [model, features, questions]) as temporary:
        done = run_evaluation(params, model, features, questions, outputs=[out])
        answered = zip(done.questions, done.predictions, question_types(done.questions), strict=True)
        cards = [_card(question, prediction, done) | {"type": kind} for question, prediction, kind in answered]
        counts = Counter(card["outcome"] for card in cards)
        sources = {"Model": model, "Features": features, "Questions": questions or "those that validated the model"}
        written = write_gallery(
            temporary,
            "evaluation.html",
            gallery(cards, done.store, images) | {"labels": OUTCOMES, "errors": ERRORS},
            sources={name: short_path(source) for name, source in sources.items()},
            **_summary(done, cards),
        )
    outcomes = {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome]}
    return {"report": str(out), "model": str(model)} | written | done.scores | {"outcomes": outcomes}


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


def _card(question: Question, prediction: "Prediction | None", done: "Evaluation") -> Card:
    from m4c.model.networks.network import Example

    truths, metric = Counter(question.answers).most_common(5), metric_for(question, done.metric)
    card: Card = {
        "image": question.image,
        "question": clip(question.text),
        "truths": [(clip(truth), votes) for truth, votes in truths],
        "length": LENGTHS[min(len(truths[0][0].split()), len(LENGTHS)) - 1] if truths else None,
        "score": accuracy(prediction.answer if prediction else None, question.answers, metric) if truths else None,
    }
    if prediction is None:
        return card | {"outcome": "unreadable" if truths else "unscored"}
    record = done.store.read(question.image, ["ocr"] if "ocr" in done.model.recipes else [])
    ocr = record.ocr
    if not truths:
        outcome = "unscored"
    elif card["score"] > 0:
        outcome = "right" if card["score"] == 1 else "partly"
    elif ocr is None:
        outcome = "wrong"
    else:
        outcome = cause(question.answers, ocr.tokens, done.model.network.words_given(Example(question, record)))
    return card | {
        "outcome": outcome,
        "answer": clip(prediction.answer),
        "status": prediction.status,
        "confidence": round(prediction.confidence, 4),
        "words": [{"text": clip(word.text), "source": word.source} for word in prediction.words],
        "marks": [word_mark(ocr, word.token) for word in prediction.words if ocr and word.token is not None],
    }


def _summary(done: "Evaluation", cards: Sequence[Card]) -> dict[str, Any]:
    """What stands above the gallery. Like the accuracy, every share is of the questions that have a true answer."""
    scored = [card for card in cards if card["score"] is not None]
    counts = Counter(card["outcome"] for card in scored)
    always = CAUSES if "ocr" in done.model.recipes else ()
    levels = kept_by_confidence([(card.get("confidence"), card["score"]) for card in scored])
    history = done.model.training.get("history") or []
    return {
        "network": done.model.network.settings.network,
        "scores": done.scores,
        "abstained": sum(card.get("status") == "no answer" for card in cards),
        "outcomes": {outcome: counts[outcome] for outcome in OUTCOMES if counts[outcome] or outcome in always},
        "by_type": sorted(_breakdown(scored, "type"), key=lambda row: (row["name"] == OTHER, -row["count"])),
        "by_length": sorted(_breakdown(scored, "length"), key=lambda row: row["name"]),
        "confidence": confidence_curve(levels),
        "thresholds": at_thresholds(levels),
        "curves": {name: training_curve(history, name) for name in ("loss", "accuracy")},
        "best_step": done.model.training.get("best_step"),
    }


def _breakdown(cards: Sequence[Card], key: str) -> list[dict[str, Any]]:
    scores = defaultdict(list)
    for card in cards:
        scores[card[key]].append(card["score"])
    return [{"name": name, "count": len(values), "accuracy": fmean(values)} for name, values in scores.items()]
