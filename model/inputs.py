"""What `train`, `evaluate` and their kin read: the inputs that are named, and those of the DVC stage for the rest."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from m4c.model.params import Params
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.datasets.settings import PREPARED
from m4c.pipeline.project.demo import without_demo_sizes
from m4c.pipeline.project.paths import (
    DVC_MODEL,
    DVC_STORE,
    OWN_MODEL,
    OWN_STORE,
    READY,
    default_model,
    default_store,
    under_dvc,
)


def training_inputs(
    params: Params, features: Sequence[Path], train: Sequence[Path], val: Path | None
) -> dict[str, Any]:
    """The settings' validation questions go only with the settings' training questions."""
    named = params.data.inputs()
    if not (train or named.train):
        raise UserError("Give --train, or set data.train in params.yaml. `m4c init DIR` makes a demo project.")
    return {
        "features": features or [default_store(for_dvc_inputs=not train)],
        "train": train or named.train,
        "val": val or (None if train else named.val),
    }


def training_settings(params: Params, train: Sequence[Path], preset: str | None, given: Collection[str]) -> Params:
    own_questions = not any(path.resolve().is_relative_to(PREPARED.resolve()) for path in train)
    if own_questions and params.data.name == "demo" and not preset:
        params = without_demo_sizes(params, given)
    return params.completed()


def evaluation_inputs(
    params: Params, model: str | None, features: Path | None, questions: Path | None
) -> tuple[str, Path, Path | None]:
    """No questions means those that validated the model."""
    model = model or default_model() or str(DVC_MODEL if under_dvc() else OWN_MODEL)
    of_dvc = Path(model).resolve() == DVC_MODEL.resolve()
    if not questions and (of_dvc or model == READY):
        questions = params.data.inputs().val
        of_dvc = of_dvc or bool(questions)
    if not features:
        features = default_store(for_dvc_inputs=True) if of_dvc else _validation_store(model, questions)
    return model, features, questions


def report_images(params: Params, store: Path) -> Path | None:
    return params.data.inputs().images if store.resolve() == DVC_STORE.resolve() else None


def _validation_store(model: str, questions: Path | None) -> Path:
    from m4c.model.saved.notes import validation_store

    own_first = questions and OWN_STORE.exists()  # other questions are likely about the images extracted last
    return (None if own_first else validation_store(model)) or default_store(for_dvc_inputs=False)
