"""The pipeline's sections of `params.yaml`. Importing them loads no engine."""

from pydantic import Field

from m4c.pipeline.base.settings import Section
from m4c.pipeline.datasets.settings import DataSettings
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.tiles.settings import TileSettings
from m4c.pipeline.stages.words.settings import WordSettings


class RunSettings(Section):
    workers: int = 0
    """Worker processes; 0 sizes them from the cores, memory and GPUs."""
    scheduler: str = ""
    """The address of a dask scheduler whose workers share this folder and the cache; empty for this machine."""
    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    parts: list[str] = Field(default=[])
    """Classes, as module:Class, that a saved model may import although no other setting names them."""


class PipelineSettings(Section):
    data: DataSettings = DataSettings()
    """The images and questions."""
    ocr: OcrSettings = OcrSettings()
    """Reading the words."""
    regions: RegionSettings = RegionSettings()
    """Finding objects, and the appearance of objects and words."""
    words: WordSettings = WordSettings()
    """Each word's FastText vector and PHOC."""
    tiles: TileSettings = TileSettings()
    """What the ready model sees of each image. Other networks do not need it."""
    run: RunSettings = RunSettings()
    """Where the work runs. Changing this reruns nothing."""
