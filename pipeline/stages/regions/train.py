"""`train-detector`: fine-tunes torchvision's Faster R-CNN from an ImageNet ResNet, and writes what `frcnn` loads."""

import dataclasses
import json
import math
import random
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from safetensors.torch import save_file
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.ops import FrozenBatchNorm2d, box_iou
from torchvision.transforms.functional import to_tensor

from m4c.pipeline.base.device import choose_device, choose_dtype
from m4c.pipeline.base.download import hub_folder
from m4c.pipeline.base.errors import UserError, next_step, say
from m4c.pipeline.base.outputs import check_output, output_file
from m4c.pipeline.base.progress import progress
from m4c.pipeline.datasets import split
from m4c.pipeline.formats.names import match_names
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.images import UnreadableImage, find_images, open_image
from m4c.pipeline.stages.regions.annotations import Scene, read_scenes
from m4c.pipeline.stages.regions.checkpoint import read_weights
from m4c.pipeline.stages.regions.frcnn import BINS, RATIOS
from m4c.pipeline.stages.regions.rcnn_files import Conventions
from m4c.pipeline.stages.regions.settings import DetectorTrainSettings, RegionSettings
from m4c.pipeline.store.keys import image_hash

Example = tuple[Path, Scene]
BACKBONES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "resnext50_32x4d", "resnext101_32x8d")


def train_detector(
    *, images: Path, annotations: Path, out: Path, settings: DetectorTrainSettings, device: str, replace: bool = False
) -> dict[str, Any]:
    if out.suffix != ".safetensors" or out.is_dir():
        raise UserError(f"--out is {out}. Give the name of a file that ends in .safetensors.")
    start, where = time.perf_counter(), choose_device(device)
    reads = [annotations, Path(settings.backbone)]
    check_output(out, reads)
    _check_free(out, replace)
    held_out, training = _split(_pair(read_scenes(annotations), images), settings)
    if not all(any(scene.labels for _, scene in part) for part in (held_out, training)):
        raise UserError(
            f"{len(held_out + training)} of the images that {annotations} names are usable in {images}: too few with "
            "boxes to train on some and hold out others. Give the folder to which its file names are relative."
        )
    rules = Conventions(
        from_detectron=False,
        epsilon=1e-5,
        labels=sorted({label for _, scene in training for label in scene.labels}),
        proposals=300,
        short_side=settings.short_side,
        long_side=round(settings.short_side * 5 / 3),
        smallest_anchor=32 if settings.short_side >= 480 else 16,
    )
    with output_file(out, reads) as temporary:
        torch.manual_seed(settings.seed)
        model = _build(settings, rules, choose_dtype(settings.precision, where)).to(where)
        loss = _fit(model, training, rules, settings, where)
        state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
        for name in ("weight", "bias"):  # one copy for each class, as torchvision's own predictor has
            key = f"roi_heads.box_predictor.bbox_pred.{name}"
            state[key] = torch.cat([state[key]] * (len(rules.labels) + 1))
        save_file(state, temporary, {"conventions": json.dumps(dataclasses.asdict(rules))})
        _check_free(out, replace)  # another run may have finished meanwhile

    # Measured through the file and the code that `extract` uses.
    use = RegionSettings(detector="frcnn", file=str(out), precision=settings.precision)
    detector = regions.load(use, device, torch.get_num_threads())
    found = (detector.detect(open_image(path, rules.long_side)[0], np.zeros((0, 4))) for path, _ in held_out)
    ap50 = average_precision([(one.boxes, one.scores) for one in found], [scene.boxes for _, scene in held_out])
    say(next_step("extract", "--images", images, "--set", "regions.detector=frcnn", "--set", f"regions.file={out}"))
    return {
        "file": str(out),
        "images": len(training),
        "held_out": len(held_out),
        "classes": len(rules.labels),
        "loss": loss,
        "ap50": ap50,
        "seconds": time.perf_counter() - start,
    }


def _check_free(out: Path, replace: bool) -> None:
    if out.exists() and not replace:
        raise UserError(
            f"{out} exists already, and models that were trained on its features need it to read new images. "
            "Choose another --out, or add --replace to overwrite it."
        )


def _split(examples: list[Example], settings: DetectorTrainSettings) -> tuple[list[Example], list[Example]]:
    """Those that are held out, and those that train."""
    contents = [image_hash(path) for path, _ in examples]
    chosen = split.held_out(contents, settings.held_out, settings.seed) if len(set(contents)) > 1 else set()
    pairs = list(zip(examples, contents, strict=True))
    return [one for one, content in pairs if content in chosen], [
        one for one, content in pairs if content not in chosen
    ]


def average_precision(found: list[tuple[np.ndarray, np.ndarray]], truths: list[np.ndarray]) -> float:
    """Class-agnostic AP at IoU 0.5, over all recall levels. `found` has each image's boxes, best first, and scores."""
    results = []
    for (boxes, scores), truth in zip(found, truths, strict=True):
        free = np.ones(len(truth), bool)
        for overlaps, score in zip(box_iou(torch.tensor(boxes), torch.tensor(truth)).numpy(), scores, strict=True):
            if hit := bool((overlaps[free] >= 0.5).any()):
                free[np.where(free, overlaps, 0).argmax()] = False
            results.append((score, hit))
    hits = np.array([hit for _, hit in sorted(results, key=lambda result: -result[0])], bool)
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][hits].sum() / sum(map(len, truths)))


class Backbone(BackboneWithFPN):
    """Only this part runs in bf16: torchvision would give its anchors and boxes the precision of the maps."""

    dtype = torch.float32

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            levels = super().forward(x.contiguous(memory_format=torch.channels_last))
        return {name: level.float() for name, level in levels.items()}


