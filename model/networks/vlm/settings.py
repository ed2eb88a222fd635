"""The `model.ready` section of the settings."""

from pydantic import Field

from m4c.pipeline.base.settings import Section


class ReadySettings(Section):
    abstain_below: float = Field(default=0.1, ge=0, le=1)
    """An answer with less confidence than this becomes `unanswerable`. With 0, the best guess is always given."""
