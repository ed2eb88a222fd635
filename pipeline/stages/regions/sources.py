"""Finds each detector's files, without loading torch."""

import importlib.util
import json
from pathlib import Path

from ruamel.yaml import YAML, YAMLError
from safetensors import SafetensorError, safe_open

from m4c.pipeline.base.download import cached_download, hub_file
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.regions.settings import RegionSettings

SHORT_SIDE, LONG_SIDE = 800, 1333
DETR = "facebook/detr-resnet-50"
DETR_FILES = ("config.json", "model.safetensors")
GRID_FEATS = ("R-50", "X-101", "X-152")
# The first of each detector is its default.
URLS = {
    "frcnn": {
        "visual-genome": "https://dl.fbaipublicfiles.com/pythia/detectron_model/detectron_model.pth",
        "coco": "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth",
    },
    "detectron2": {
        f"grid-feats-{name}": f"https://dl.fbaipublicfiles.com/grid-feats-vqa/{name}/{name}.pth" for name in GRID_FEATS
    },
}


def detectron2_long_side(settings: RegionSettings) -> int:
    """The longest side that the weights were made for."""
    sides = (_read_config(path).get("INPUT", {}).get("MAX_SIZE_TEST") for path in detectron2_configs(settings))
    return next(filter(None, sides), LONG_SIDE)


def detr_files(settings: RegionSettings) -> list[Path]:
    """The config and the weights, downloaded if need be."""
    if not settings.file:
        return [hub_file(settings.weights or DETR, name) for name in DETR_FILES]
    files = [Path(settings.file, name).expanduser() for name in DETR_FILES]
    if not all(map(Path.is_file, files)):
        raise UserError(
            f"regions.file is {settings.file}, but DETR needs a folder with {' and '.join(DETR_FILES)}. "
            "For a Faster R-CNN checkpoint, set regions.detector=frcnn."
        )
    return files


def weights_file(settings: RegionSettings) -> Path:
    """An R-CNN's checkpoint, downloaded if need be."""
    if settings.file:
        path = Path(settings.file).expanduser()
        if not path.is_file():
            raise UserError(f"regions.file is {settings.file}, but there is no such file. Give a checkpoint's path.")
        return path
    known = URLS[settings.detector]
    url = known.get(settings.weights or next(iter(known)), settings.weights)
    if not url.startswith(("http://", "https://")):
        raise UserError(
            f"regions.weights is {url!r}. For {settings.detector}, give a URL or one of: {', '.join(known)}. "
            "A local checkpoint goes in regions.file."
        )
    try:
        return cached_download(url)
    except UserError as error:
        raise UserError(f"{error}\nOr set regions.file to a copy of it.") from None


def noted_conventions(path: Path) -> dict:
    """What `train-detector` notes beside its weights: labels, anchors and image size."""
    if path.suffix != ".safetensors":
        return {}
    try:
        with safe_open(path, "numpy") as file:
            return json.loads((file.metadata() or {}).get("conventions", "{}"))
    except SafetensorError as error:
        raise UserError(f"{path} is cut short or damaged ({error}). Fetch it again.") from None


def detectron2_configs(settings: RegionSettings) -> list[Path]:
    """The config file, followed by each one that it builds on."""
    package = importlib.util.find_spec("detectron2")
    if package is None or package.origin is None:
        raise UserError(
            "regions.detector is detectron2, which is not installed, and is not on PyPI. Get it with "
            "`conda install -c conda-forge detectron2` (or micromamba) and install m4c in that environment. "
            "regions.detector=frcnn needs nothing more."
        )
    if settings.config:
        places = [
            Path(settings.config).expanduser(),
            Path(package.origin).parent / "model_zoo/configs" / settings.config,
        ]
    elif settings.weights in URLS["detectron2"] or not (settings.weights or settings.file):
        places = [Path(__file__).parent / "configs" / f"{settings.weights or next(iter(URLS['detectron2']))}.yaml"]
    else:
        raise UserError(
            "These detectron2 weights need their config. Set regions.config to its file, or for a copy of "
            f"the grid-feats weights set regions.weights to one of: {', '.join(URLS['detectron2'])}."
        )
    paths = [next(filter(Path.is_file, places), places[0]).resolve()]
    while base := _read_config(paths[-1]).get("_BASE_"):
        paths.append((paths[-1].parent / Path(base).expanduser()).resolve())
        if paths[-1] in paths[:-1]:
            raise UserError(f"{paths[-1]} builds on itself. Correct its _BASE_.")
    return paths


def _read_config(path: Path) -> dict:
    try:
        return dict(YAML(typ="safe", pure=True).load(path))
    except (OSError, YAMLError, TypeError, ValueError) as error:
        raise UserError(
            f"Cannot read the detectron2 config {path}: {error}\nSet regions.config to a plain YAML file, or to a "
            "name in the model zoo such as COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml."
        ) from None
