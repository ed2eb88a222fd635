"""Any detectron2 R-CNN: fc6 of objects and of words, from one backbone pass."""

import math
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.regions.checkpoint import read_weights
from m4c.pipeline.stages.regions.pooling import pack
from m4c.pipeline.stages.regions.resnet import same_on_any_threads
from m4c.pipeline.stages.regions.selection import best_distinct
from m4c.pipeline.stages.regions.settings import RegionSettings
from m4c.pipeline.stages.regions.sources import detectron2_configs, weights_file
from m4c.pipeline.store.records import Regions


class Detectron2:
    def __init__(self, settings: RegionSettings, device: torch.device, dtype: torch.dtype) -> None:
        self.config, self.model = build(settings, device)
        from detectron2.data import MetadataCatalog

        weights = read_weights(weights_file(settings))
        wanted = self.model.state_dict()
        # A deeper backbone holds every tensor of a shallower one. Other extras are heads that are not needed here.
        for name in weights:
            if name.startswith("backbone.") and name.endswith(".weight") and name not in wanted:
                raise weights.refusal(f"has {name}, for which its config has no place")
        self.model.load_state_dict(weights.matching(wanted))
        self.model.eval().requires_grad_(False).backbone.to(memory_format=torch.channels_last)
        same_on_any_threads(self.model)
        self.settings, self.device, self.dtype = settings, device, dtype

        heads = self.model.roi_heads
        self.predictor = heads.box_predictor
        self.head: Any = getattr(heads, "box_head", None)  # C4 models have none
        if hasattr(heads, "num_cascade_stages"):  # a cascade's first stage is a whole R-CNN
            self.predictor, self.head = heads.box_predictor[0], heads.box_head[0]
        self.tail: Any = nn.Sequential()  # what lies between the stored features and the predictor: fc7 and its ReLU
        if self.head is not None and len(self.head.fcs) > 1:
            layers = list(self.head)
            self.head, self.tail = nn.Sequential(*layers[:-2]), nn.Sequential(*layers[-2:])

        classes = self.config.MODEL.ROI_HEADS.NUM_CLASSES
        names = [MetadataCatalog.get(name).get("thing_classes", []) for name in self.config.DATASETS.TRAIN]
        self.labels = names[0] if names and len(names[0]) == classes else [str(number) for number in range(classes)]

    def artefacts(self) -> dict[str, dict[str, np.ndarray]]:
        if not self.tail:
            return {}
        return {"fc7": {name: tensor.cpu().numpy() for name, tensor in self.tail[0].state_dict().items()}}

    @torch.inference_mode()
    def detect(self, image: Image.Image, word_boxes: np.ndarray) -> Regions:
        pixels = self.prepare(image)
        size = (pixels.shape[-1], pixels.shape[-2])
        batch = self.model.preprocess_image([{"image": pixels}])
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            maps = self.model.backbone(batch.tensor.contiguous(memory_format=torch.channels_last))
        maps = {name: features.to(torch.float32).contiguous() for name, features in maps.items()}
        proposals = self.model.proposal_generator(batch, maps)[0]
        predictions = self.predictor(self.tail(self.features(maps, proposals[0].proposal_boxes.tensor)))
        scores = self.predictor.predict_probs(predictions, proposals)[0][:, :-1]  # the last class is the background
        refined = self.predictor.predict_boxes(predictions, proposals)[0].unflatten(1, (-1, 4))
        boxes, classes, confidence = best_distinct(refined, scores, size, self.settings.max_objects)

        extent = boxes.new_tensor(size * 2)
        words = torch.tensor(word_boxes, dtype=torch.float32, device=self.device) * extent
        words[:, 2:] = words[:, 2:].maximum(words[:, :2] + 1)  # detectron2 pools nothing from a flat box
        features = self.features(maps, torch.cat([boxes, words]))
        last = self.config.MODEL.ROI_HEADS.IN_FEATURES[-1]
        stride = self.model.backbone.output_shape()[last].stride
        return pack(
            boxes=boxes / extent,
            labels=[self.labels[number] for number in classes.tolist()],
            scores=confidence,
            appearance=features[: len(boxes)],
            word_appearance=features[len(boxes) :],
            size=image.size,
            last_map=maps[last][..., : math.ceil(size[1] / stride), : math.ceil(size[0] / stride)],
            grid=self.settings.grid,
        )

    def prepare(self, image: Image.Image) -> Tensor:
        """The resized image as [3, height, width], from 0 to 255, in the config's channel order."""
        wanted = self.config.INPUT
        scale = min((wanted.MIN_SIZE_TEST or min(image.size)) / min(image.size), wanted.MAX_SIZE_TEST / max(image.size))
        width, height = (max(1, int(side * scale + 0.5)) for side in image.size)
        pixels = torch.from_numpy(np.array(image.resize((width, height), Image.Resampling.BILINEAR)))
        return (pixels.flip(-1) if wanted.FORMAT == "BGR" else pixels).permute(2, 0, 1).float()

    def features(self, maps: dict[str, Tensor], boxes: Tensor) -> Tensor:
        """fc6 after its ReLU; for a C4 model, which has no fc6, the mean of its last stage."""
        from detectron2.structures import Boxes

        heads = self.model.roi_heads
        levels = [maps[name] for name in self.config.MODEL.ROI_HEADS.IN_FEATURES]
        if self.head is None:
            return heads.res5(heads.pooler(levels, [Boxes(boxes)])).mean((2, 3))
        return self.head(heads.box_pooler(levels, [Boxes(boxes)])).flatten(1)


def build(settings: RegionSettings, device: torch.device) -> tuple[Any, Any]:
    """The config with our settings applied, and its model, with the parts that give boxes only."""
    path = detectron2_configs(settings)[0]  # before any import, since it says how to install detectron2
    from detectron2.config import get_cfg
    from detectron2.modeling import build_model
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)  # iopath's telemetry
    config = get_cfg()
    config.set_new_allowed(True)  # grid-feats adds an attribute head, which features do not need
    try:
        config.merge_from_file(str(path), allow_unsafe=False)
        model = config.MODEL
        for head in (model.ROI_HEADS, model.ROI_BOX_HEAD):
            head.NAME = head.NAME.removeprefix("Attribute")
        model.DEVICE, model.MASK_ON, model.KEYPOINT_ON = str(device), False, False
        model.RPN.PRE_NMS_TOPK_TEST = settings.proposals_before_nms or model.RPN.PRE_NMS_TOPK_TEST
        model.RPN.POST_NMS_TOPK_TEST = settings.proposals or model.RPN.POST_NMS_TOPK_TEST
        config.INPUT.MIN_SIZE_TEST = settings.short_side or config.INPUT.MIN_SIZE_TEST
        config.INPUT.MAX_SIZE_TEST = settings.long_side or config.INPUT.MAX_SIZE_TEST
        network = build_model(config)
    except (AssertionError, KeyError, ValueError) as error:
        raise UserError(f"detectron2 cannot build {path}: {error}\nCorrect it, or set regions.config.") from None
    if not hasattr(network, "roi_heads") or model.PROPOSAL_GENERATOR.NAME != "RPN":
        raise UserError(f"{path} is not an R-CNN that proposes its own upright boxes. Set regions.config to one.")
    return config, network
