"""A saved model's `config.json`: its layout, and how an earlier format is read."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from m4c.model.scoring.settings import Metric
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.outputs import MODEL_FILES, is_model, published
from m4c.pipeline.store.records import Stage

FORMAT = 2
CONFIG, WEIGHTS, VOCABULARY, TOKENIZER = MODEL_FILES


class _Layout(BaseModel):
    model_config = ConfigDict(strict=True)


class _Recipe(_Layout, extra="forbid"):
    settings: dict[str, Any]
    identity: dict[str, Any]


class _Validation(_Layout):
    file: str
    store: str = ""
    contents: list[str] = []  # marks of the held-out images' contents, if only a slice of the file validated
    images: list[str] = []  # format 1 had their names instead


class _Training(_Layout):
    accuracy: float = 0
    anls: float = 0
    model_labelled: int = 0
    history: list[dict[str, float]] = []
    validation: _Validation = _Validation(file="")


class _Config(_Layout):
    m4c_format: int
    model: dict[str, Any]
    metric: Metric
    features: dict[Stage, _Recipe]
    fields: dict[str, str] = {}
    calibration: list[FiniteFloat] = Field(default=[], min_length=5, max_length=5)  # see `clues`
    sha256: dict[str, str]
    training: _Training
    sizes: dict[str, Any]
    note: str = Field(default="", pattern="^[0-9a-f]*$")  # names what `notes` took out, on the machine that did


def read_config(folder: Path) -> dict[str, Any]:
    """Checked, and brought up to today's format."""
    path = published(folder, CONFIG)
    if not is_model(path.parent) and not is_model(folder):
        raise UserError(f"{folder} is not a saved m4c model: it has no {CONFIG} of one. Make one with `m4c train`.")
    try:
        config = json.loads(path.read_bytes())
        version = config.get("m4c_format") if isinstance(config, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise UserError(f"{folder} has model format {version}, from a newer m4c. Upgrade m4c.")
        _Config.model_validate(config)
    except ValidationError as error:
        problem = error.errors()[0]
        raise damaged_config(folder, f"{'.'.join(map(str, problem['loc'])) or 'its top'}: {problem['msg']}") from None
    except (FileNotFoundError, ValueError, RecursionError) as error:
        raise damaged_config(folder, error) from None
    return _from_format_1(config) if version == 1 else config


def damaged_config(folder: Path, cause: object) -> UserError:
    return UserError(f"{folder / CONFIG} is damaged ({cause}). Copy, restore or train the model again.")


def _from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    """A setting that came later gets the value with which such a model answers as it did."""
    if isinstance(m4c := config["model"].get("m4c"), dict):
        m4c |= {"correct_without_confidence": True, "uncut": False} | m4c
    return config
