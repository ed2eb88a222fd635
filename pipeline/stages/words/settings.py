"""The `words` section of the settings."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator

from m4c.pipeline.base.parts import check_name, read_options
from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages import words


class WordSettings(Section):
    vectors: Literal["fitted", "wiki.en", "none"] = "fitted"
    """fitted (a fastText file fitted once from BERT's embedding table), wiki.en (the paper's, an 8.5 GB download), or
    none to skip this stage."""
    file: str = ""
    """Any 300-d fastText .bin file, to use in place of those."""
    features: list[str] = Field(default=[])
    """Your own features of each word, as a list of module:Class. M4C reads them too."""
    options: dict[str, dict[str, Any]] = Field(default={})
    """The settings of your own features, under each one's class name."""

    @field_validator("features", mode="before")
    @classmethod
    def _names(cls, names: Any) -> Any:
        names = [names] if isinstance(names, str) else names
        return list(dict.fromkeys(check_name(name, ()) for name in names if name)) if isinstance(names, list) else names

    def completed(self) -> Self:
        features = words.parts(self).values()
        options = {f.__name__: read_options(f, f.given_options(self)).model_dump(mode="json") for f in features}
        return self.model_copy(update={"options": self.options | options}) if options else self
