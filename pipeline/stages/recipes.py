"""How a stage's results are made: from settings to a recipe, and back.

Each stage is a package with the functions `parts`, `identity`, `load` and `compute`, and a section of the settings.
A recipe's identity says whether a model can read the results. The cache also tells results apart by `stage_code`.
"""

from importlib import import_module
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.identity import code_digest, part_identity
from m4c.pipeline.base.parts import is_own
from m4c.pipeline.base.settings import build_settings
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.store.records import Recipe, Stage

IMPORTED = Recipe(settings={}, identity={"engine": "imported", "version": 1})
OFF = {"ocr": {"engine": "none"}, "regions": {"detector": "none"}, "words": {"vectors": "none"}}


def stage_module(stage: Stage) -> Any:
    return import_module(f"m4c.pipeline.stages.{stage}")


def wanted_stages(settings: PipelineSettings, *, images: bool, imported_ocr: bool) -> list[Stage]:
    """Those that the settings turn on, and that the inputs allow."""
    ocr = imported_ocr or (images and settings.ocr.engine != "none")
    on: dict[Stage, bool] = {
        "ocr": ocr,
        "regions": images and settings.regions.detector != "none",
        "words": ocr and settings.words.vectors != "none",
        "tiles": images and settings.tiles.store,
    }
    return [stage for stage in on if on[stage]]


def recipe_for(stage: Stage, settings: PipelineSettings) -> Recipe:
    section, module = getattr(settings, stage), stage_module(stage)
    own = {
        name: part_identity(name, part, part.given_options(section))
        for name, part in module.parts(section).items()
        if is_own(name)
    }
    return Recipe(settings=section.model_dump(), identity=module.identity(section) | own)


def stage_code(stage: Stage, recipe: Recipe) -> str:
    """Stands for the source that computes the stage's results."""
    if recipe.imported:
        return code_digest("m4c.pipeline.formats.imported_ocr")
    module, section = stage_module(stage), _section(stage, recipe)
    parts = module.parts(section).values()
    code = code_digest(module.__name__, *(name for part in parts for name in (part.__module__, part.runs) if name))
    return fingerprint([code, [part.side_inputs(section) for part in parts]])


def uses_torch(stage: Stage, recipe: Recipe) -> bool:
    parts = {} if recipe.imported else stage_module(stage).parts(_section(stage, recipe))
    return any(part.uses_torch for part in parts.values())


def settings_for(recipes: dict[Stage, Recipe]) -> PipelineSettings:
    """The settings that treat new images alike. Stages not named are off; imported OCR becomes the default engine."""
    values: dict[str, Any] = dict(OFF)
    for stage, recipe in recipes.items():
        if stage != "ocr" and not recipe.settings:
            raise UserError(
                f"The `{stage}` features were imported, so there is no way to make them for a new image. "
                "Use a model that was trained on features from `m4c extract`."
            )
        values[stage] = {} if stage == "ocr" and recipe.imported else recipe.settings
    values["tiles"] = values.get("tiles", {}) | {"store": "tiles" in recipes}
    return build_settings(PipelineSettings, values, "the features' recipe")


def _section(stage: Stage, recipe: Recipe) -> Any:
    return getattr(settings_for({stage: recipe}), stage)