class Predictor(nn.Module):
    """All classes share one box refinement: CLEVR's 96 would each learn theirs from a few examples."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.cls_score, self.bbox_pred = nn.Linear(width, classes), nn.Linear(width, 4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls_score(x), self.bbox_pred(x).repeat(1, self.cls_score.out_features)


def _build(settings: DetectorTrainSettings, rules: Conventions, dtype: torch.dtype) -> FasterRCNN:
    folder = hub_folder(settings.backbone, ["config.json", "model.safetensors"])
    weights = read_weights(folder / "model.safetensors")
    config = folder / "config.json"
    architecture = json.loads(config.read_bytes()).get("architecture") if config.exists() else None
    if architecture not in BACKBONES:
        raise UserError(f"train_detector.backbone must be a timm model whose config.json names one of {BACKBONES}.")
    resnet = torchvision.models.get_model(architecture, norm_layer=FrozenBatchNorm2d)
    widths = [resnet.fc.in_features >> halvings for halvings in (3, 2, 1, 0)]
    del resnet.fc
    resnet.load_state_dict(weights.matching(resnet.state_dict()))
    for layer in (resnet.conv1, resnet.layer1):  # edges and colours need no tuning, and cost the most
        layer.requires_grad_(False)
    backbone = Backbone(resnet, {f"layer{i + 1}": str(i) for i in range(4)}, widths, settings.pyramid_width)
    backbone.dtype = dtype
    return FasterRCNN(
        backbone.to(memory_format=torch.channels_last),
        min_size=rules.short_side,
        max_size=rules.long_side,
        rpn_anchor_generator=AnchorGenerator([(rules.smallest_anchor << level,) for level in range(5)], [RATIOS] * 5),
        rpn_pre_nms_top_n_train=rules.proposals_before_nms,
        rpn_post_nms_top_n_train=rules.proposals,
        box_head=TwoMLPHead(settings.pyramid_width * BINS**2, settings.fc_width),
        box_predictor=Predictor(settings.fc_width, len(rules.labels) + 1),
        box_batch_size_per_image=128,
    )


def _fit(
    model: FasterRCNN,
    examples: list[Example],
    rules: Conventions,
    settings: DetectorTrainSettings,
    device: torch.device,
) -> float:
    """Gives the last epoch's mean loss."""
    pretrained = [p for p in model.backbone.body.parameters() if p.requires_grad]
    new = [p for name, p in model.named_parameters() if not name.startswith("backbone.body.")]
    groups: list[dict] = [{"params": new}, {"params": pretrained, "lr": settings.learning_rate / 5}]
    optimiser = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
    starts = range(0, len(examples), settings.batch_size)
    steps = settings.epochs * len(starts)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) * 20 / steps, 1 - step / steps))
    chance, numbers = random.Random(settings.seed), {label: i + 1 for i, label in enumerate(rules.labels)}

    def read(path: Path, scene: Scene) -> tuple[Tensor, dict[str, Tensor]]:
        image = open_image(path, rules.long_side)[0]
        pixels, boxes = to_tensor(image), torch.tensor(scene.boxes)
        if chance.random() < 0.5:
            pixels, boxes[:, [0, 2]] = pixels.flip(-1), 1 - boxes[:, [2, 0]]
        labels = torch.tensor([numbers[label] for label in scene.labels], dtype=torch.long, device=device)
        return pixels.to(device), {"boxes": (boxes * torch.tensor(image.size * 2)).to(device), "labels": labels}

    with progress(total=steps, desc="Training the detector", unit="step") as bar:
        for _ in range(settings.epochs):
            order, losses = chance.sample(examples, len(examples)), []
            for first in starts:
                pixels, targets = zip(*(read(*one) for one in order[first : first + settings.batch_size]), strict=True)
                loss = torch.stack([*model(list(pixels), list(targets)).values()]).sum()
                losses.append(loss.item())
                if not math.isfinite(losses[-1]):
                    raise UserError("The loss is no longer finite. Lower train_detector.learning_rate.")
                loss.backward()
                nn.utils.clip_grad_norm_(new + pretrained, 10)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                bar.set_postfix(loss=np.mean(losses[-50:]), refresh=False)
                bar.update()
    return float(np.mean(losses))


def _pair(scenes: list[Scene], folder: Path) -> list[Example]:
    """Each scene with its image, which may have been converted to another format. Others are left out, and said."""
    files = find_images(folder)
    stems = {name.rpartition(".")[0]: path for name, path in files.items()}
    matches = match_names((scene.image for scene in scenes), files, folder)
    named = {given: files[name] for given, name in matches.found.items()}
    paths = [named.get(scene.image) or stems.get(scene.image.rpartition(".")[0]) for scene in scenes]
    if absent := [scene.image for path, scene in zip(paths, scenes, strict=True) if not path]:
        say(
            f"Leaving out {len(absent)} of {len(scenes)} annotated images, which are not in {folder}: "
            f"{dataclasses.replace(matches, missing=absent).describe_missing()}."
        )
    examples = []
    present = [(path, scene) for path, scene in zip(paths, scenes, strict=True) if path]
    for path, scene in progress(present, desc="Checking the images", delay=2):
        try:
            width, height = open_image(path, 64)[1]
        except UnreadableImage as error:
            say(f"{error} Leaving it out.")
            continue
        # A smaller copy is fine, since boxes are fractions. Another shape means another image, or another way up.
        if math.isclose(width * scene.size[1], height * scene.size[0], rel_tol=0.02):
            examples.append((path, scene))
        else:
            say(f"Leaving out {path}: upright it is {width}x{height}, but its boxes are for {scene.size}.")
    return examples
