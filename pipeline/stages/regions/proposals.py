"""Reads how many boxes the Visual Genome detector proposes from the config released with it. Loads no torch."""

from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from m4c.pipeline.base.download import cached_download
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.regions import sources
from m4c.pipeline.stages.regions.settings import RegionSettings

# Our name -> maskrcnn-benchmark's under MODEL.RPN, and its value where a config leaves it out.
COUNTS = {
    "proposals_before_nms": ("PRE_NMS_TOP_N_TEST", 6000),
    "proposals_after_nms": ("POST_NMS_TOP_N_TEST", 1000),
    "proposals": ("FPN_POST_NMS_TOP_N_TEST", 2000),
}


def config_file(settings: RegionSettings) -> Path | None:
    """The YAML file of the checkpoint's name: beside a local one, or downloaded with the released one."""
    if settings.file:
        path = Path(settings.file).expanduser().with_suffix(".yaml")
        return path if path.is_file() else None
    released = sources.URLS["frcnn"]["visual-genome"]
    if settings.weights not in ("", "visual-genome", released):
        return None
    return cached_download(released.removesuffix(".pth") + ".yaml")


def proposal_counts(settings: RegionSettings) -> dict[str, int]:
    """Empty without a config."""
    if (path := config_file(settings)) is None:
        return {}
    try:
        rpn = YAML(typ="safe", pure=True).load(path)["MODEL"].get("RPN") or {}
        counts = {ours: rpn.get(theirs, default) for ours, (theirs, default) in COUNTS.items()}
        if all(type(count) is int and count > 0 for count in counts.values()):
            return counts
    except (YAMLError, TypeError, KeyError, AttributeError):
        pass
    raise UserError(f"{path} is not the detector's config, with its counts under MODEL.RPN. Replace it, or remove it.")
