"""Which model and store a command means when none is named.

DVC owns `features` and `trained`, and its stages use nothing else. Commands run by hand write below `runs`, and read
from there unless only `dvc repro` has made what they need.
"""

import os
from pathlib import Path

from m4c.pipeline.base.errors import say

DVC_STORE, DVC_MODEL = Path("features"), Path("trained")
OWN_STORE, OWN_MODEL = Path("runs/features"), Path("runs/model")
READY = "ready"  # the model that needs no training


def under_dvc() -> bool:
    return "DVC_STAGE" in os.environ


def default_model() -> str | None:
    """None if nothing has been trained here."""
    places = [DVC_MODEL] if under_dvc() else [OWN_MODEL, DVC_MODEL]
    return next((str(place) for place in places if (place / "config.json").exists()), None)


def model_to_ask(given: str | None) -> str:
    """The ready model stands in where nothing has been trained."""
    model = given or default_model() or READY
    if not given:
        say(f"Model: {model}." if model != READY else "There is no trained model here, so the ready model answers.")
    return model


def default_store(for_dvc_inputs: bool) -> Path:
    """`for_dvc_inputs`: whether the questions or the model are those of the DVC stages."""
    first, second = (DVC_STORE, OWN_STORE) if for_dvc_inputs or under_dvc() else (OWN_STORE, DVC_STORE)
    if first.exists() or under_dvc() or not second.exists():
        return first
    say(f"There is no {first}, so {second} is used.")
    return second
