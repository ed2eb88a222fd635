"""The `model` section of `params.yaml`. Importing it loads no PyTorch."""

from typing import Any, Self

from pydantic import Field, field_validator

from m4c.model.networks import NETWORKS, network_class
from m4c.model.networks.classifiers.settings import ClassifierSettings
from m4c.model.networks.m4c.settings import M4CSettings
from m4c.model.networks.vlm.settings import ReadySettings
from m4c.pipeline.base.parts import check_name, with_options
from m4c.pipeline.base.settings import Section


class ModelSettings(Section):
    network: str = "m4c"
    """Which network to train: m4c, lorra, ramen, updn, ban, qcg, rn, mac, question-only, or your own as
    module:Class. ready needs no training."""
    max_question: int = Field(default=32, ge=3)
    """The most tokens read of a question."""
    max_objects: int = Field(default=36, ge=1)
    """The most objects read of an image, best first."""
    max_ocr: int = Field(default=256, ge=1)
    """The most words read at a time, in reading order."""
    answers: int = Field(default=5000, ge=1)
    """The size of the fixed vocabulary: the commonest words (or whole answers) of the first training file."""
    answers_min_count: int = Field(default=2, ge=1)
    """How many training questions must have a word (or answer) for it to enter the vocabulary."""
    answers_file: str = ""
    """A vocabulary to use instead, one entry a line."""
    glove_file: str = ""
    """For networks that read whole words: a GloVe text file, or its zip."""
    glove_url: str = ""
    """Where to download that file from, if none is named. With neither, words start from the FastText file."""
    m4c: M4CSettings = M4CSettings()
    """M4C."""
    classifier: ClassifierSettings = ClassifierSettings()
    """The networks that choose one whole answer: LoRRA, RAMEN and its baselines."""
    ready: ReadySettings = ReadySettings()
    """The ready model."""
    options: dict[str, Any] = Field(default={})
    """The settings of your own network."""

    def unused(self) -> set[str]:
        sections = {name for name, value in self if isinstance(value, Section)}
        return sections - {network_class(self.network).section}

    def in_use(self) -> dict[str, Any]:
        """The values that concern the chosen network."""
        return self.model_dump(exclude=self.unused())

    def completed(self) -> Self:
        return with_options(self, self.network, lambda _: {self.network: network_class(self.network)})

    @field_validator("network")
    @classmethod
    def _known(cls, name: str) -> str:
        return check_name(name, NETWORKS)
