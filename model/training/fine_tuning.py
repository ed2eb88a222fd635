"""The model that `train.start_from` names, and what becomes of the `model` settings that differ from its own."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from m4c.model.networks.settings import ModelSettings
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel, with_weights
from m4c.model.saved.load import load_model, load_ready
from m4c.model.saved.notes import public_name
from m4c.pipeline.base.errors import UserError, say
from m4c.pipeline.base.settings import changed, flat, load_settings
from m4c.pipeline.project.paths import READY


def starting_model(params: Params, given: Collection[str] = ()) -> SavedModel | None:
    """None for a new network. Each `model` setting that the user chose is applied to a saved one, or refused.

    `params.yaml` spells out every setting, so a value that `init` writes by itself is no choice, unless its key is
    among those `given` on the command line.
    """
    source = params.train.start_from
    if not source:
        return load_ready(params) if params.model.network == READY else None
    earlier = load_model(source, params)
    network = earlier.network
    if not network.trainable:
        raise UserError(f"{source} cannot be fine-tuned. Leave train.start_from out, or name a model from `m4c train`.")
    old, new = flat(network.settings.in_use()), flat(params.model.model_dump(exclude=network.settings.unused()))
    written = [flat(settings.model_dump()) for settings in (ModelSettings(), load_settings(Params, "demo")[0].model)]
    differing = [key for key in new if public_name(key, new[key]) != public_name(key, old.get(key))]
    taken = {key for key in network.raised if new[key] > old[key]} | {key.removeprefix("model.") for key in given}
    chosen = [key for key in differing if key in taken or all(new[key] != one.get(key) for one in written)]

    def listed(keys: list[str], values: dict[str, Any]) -> str:
        return ", ".join(f"model.{key}={values.get(key)}" for key in keys)

    def refusal(keys: list[str]) -> UserError:
        return UserError(
            f"Fine-tuning cannot apply {listed(keys, new)}, because the weights of {source} were made for "
            f"{listed(keys, old)}. Use the model's values, or train a new model without train.start_from."
        )

    if fixed := [key for key in chosen if key not in network.adjustable]:
        raise refusal(fixed)
    if kept := [key for key in differing if key not in chosen]:
        say(f"{source} keeps its own {listed(kept, old)}.")
    if not chosen:
        return earlier
    settings = changed(network.settings, [f"{key}={new[key]}" for key in chosen], f"the settings for {source}")
    try:
        network = with_weights(type(network), settings, network.assets, network.state_dict())
    except RuntimeError:
        raise refusal(chosen) from None
    say(f"Fine-tuning with {listed(chosen, new)}.")
    return replace(earlier, network=network)
