"""How a stage's results are made: from settings to a recipe, and back."""

from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.settings import build_settings
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages import ocr, regions, words
from m4c.pipeline.store.records import Recipe, Stage

MODULES: dict[Stage, Any] = {"ocr": ocr, "regions": regions, "words": words}
IMPORTED = Recipe(settings={}, identity={"engine": "imported", "version": 1})


def recipe_for(stage: Stage, settings: PipelineSettings) -> Recipe:
    section = getattr(settings, stage)
    return Recipe(settings=section.model_dump(), identity=MODULES[stage].identity(section))


def is_imported(recipe: Recipe) -> bool:
    return not recipe.settings or recipe.identity.get("engine") == "imported"


def settings_for(recipes: dict[Stage, Recipe]) -> PipelineSettings:
    """The settings that treat new images alike. Stages not named are off; imported OCR becomes the default engine."""
    values: dict[str, Any] = {"ocr": {"engine": "none"}, "regions": {"detector": "none"}}
    for stage, recipe in recipes.items():
        if stage != "ocr" and not recipe.settings:
            raise UserError(
                f"The `{stage}` features were imported, so there is no way to make them for a new image. "
                "Use a model that was trained on features from `m4c extract`."
            )
        values[stage] = {} if stage == "ocr" and is_imported(recipe) else recipe.settings
    return build_settings(PipelineSettings, values, "the features' recipe")


def differences(then: Recipe, now: Recipe) -> str:
    """Empty if the two have one identity."""
    old, new = then.identity, now.identity
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    return "; ".join(f"{key} was {old.get(key)}, and is {new.get(key)}" for key in keys)
