"""The `inputs` stage of `dvc.yaml`: notes the hash of each local file, and each user's part, that a setting names.

DVC cannot depend on a path that may be empty, or that may be a name instead. So each later stage depends on the notes
of its own settings, and replacing a file reruns only the stages that read it.
"""

from functools import reduce
from pathlib import Path
from typing import Any

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.base.identity import code_digest, content_digest, local_path
from m4c.pipeline.base.parts import is_own
from m4c.pipeline.base.settings import Section
from m4c.pipeline.stages.regions.proposals import config_file
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import detectron2_configs

STAMPS = Path(".inputs")

# These are empty, or name a local file or folder.
FILES = (
    "data.source", "data.images", "data.train", "data.val", "data.ocr_from", "ocr.file", "regions.file", "words.file",
    "model.answers_file", "model.glove_file",
)  # fmt: skip
# These may also name something to download.
FILES_OR_NAMES = ("regions.config", "tiles.model", "model.m4c.encoder", "train.start_from")
# These may name users' own parts, whose options may name files.
PARTS = ("ocr.engine", "regions.detector", "words.features", "model.network")


def write_stamps(settings: Section) -> None:
    def value_of(setting: str) -> Any:
        return reduce(getattr, setting.split("."), settings)

    stamps = {}
    for setting in FILES + FILES_OR_NAMES:
        value = value_of(setting)
        path = Path(value).expanduser()
        if value and setting in FILES and not path.exists():
            raise UserError(f"{setting} is {value}, but there is no such file or folder. Correct params.yaml.")
        stamps[setting] = content_digest(path) if value and path.exists() else "not set"
    if configs := _detector_configs(value_of("regions")):
        stamps["regions.file"] = fingerprint([stamps["regions.file"], list(map(content_digest, configs))])
    for setting in PARTS:
        value = value_of(setting)
        own = list(filter(is_own, value if isinstance(value, list) else [value]))
        options = value_of(f"{setting.partition('.')[0]}.options")
        stamps[setting] = fingerprint([code_digest(*own), _file_digests(options)]) if own else "not set"
    STAMPS.mkdir(exist_ok=True)
    for setting, stamp in stamps.items():
        (STAMPS / setting).unlink(missing_ok=True)  # it may be a link into DVC's cache
        (STAMPS / setting).write_text(f"{stamp}\n")


def _detector_configs(settings: RegionSettings) -> list[Path]:
    """Local configs that no setting names: one beside a checkpoint, and those that a detectron2 config builds on."""
    if settings.detector == "detectron2" and local_path(settings.config):
        return detectron2_configs(settings)
    beside = config_file(settings) if settings.detector == "frcnn" and settings.file else None
    return [beside] if beside else []


def _file_digests(options: Any) -> Any:
    if isinstance(options, dict):
        return {key: _file_digests(value) for key, value in options.items()}
    return content_digest(path) if (path := local_path(options)) else None
