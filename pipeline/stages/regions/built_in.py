"""The built-in detectors. Their networks are imported only to be run: a run with nothing to do loads no PyTorch."""

import pkgutil
from typing import TYPE_CHECKING, Any, ClassVar

from m4c.pipeline.base.device import choose_device, choose_dtype
from m4c.pipeline.base.files import remembered_sha256
from m4c.pipeline.stages.regions import OPTIONAL_SETTINGS, Detector, sources
from m4c.pipeline.stages.regions.proposals import config_file
from m4c.pipeline.stages.regions.settings import RegionSettings

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image

    from m4c.pipeline.store.records import Regions

PROPOSALS = {"proposals_before_nms", "proposals_after_nms", "proposals"}


class TorchDetector(Detector):
    uses_torch = True
    runs: ClassVar[str]  # its network, as module:Class

    def __init__(self, settings: RegionSettings, device: str, threads: int) -> None:
        super().__init__(settings, device, threads)
        where = choose_device(device)
        self.network = pkgutil.resolve_name(self.runs)(settings, where, choose_dtype(settings.precision, where))

    def detect(self, image: "Image.Image", word_boxes: "np.ndarray") -> "Regions":
        return self.network.detect(image, word_boxes)

    def artefacts(self) -> "dict[str, dict[str, np.ndarray]]":
        return self.network.artefacts()

    @classmethod
    def identity(cls, settings: RegionSettings) -> dict[str, Any]:
        """Raise the version when a model trained on the earlier features could no longer read the new ones."""
        return settings.model_dump(include={"short_side", "long_side", "grid"}) | {"version": 1}


class Detr(TorchDetector):
    runs = "m4c.pipeline.stages.regions.detr:Detr"
    reads = frozenset(OPTIONAL_SETTINGS - PROPOSALS - {"config"})

    @classmethod
    def identity(cls, settings: RegionSettings) -> dict[str, Any]:
        config, weights = map(remembered_sha256, sources.detr_files(settings))
        return super().identity(settings) | {"weights": weights, "config": config}

    @classmethod
    def max_side(cls, settings: RegionSettings) -> int:
        return settings.long_side or sources.LONG_SIDE


class FasterRcnn(TorchDetector):
    runs = "m4c.pipeline.stages.regions.frcnn:FasterRcnn"
    reads = frozenset(OPTIONAL_SETTINGS - {"config"})

    @classmethod
    def identity(cls, settings: RegionSettings) -> dict[str, Any]:
        weights = remembered_sha256(sources.weights_file(settings))
        return super().identity(settings) | settings.model_dump(include=PROPOSALS) | {"weights": weights}

    @classmethod
    def side_inputs(cls, settings: RegionSettings) -> str:
        """Other proposal counts give other results, which a model can read all the same. So this is no identity."""
        config = config_file(settings) if settings.detector == "frcnn" else None
        return remembered_sha256(config) if config else ""

    @classmethod
    def max_side(cls, settings: RegionSettings) -> int:
        noted = sources.noted_conventions(sources.weights_file(settings))
        return settings.long_side or noted.get("long_side", sources.LONG_SIDE)


class Detectron2(FasterRcnn):
    runs = "m4c.pipeline.stages.regions.detectron:Detectron2"
    reads = frozenset(OPTIONAL_SETTINGS - {"proposals_after_nms"})

    @classmethod
    def identity(cls, settings: RegionSettings) -> dict[str, Any]:
        configs = [remembered_sha256(path) for path in sources.detectron2_configs(settings)]
        return super().identity(settings) | {"config": configs}

    @classmethod
    def max_side(cls, settings: RegionSettings) -> int:
        return settings.long_side or sources.detectron2_long_side(settings)
