"""The `model.ready` section of the settings."""

from pydantic import Field

from m4c.pipeline.base.settings import Section


class ReadySettings(Section):
    abstain_above: float = Field(default=0.5, ge=0, le=1)
    """Answer `unanswerable` when it is likelier than this that the image does not say. With 1, always guess."""
