"""A saved model: one folder that holds all that is needed to answer, on any machine."""

import errno
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch.overrides import TorchFunctionMode

from m4c.model.networks import network_class
from m4c.model.networks.network import Assets, Network
from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.settings import Metric
from m4c.pipeline.base.download import hub_folder
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import file_sha256, write_json, writing
from m4c.pipeline.base.settings import build_settings
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Stage

FORMAT = 1
CONFIG, WEIGHTS, VOCABULARY, TOKENIZER = FILES = "config.json", "model.safetensors", "vocabulary.json", "tokenizer.json"


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    network: Network
    recipes: dict[Stage, Recipe]  # of the stages that the network reads
    metric: Metric = "auto"
    training: dict[str, Any] = field(default_factory=dict)  # its settings, curves and scores, where known

    def save(self, folder: Path) -> None:
        """The config goes last and holds the other files' hashes, so a save that was cut short cannot be loaded."""
        assets = self.network.assets
        write_tensors(folder / WEIGHTS, self.network.state_dict())
        write_json(folder / VOCABULARY, assets.vocabulary)
        with writing(folder / TOKENIZER) as temporary:
            temporary.write_bytes(assets.tokenizer.to_str().encode())
        config = {
            "m4c_format": FORMAT,
            "model": self.network.settings.model_dump(),
            "metric": self.metric,
            "features": {stage: asdict(recipe) for stage, recipe in self.recipes.items()},
            "sha256": {name: file_sha256(folder / name) for name in FILES[1:]},
            "training": self.training,
            "sizes": assets.sizes,
        }
        write_json(folder / CONFIG, config)

    @classmethod
    def load(cls, source: str | PathLike[str]) -> Self:
        """From a folder or a Hugging Face id. Every tensor must be there, with the right shape."""
        folder = find_model(source)
        config = read_config(folder)
        if config is None:
            raise UserError(f"{source} is not a saved m4c model: it has no {CONFIG} of one. Make one with `m4c train`.")
        if config["m4c_format"] > FORMAT:
            raise UserError(f"{source} has model format {config['m4c_format']}, from a newer m4c. Upgrade m4c.")
        if path := damaged_file(folder, config):
            raise UserError(f"{path} is missing, cut short or altered. Copy or train the model again.")
        settings = build_settings(ModelSettings, config["model"], str(folder / CONFIG))
        vocabulary = json.loads((folder / VOCABULARY).read_bytes())
        assets = Assets(
            vocabulary=vocabulary, tokenizer=Tokenizer.from_file(str(folder / TOKENIZER)), sizes=config["sizes"]
        )
        with _WithoutInitialising():
            network = network_class(settings.network)(settings, assets)
        try:
            network.load_state_dict(load_file(folder / WEIGHTS), strict=True)
        except (RuntimeError, SafetensorError) as error:
            raise UserError(f"{folder / WEIGHTS} does not fit {CONFIG}: {error}") from None
        recipes = {stage: Recipe(**recipe) for stage, recipe in config["features"].items()}
        return cls(network=network.eval(), recipes=recipes, metric=config["metric"], training=config["training"])


class _WithoutInitialising(TorchFunctionMode):
    """Drawing random weights that are about to be overwritten would take most of the loading time."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__module__", None) == "torch.nn.init":
            return (args[0] if args else kwargs["tensor"]).detach().fill_(1)
        return function(*args, **kwargs or {})


def find_model(source: str | PathLike[str]) -> Path:
    """Only a string like `owner/name`, where there is no folder `owner`, is looked up on Hugging Face."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if not isinstance(source, str) or len(path.parts) != 2 or path.parent.exists() or path.parts[0] == "runs":
        raise UserError(f"There is no saved model at {source}. Make one with `m4c train`, or name another.")
    return hub_folder(source, list(FILES))


def read_config(folder: Path) -> dict[str, Any] | None:
    """None if the folder holds no saved model."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return config if isinstance(config, dict) and "m4c_format" in config else None


def damaged_file(folder: Path, config: dict[str, Any]) -> Path | None:
    """The first of the model's files that is missing, or does not have the hash in its config."""
    paths = (folder / name for name in FILES[1:])
    return next(
        (path for path in paths if not path.is_file() or file_sha256(path) != config["sha256"][path.name]), None
    )


def check_free(folder: Path, replace: bool) -> None:
    """Refuse to save over another model without `replace`, and over anyone else's files at all."""
    if folder.is_file():
        raise UserError(f"{folder} is a file, and a model is a folder. Choose another.")
    if read_config(folder) is not None:
        if not replace:
            raise UserError(f"{folder} already holds another model. Choose another --out, or add --replace.")
    elif taken := [name for name in FILES if (folder / name).exists()]:
        raise UserError(f"{folder} holds a {taken[0]} that is not an m4c model's. Choose another folder, or move it.")


def check_features(recipes: Mapping[Stage, Recipe], store: Store, owner: str = "the model") -> None:
    """Features from another detector or other word vectors would give wrong answers without any sign of it."""
    for stage, recipe in recipes.items():
        if stage not in store.stages:
            raise UserError(f"The store {store.path} has no `{stage}` stage, which {owner} needs. Extract with it on.")
        ours, theirs = recipe.identity, store.recipes[stage].identity
        if stage != "ocr" and ours != theirs:
            keys = [key for key in sorted(ours | theirs) if ours.get(key) != theirs.get(key)]
            differences = "; ".join(f"{key} is {theirs.get(key)!r}, not {ours.get(key)!r}" for key in keys)
            raise UserError(
                f"The `{stage}` features in {store.path} were not made like those of {owner}: {differences}. "
                f"Extract with the same `{stage}` settings, or train on this store."
            )


def write_tensors(path: Path, tensors: Mapping[str, torch.Tensor], metadata: dict[str, str] | None = None) -> None:
    with writing(path) as temporary:
        try:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, temporary, metadata)
        except SafetensorError as error:  # it wraps the system's error
            raise OSError(errno.ENOSPC if "space" in str(error) else errno.EIO, str(error), str(path)) from None
