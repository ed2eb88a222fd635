"""All of `params.yaml`."""

from typing import Self

from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.settings import EvaluateSettings
from m4c.model.training.settings import TrainSettings
from m4c.pipeline.base.parts import is_own
from m4c.pipeline.base.settings import changed
from m4c.pipeline.settings import PipelineSettings
from m4c.pipeline.stages.regions.settings import DetectorTrainSettings


class Params(PipelineSettings):
    model: ModelSettings = ModelSettings()
    """The network."""
    train: TrainSettings = TrainSettings()
    """Training it."""
    evaluate: EvaluateSettings = EvaluateSettings()
    """Scoring it."""
    train_detector: DetectorTrainSettings = DetectorTrainSettings()
    """The `train-detector` command."""

    def for_extraction(self) -> Self:
        """Tiles are costly, so they are stored unasked only for the network that reads them."""
        return changed(self, ["tiles.store=true"]) if self.model.network == "ready" else self


def named_parts(params: Params) -> list[str]:
    """The classes that the user has named, and that a saved model may therefore import."""
    names = [params.model.network, params.ocr.engine, params.regions.detector, *params.words.features]
    return [*filter(is_own, names), *params.run.parts]
