"""The `words` section of the settings."""

from typing import Literal

from m4c.pipeline.base.settings import Section


class WordSettings(Section):
    vectors: Literal["fitted", "wiki.en"] = "fitted"
    """fitted (a fastText file fitted once from BERT's embedding table) or wiki.en (the paper's, an 8.5 GB download)."""
    file: str = ""
    """Any 300-d fastText .bin file, to use in place of those."""
