"""The `tiles` section of the settings."""

from pydantic import Field

from m4c.pipeline.base.settings import Section


class TileSettings(Section):
    model: str = "HuggingFaceTB/SmolVLM-500M-Instruct"
    """The ready model's SmolVLM: this one, HuggingFaceTB/SmolVLM-256M-Instruct, or a folder with a copy of either."""
    count: int = Field(default=5, ge=1, le=17)
    """The most tiles of a page, its overview included. 1 is the fastest, and more show smaller print."""
    store: bool = False
    """Store the tiles even though model.network does not read them, to evaluate or compare the ready model."""
