"""`train`: from stores and questions to a saved model. The work is done in the cache, where DVC cannot delete it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from m4c.model.data.loader import Updates
from m4c.model.data.training import Data, check_learnable, feature_recipes, make_corpus, read_data
from m4c.model.networks import network_class
from m4c.model.networks.network import Network
from m4c.model.params import Params
from m4c.model.saved.folder import CONFIG, FILES, SavedModel, check_free, damaged_file, find_model, read_config
from m4c.model.scoring.evaluate import Answerer, answers_of
from m4c.model.scoring.metrics import score
from m4c.model.training.curves import Log, curve_logger
from m4c.model.training.fit import Run
from m4c.model.training.processes import Processes, join
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.files import cache_dir, file_sha256, fingerprint, remembered_sha256, write_json, writing
from m4c.pipeline.base.locks import locked
from m4c.pipeline.store.records import Recipe, Stage


def train(
    params: Params,
    *,
    features: Sequence[Path],
    train: Sequence[Path],
    val: Path | None,
    out: Path,
    logs: Path | None = None,
    replace: bool = False,
) -> dict[str, Any]:
    """Train, resume, or just publish a model that was trained before. `logs` is DVCLive's folder."""
    processes = join(params.run.device)
    data = read_data(features, train, val, params.train.val_share)
    if min(params.train.batch_size, len(data.items)) < processes.count:
        raise UserError(f"A batch has fewer questions than there are processes ({processes.count}). Start fewer.")
    earlier = SavedModel.load(params.train.start_from) if params.train.start_from else None
    if earlier:
        params = params.model_copy(update={"model": earlier.network.settings})
    recipes = feature_recipes(params, data.stores, earlier)
    key = _key(params, data, recipes)
    same = (read_config(out) or {}).get("training", {}).get("key") == key
    check_free(out, replace or same)

    folder = cache_dir() / "training" / key
    with ExitStack() as stack:
        log: Log = lambda row: None  # noqa: E731
        if processes.first:
            stack.enter_context(_locked(folder))
            log = curve_logger(logs) if logs else log
        if processes.gather(_finished(folder))[0]:
            say("This model has been trained before, and is taken from the cache.")
            for row in _training(folder)["history"]:
                log(row)
        else:
            network, training = _fit(params, data, recipes, earlier, folder, processes, log)
            if processes.first:
                training |= {"key": key, "settings": params.train.model_dump()}
                model = SavedModel(network=network, recipes=recipes, metric=params.evaluate.metric, training=training)
                model.save(folder / "model")
                (folder / "checkpoint.safetensors").unlink(missing_ok=True)
        if not processes.first:
            return {}
        check_free(out, replace or same)  # another run may have finished meanwhile
        config = read_config(folder / "model") or {}
        config["training"]["validation"] = data.source
        write_json(out / CONFIG, config)  # first: it marks the folder as ours, and its hashes show what has yet to come
        for name in FILES[1:]:
            with writing(out / name) as temporary:
                shutil.copyfile(folder / "model" / name, temporary)
    say(f"Saved in {out}. Next: m4c ask --model {out} IMAGE 'QUESTION'")
    summary = {name: value for name, value in config["training"].items() if isinstance(value, int | float)}
    return {"model": str(out), "questions": len(data.items), "left_out": data.left_out} | summary


def _key(params: Params, data: Data, recipes: dict[Stage, Recipe]) -> str:
    """Stands for all that shapes the weights, so that a run only ever resumes itself."""
    model, here = params.model, Path(__file__).parents[1]
    files = [Path(name).expanduser() for name in (model.answers_file, model.glove_file) if name]
    files += sorted(Path(model.m4c.encoder).glob("*"))
    if params.train.start_from:
        files.append(find_model(params.train.start_from) / CONFIG)
    whole_words = model.network != "m4c" or model.m4c.question_from == "glove"
    reads_vectors = whole_words and not (model.glove_file or model.glove_url)
    files += [Path(params.words.file)] if reads_vectors else []
    return fingerprint(
        {
            "model": model.model_dump(),
            "train": params.train.model_dump(exclude={"checkpoint_seconds", "micro_batch"}),
            "metric": params.evaluate.metric,
            "vectors": params.words.model_dump() if reads_vectors else None,
            "files": [remembered_sha256(path) for path in files if path.is_file()],
            "features": [store.fingerprint(list(recipes)) for store in data.stores],
            "questions": [(q.id, q.image, q.text, q.answers, data.stores.index(store)) for q, store in data.items],
            "vocabulary": len(data.first_file),
            "validation": [[(q.image, q.text, q.answers) for q in data.validation], data.source["images"]],
            "source": [file_sha256(path) for path in sorted(here.rglob("*.py"))],
        }
    )


def _fit(
    params: Params,
    data: Data,
    recipes: dict[Stage, Recipe],
    earlier: SavedModel | None,
    folder: Path,
    processes: Processes,
    log: Log,
) -> tuple[Network, dict[str, Any]]:
    store, stages = data.stores[0], list(recipes)
    torch.manual_seed(params.train.seed)
    corpus = make_corpus(params, data, stages)
    kind = network_class(params.model.network)
    network = earlier.network.adapt(corpus) if earlier else kind.start(params.model, corpus)
    parameters = sum(parameter.numel() for parameter in network.parameters())
    if processes.first:
        read = " and ".join(stages) or "no features"
        say(f"Training {params.model.network} ({parameters:,} parameters) on {processes.device}, from {read}.")
        say(f"There are {len(data.items)} questions, and {len(data.validation)} to validate.")

    def validate(network: Network) -> dict[str, Any]:
        predictions = Answerer(network, params.evaluate, processes).answer_all(data.validation, store, stages)
        return score(data.validation, answers_of(predictions), params.evaluate.metric)

    check_learnable(network, data, stages, processes)
    if earlier:
        before = validate(network)["accuracy"]
        if processes.first:
            say(f"Before fine-tuning: accuracy {before:.4f}")
    updates = Updates(data.items, stages, network.batcher, params.train, processes)
    progress = Run(network, updates, folder / "checkpoint.safetensors").fit(validate, log)
    best = progress.best
    training = {"accuracy": best["accuracy"], "anls": best["anls"], "best_step": best["step"], "steps": progress.step}
    return network, training | {"parameters": parameters, "seconds": progress.seconds, "history": progress.history}


def _finished(folder: Path) -> bool:
    config = read_config(folder / "model")
    return config is not None and not damaged_file(folder / "model", config)


def _training(folder: Path) -> dict[str, Any]:
    return (read_config(folder / "model") or {})["training"]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock"), "Another process is training this same model. Waiting for it."):
        folder.mkdir(exist_ok=True)
        folder.touch()  # pruning goes by when it was last used
        for leftover in folder.rglob(".*tmp*"):  # of a run that was killed while saving
            leftover.unlink()
        yield
