"""Makes a network and trains it on the data. All code that shapes the weights is reached from here."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from m4c.model.data.examples import Item, read_examples
from m4c.model.data.loader import Updates
from m4c.model.networks import network_class
from m4c.model.networks.batch import count_of
from m4c.model.networks.network import Corpus, Network, Prediction, sampled
from m4c.model.params import Params
from m4c.model.saved.folder import count_parameters
from m4c.model.scoring.answerer import Answerer, answers_of
from m4c.model.scoring.calibration import calibrated, clues, fit_calibration
from m4c.model.scoring.coverage import coverage
from m4c.model.scoring.metrics import accuracy, metric_for, score
from m4c.model.scoring.settings import Metric
from m4c.model.scoring.thresholds import thresholds
from m4c.model.training.fit import Run
from m4c.model.training.processes import Processes
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.store.records import Ocr, Stage

if TYPE_CHECKING:
    from m4c.model.data.training import Data
    from m4c.model.training.curves import Log

SAMPLE = 300  # training questions that are looked at before training


def learn(
    params: Params,
    data: "Data",
    stages: list[Stage],
    *,
    earlier: Network | None,
    word_vectors: Callable[[Sequence[str]], np.ndarray],
    checkpoint: Path,
    processes: Processes,
    log: "Log",
) -> tuple[Network, dict[str, Any]]:
    """The network with its best weights, and the run's scores and curves."""
    tell = say if processes.first else lambda message: None
    torch.manual_seed(params.train.seed)
    corpus = _corpus(data, stages, word_vectors)
    network = earlier if earlier is not None else network_class(params.model.network).start(params.model, corpus)
    if not network.trainable:
        tell(f"{params.model.network} is not trained, so it is saved as it is.")
        return network, {"seconds": 0.0, "thresholds": [], "history": []}
    if earlier:
        network = earlier.adapt(corpus)
        network.calibration = []
    parameters, read = count_parameters(network), " and ".join(stages) or "no features"
    tell(f"Training {params.model.network} ({parameters:,} parameters) on {processes.device}, from {read}.")
    tell(f"There are {len(data.items)} questions, and {len(data.validation)} to validate.")
    if "ocr" in stages:
        covered = coverage(_sample(data), network)
        if covered.share is not None:
            tell(f"Coverage: the words that the model is given can spell about {covered.share:.0%} of the answers.")
        if covered.warning:
            tell(covered.warning)
    if lost := _unlearnable_share(network, data, stages):
        tell(f"About {lost:.0%} of the training answers cannot be written from the words and vocabulary.")

    latest: list[Prediction | None] = []

    def validate(network: Network) -> dict[str, Any]:
        latest[:] = Answerer(network, params.evaluate, processes).answer_all(data.validation, data.stores[0], stages)
        return score(data.validation, answers_of(latest), params.evaluate.metric)

    if earlier:
        tell(f"Before fine-tuning: accuracy {validate(earlier)['accuracy']:.4f}")
        latest.clear()
    updates = Updates(data.items, stages, network.batcher, params.train, processes)
    progress = Run(network, updates, checkpoint).fit(validate, log)
    best = progress.best
    if not latest or best["step"] != progress.step:
        validate(network)
    latest = _calibrate(network, data, stages, latest, params.evaluate.metric)
    return network, {
        "accuracy": best["accuracy"],
        "anls": best["anls"],
        "best_step": best["step"],
        "steps": progress.step,
        "parameters": parameters,
        "seconds": progress.seconds,
        "thresholds": thresholds(data.validation, latest, params.evaluate.metric),
        "history": progress.history,
    }


def _calibrate(
    network: Network, data: "Data", stages: list[Stage], predictions: Sequence[Prediction | None], metric: Metric
) -> list[Prediction | None]:
    """Fit the network's calibration to its validation answers, and give them with their new confidences."""
    answered = [(q, p) for q, p in zip(data.validation, predictions, strict=True) if p]
    rows = [(q, p, _words((q, data.stores[0]), stages)) for q, p in answered]
    if rows:
        marks = [accuracy(p.answer, q.answers, metric_for(q, metric)) for q, p, _ in rows]
        network.calibration = fit_calibration(np.array([clues(p, ocr) for _, p, ocr in rows]), marks)
    found = (calibrated(p, ocr, network.calibration) for _, p, ocr in rows)
    return [prediction and next(found) for prediction in predictions]


def _unlearnable_share(network: Network, data: "Data", stages: list[Stage]) -> float:
    """An answer that the network has no way to write teaches it nothing."""
    examples = read_examples(_sample(data), stages)
    lost = sum(not count_of(network.batcher([example], np.random.default_rng(0))) for example in examples)
    if lost == len(examples):
        raise UserError(
            "The training answers are neither among the OCR words nor in the vocabulary. Look at the words with "
            "`m4c report --features STORE`, or set model.answers_min_count=1."
        )
    return lost / len(examples)


def _words(item: Item, stages: list[Stage]) -> Ocr | None:
    question, store = item
    return store.read(question.image, ["ocr"]).ocr if "ocr" in stages else None


def _sample(data: "Data") -> list[Item]:
    return [data.items[index] for index in sampled(len(data.items), SAMPLE)]


def _corpus(data: "Data", stages: list[Stage], word_vectors: Callable[[Sequence[str]], np.ndarray]) -> Corpus:
    # An image without words cannot show whether the words have boxes.
    records = (store.read(question.image, stages) for question, store in data.items)
    question, store = data.items[0]
    sample = next((r for r in records if not r.ocr or r.ocr.tokens), store.read(question.image, stages))
    fc7 = data.stores[0].artefacts("regions").get("fc7") if "regions" in stages else None
    return Corpus(
        questions=[question for question, _ in data.items],
        vocabulary_questions=data.first_file,
        sample=sample,
        records=(store.read(question.image, stages) for question, store in _sample(data)),
        ocr=lambda index: _words(data.items[index], stages),
        fc7=(fc7["weight"], fc7["bias"]) if fc7 else None,
        word_vectors=word_vectors,
    )
