"""What identifies a training run, so that a run only ever resumes itself."""

from typing import Any

from m4c.model.data.training import Data
from m4c.model.networks import network_class
from m4c.model.params import Params
from m4c.model.saved.config import read_config
from m4c.model.saved.folder import SavedModel, find_model
from m4c.model.saved.notes import names_path, text_settings
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.identity import code_digest, content_digest, local_path, part_identity
from m4c.pipeline.base.parts import is_own
from m4c.pipeline.store.records import Recipe, Stage

# These read the questions and the starting model, which count by their content.
READERS = ("m4c.pipeline.formats.", "m4c.model.saved.")
# These cannot change the weights, or count in another way.
UNIMPORTANT = {"checkpoint_seconds", "execution", "micro_batch", "resident", "start_from", "val_share"}


def training_key(params: Params, data: Data, recipes: dict[Stage, Recipe], earlier: SavedModel | None = None) -> str:
    """Stands for all that shapes the weights, and for nothing else."""
    name, model, start = params.model.network, params.model.in_use(), params.train.start_from
    kind = network_class(name)
    return fingerprint(
        {
            "model": model,
            "files": _local_files(model),
            "own part": part_identity(name, kind, params.model.options) if is_own(name) else None,
            "start": [earlier and earlier.network.assets.sizes, start and read_config(find_model(start))["sha256"]],
            "train": params.train.model_dump(exclude=UNIMPORTANT),
            "metric": params.evaluate.metric,
            "vectors": _vectors(params) if kind.reads_word_vectors(params.model) else None,
            "recipes": {stage: recipe.identity for stage, recipe in recipes.items()},
            "features": [store.fingerprint(list(recipes)) for store in data.stores],
            "questions": [(q.id, q.image, q.text, q.answers, data.stores.index(store)) for q, store in data.items],
            "vocabulary": len(data.first_file),
            "validation": [(q.image, q.text, q.answers, q.public_dataset) for q in data.validation],
            "code": code_digest("m4c.model.training.learn", kind.__module__, without=READERS),
        }
    )


def _local_files(settings: dict[str, Any]) -> dict[str, str]:
    """The content of each file or folder that a setting names, such as a local encoder."""
    named = {place: local_path(section[key]) for place, section, key in text_settings(settings) if names_path(key)}
    return {place: content_digest(path) for place, path in named.items() if path}


def _vectors(params: Params) -> list[Any]:
    from m4c.pipeline.stages import words  # M4C's presets never get here, so they need no FastText file

    return [words.identity(params.words), code_digest(words.__name__)]
