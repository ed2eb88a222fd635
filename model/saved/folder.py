"""A saved model: one folder that holds all that is needed to answer, on any machine."""

import copy
import errno
import json
from collections.abc import Collection, Iterable, Mapping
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
from m4c.model.saved.card import model_card
from m4c.model.saved.config import CONFIG, FORMAT, TOKENIZER, VOCABULARY, WEIGHTS, damaged_config, read_config
from m4c.model.saved.notes import hide_private, named_files, restore_private
from m4c.model.scoring.settings import Metric
from m4c.pipeline.base.download import hub_folder
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import file_sha256, write_json, writing
from m4c.pipeline.base.outputs import MODEL_FILES, Reads, check_folder, is_model, is_ours, output_folder, published
from m4c.pipeline.base.parts import is_own, require_named
from m4c.pipeline.base.settings import build_settings
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Recipe, Stage

CARD = "README.md"


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    network: Network
    recipes: dict[Stage, Recipe]  # of the stages that the network reads
    metric: Metric = "auto"
    training: dict[str, Any] = field(default_factory=dict)  # its settings, curves and scores, where known
    fields: dict[str, str] = field(default_factory=dict)  # name -> question, if all its images were asked the same few

    @property
    def parts(self) -> list[str]:
        """The users' own classes that it needs."""
        return _own_parts(self.network.settings, self.recipes)

    @property
    def files(self) -> list[str]:
        """The files outside its folder that it names, such as a detector's weights and the validation questions."""
        return named_files(self._config())

    def save(self, folder: Path, replace: bool = False, card: bool = False, reads: Reads = ()) -> None:
        """The one way to publish a model. The folder then holds all of this one, or all of the one that it had."""
        assets, config = self.network.assets, self._config()
        with output_folder(folder, reads, check_free(folder, replace), kind="model") as draft:
            write_tensors(draft / WEIGHTS, self.network.state_dict())
            write_json(draft / VOCABULARY, assets.vocabulary)
            (draft / TOKENIZER).write_bytes(assets.tokenizer.to_str().encode())
            config["sha256"] = {name: file_sha256(draft / name) for name in (WEIGHTS, VOCABULARY, TOKENIZER)}
            hide_private(config)
            write_json(draft / CONFIG, config)
            if card and (is_ours(folder, CARD, "model") or not (folder / CARD).exists()):
                (draft / CARD).write_text(model_card(config, count_parameters(self.network), self.parts), "utf-8")

    @classmethod
    def load(cls, source: str | PathLike[str], parts: Collection[str] = ()) -> Self:
        """From a folder or a Hugging Face id. Of users' own classes, it may only need those that `parts` names."""
        folder = find_model(source)
        config = read_config(folder)
        for name in (WEIGHTS, VOCABULARY, TOKENIZER):
            if not (path := published(folder, name)).is_file() or file_sha256(path) != config["sha256"].get(name):
                raise UserError(f"{folder / name} is missing, cut short or altered. Copy or train the model again.")
        restore_private(config)
        settings = build_settings(ModelSettings, config["model"], str(folder / CONFIG))
        recipes = {stage: Recipe(**recipe) for stage, recipe in config["features"].items()}
        require_named(_own_parts(settings, recipes), parts, source)
        assets = Assets(
            vocabulary=json.loads(published(folder, VOCABULARY).read_bytes()),
            tokenizer=Tokenizer.from_file(str(published(folder, TOKENIZER))),
            sizes=config["sizes"],
        )
        kind = network_class(settings.network)
        try:
            network = with_weights(kind, settings, assets, load_file(published(folder, WEIGHTS)))
        except (RuntimeError, SafetensorError) as error:
            raise UserError(f"{folder / WEIGHTS} does not fit {CONFIG} and {settings.network}: {error}") from None
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise damaged_config(folder, f"{settings.network} cannot be built from it: {error!r}") from error
        network.calibration = config.get("calibration", [])
        about = {"metric": config["metric"], "training": config["training"], "fields": config.get("fields", {})}
        return cls(network=network.eval(), recipes=recipes, **about)

    def _config(self) -> dict[str, Any]:
        return {
            "m4c_format": FORMAT,
            "model": self.network.settings.model_dump(),
            "metric": self.metric,
            "features": {stage: asdict(recipe) for stage, recipe in self.recipes.items()},
            "fields": self.fields,
            **({"calibration": self.network.calibration} if self.network.calibration else {}),
            "training": copy.deepcopy(self.training),
            "sizes": dict(self.network.assets.sizes),
        }


def _own_parts(settings: ModelSettings, recipes: Mapping[Stage, Recipe]) -> list[str]:
    names = [settings.network, *(name for recipe in recipes.values() for name in recipe.parts)]
    return sorted(set(filter(is_own, names)))


def with_weights(
    kind: type[Network], settings: ModelSettings, assets: Assets, weights: Mapping[str, torch.Tensor]
) -> Network:
    """Raises RuntimeError unless every tensor is there, with the right shape."""
    with _WithoutInitialising():
        network = kind(settings, assets)
    network.load_state_dict(weights, strict=True)
    return network


def count_parameters(network: Network) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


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
    return hub_folder(source, list(MODEL_FILES))


def check_free(folder: Path, replace: bool) -> tuple[str, ...]:
    """Refuse to save over another model without `replace`, and over anyone else's files. Gives the files to replace."""
    if folder.is_file():
        raise UserError(f"{folder} is a file, and a model is a folder. Choose another.")
    check_folder(folder, [], kind="model")
    if is_model(folder):
        if not replace:
            raise UserError(f"{folder} already holds another model. Choose another --out, or add --replace.")
        return MODEL_FILES
    if taken := [name for name in MODEL_FILES if (folder / name).exists() and not is_ours(folder, name, "model")]:
        raise UserError(f"{folder} holds a {taken[0]} that is not an m4c model's. Choose another folder, or move it.")
    return ()


def check_stages(stages: Iterable[Stage], store: Store, owner: str) -> None:
    for stage in stages:
        if stage not in store.stages:
            remedy = "Extract with that stage on."
            if stage == "tiles":  # the one stage that is off by default
                remedy = "Run its `m4c extract` again, with the images and with --set tiles.store=true."
            raise UserError(f"The store {store.path} has no `{stage}` stage, which {owner} needs. {remedy}")


def check_features(recipes: Mapping[Stage, Recipe], store: Store, owner: str = "the model") -> None:
    """Features from another detector or other word vectors would give wrong answers without any sign of it."""
    check_stages(recipes, store, owner)
    for stage, recipe in recipes.items():
        if stage != "ocr" and (differences := recipe.differences(store.recipes[stage])):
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
