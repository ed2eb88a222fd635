"""Turns the name that a user gives into a model, for every command."""

from os import PathLike
from pathlib import Path

from m4c.model.params import Params, named_parts
from m4c.model.saved.folder import SavedModel
from m4c.pipeline.base.outputs import is_model
from m4c.pipeline.project.paths import READY


def load_model(source: str | PathLike[str], params: Params) -> SavedModel:
    """A folder, a Hugging Face id, or `ready`. A saved model in a folder called `ready` comes first."""
    if source == READY and not is_model(Path(READY)):
        return load_ready(params)
    return SavedModel.load(source, named_parts(params))


def load_ready(params: Params) -> SavedModel:
    from m4c.model.saved.ready import ready_model  # no other model needs its libraries

    return ready_model(params)
