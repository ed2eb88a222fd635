"""`train`: from stores and questions to a saved model. The work is done in the cache, where DVC cannot delete it."""

import dataclasses
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from m4c.model.data.training import Data, read_data
from m4c.model.networks import network_class
from m4c.model.params import Params, named_parts
from m4c.model.saved.config import read_config
from m4c.model.saved.folder import SavedModel, check_features, check_free, check_stages
from m4c.model.scoring.thresholds import describe_thresholds
from m4c.model.training.curves import Log, curve_logger
from m4c.model.training.fine_tuning import starting_model
from m4c.model.training.key import training_key
from m4c.model.training.learn import learn
from m4c.model.training.memory import bound_kernel_caches
from m4c.model.training.processes import Processes, join
from m4c.pipeline.base.cache import locked_entry
from m4c.pipeline.base.errors import UserError, next_step, say
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.base.outputs import MODEL_FILES, check_folder, claimed
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Stage

WAITING = "Another process is training this same model. Waiting for it."
FEW = 30  # validation questions; with fewer, an accuracy may be off by 0.2


def train(
    params: Params,
    *,
    features: Sequence[Path],
    train: Sequence[Path],
    val: Path | None,
    out: Path,
    logs: Path | None = None,
    replace: bool = False,
    given: Collection[str] = (),
) -> dict[str, Any]:
    """Train, resume, or just publish a model that was trained before.

    `logs` is the curves' folder, and `given` are the keys of the settings that were named on the command line.
    """
    bound_kernel_caches()
    processes = join(params.run.device)
    reads = [*features, *train, val, params.train.start_from]
    with ExitStack() as stack:
        log: Log = lambda row: None  # noqa: E731
        if processes.first:
            stack.enter_context(claimed(out))
            log = stack.enter_context(curve_logger(logs, reads)) if logs else log
        earlier = starting_model(params, given)
        if earlier:
            params = params.model_copy(update={"model": earlier.network.settings})
        held_before = earlier.training.get("validation") if earlier else None
        data = read_data(features, train, val, params.train.val_share, held_before)
        if min(params.train.batch_size, len(data.items)) < processes.count:
            raise UserError(f"A batch has fewer questions than there are processes ({processes.count}). Start fewer.")
        recipes = feature_recipes(params, data.stores, earlier)
        key = training_key(params, data, recipes, earlier)
        replace = replace or _key_of(out) == key

        if processes.first:
            check_folder(out, MODEL_FILES, reads, check_free(out, replace), kind="model")
            stack.enter_context(locked_entry("training", key, WAITING))
        model = _trained(params, data, recipes, earlier, cache_dir() / "training" / key, processes, log)
        if not model:
            return {}
        # What follows is not part of the key, so the cached model may have it otherwise.
        training: dict[str, Any] = model.training | data.counts
        training |= {"settings": params.train.model_dump(), "validation": data.source}
        if earlier:
            training["model_labelled"] += earlier.training.get("model_labelled", 0)
        fields = data.fields or (earlier.fields if earlier else {})
        model = dataclasses.replace(model, recipes=recipes, training=training | {"key": key}, fields=fields)
        model.save(out, replace, reads=reads)

    if training["thresholds"]:
        say(describe_thresholds(training["thresholds"]))
        if len(data.validation) < FEW:
            say(
                f"Only {len(data.validation)} questions validated, so these scores, and the choice of the best model, "
                "are largely chance. Label more images, raise train.val_share, or give more with --val."
            )
    say(f"Saved in {out}. {next_step('ask', '--model', out, 'IMAGE', 'QUESTION')}")
    summary = {name: value for name, value in training.items() if isinstance(value, int | float)}
    return {"model": str(out), "questions": len(data.items)} | summary | {"thresholds": training["thresholds"]}


def feature_recipes(params: Params, stores: list[Store], earlier: SavedModel | None) -> dict[Stage, Recipe]:
    """How the features that the network will read were made. Every store must agree on that."""
    first, name = stores[0], params.model.network
    if earlier:
        check_features(earlier.recipes, first, f"the model {params.train.start_from or name}")
    stages = list(earlier.recipes) if earlier else network_class(name).stages(params.model, first.stages)
    check_stages(stages, first, name)
    recipes = {stage: first.recipes[stage] for stage in stages}
    for store in stores[1:]:
        check_features(recipes, store, str(first.path))
    return recipes


def _trained(
    params: Params,
    data: Data,
    recipes: dict[Stage, Recipe],
    earlier: SavedModel | None,
    folder: Path,
    processes: Processes,
    log: Log,
) -> SavedModel | None:
    """From the run's folder in the cache, or else trained and put there. Only the first process gets it."""
    model = None
    if processes.first:
        for leftover in folder.glob(".*tmp*"):  # of a run that was killed while saving
            leftover.unlink()
        with suppress(UserError):  # there is none, or it is damaged
            model = SavedModel.load(folder / "model", named_parts(params))
    if processes.gather(model is not None)[0]:
        if model:
            say("This model has been trained before, and is taken from the cache.")
            for row in model.training["history"]:
                log(row)
        return model
    checkpoint = folder / "checkpoint.safetensors"
    network, training = learn(
        params,
        data,
        list(recipes),
        earlier=earlier.network if earlier else None,
        word_vectors=partial(_word_vectors, params),
        checkpoint=checkpoint,
        processes=processes,
        log=log,
    )
    if processes.first:
        model = SavedModel(network=network, recipes={}, metric=params.evaluate.metric, training=training)
        model.save(folder / "model", replace=True)
        checkpoint.unlink(missing_ok=True)
    return model


def _word_vectors(params: Params, words: Sequence[str]) -> np.ndarray:
    from m4c.pipeline.stages import words as vectors  # M4C's presets never ask, so they need no FastText file

    return vectors.load(params.words, "cpu", 1).vectors(words)


def _key_of(folder: Path) -> str | None:
    try:
        return read_config(folder)["training"].get("key")
    except UserError:
        return None
