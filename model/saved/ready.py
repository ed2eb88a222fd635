"""The ready model, which is put together from SmolVLM's files and needs no training."""

from tokenizers import Tokenizer

from m4c.model.networks.network import Assets
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.vlm.network import Ready
from m4c.model.params import Params
from m4c.model.saved.folder import SavedModel
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.recipes import recipe_for
from m4c.pipeline.stages.tiles.smolvlm import TOKENIZER, SmolVlm


def ready_model(params: Params | None = None) -> SavedModel:
    """It follows the `ocr`, `tiles` and `model.ready` settings. Its weights are loaded for the first answer."""
    params = params or Params()
    if params.ocr.engine == "none":
        raise UserError("The ready model reads an image's words, but ocr.engine is none. Set ocr.engine=rapid.")
    vlm = SmolVlm.find(params.tiles.model)
    assets = Assets(
        vocabulary=[],
        tokenizer=Tokenizer.from_file(str(vlm.folder / TOKENIZER)),
        sizes={"model": params.tiles.model, "revision": vlm.revision, "sha256": vlm.digests()},
    )
    settings = ModelSettings(network="ready", max_ocr=1_000_000, ready=params.model.ready)
    recipes = {stage: recipe_for(stage, params) for stage in Ready.stages(settings, ())}
    return SavedModel(network=Ready(settings, assets).eval(), recipes=recipes)
