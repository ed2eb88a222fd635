"""Chooses an R-CNN's objects among its proposals."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou, nms

OVERLAP = 0.5  # a box that overlaps a better one by more than this is dropped


def best_per_class(boxes: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The paper's rule: the `count` best boxes, and each one's best score among the classes whose NMS it survives.

    All classes share the boxes, so overlaps are computed once, as bits, and every class's NMS advances in step:
    its best box first, then its second best. `scores` is [boxes, classes], without the background.
    """
    overlaps = np.packbits((box_iou(boxes, boxes) > OVERLAP).cpu().numpy(), axis=1, bitorder="little")
    ranked, order = (part.T.cpu().numpy() for part in scores.T.contiguous().sort(descending=True, stable=True))
    classes = np.arange(scores.shape[1])
    suppressed = np.zeros((len(classes), overlaps.shape[1]), np.uint8)  # [classes, one bit a box]
    confidence = np.zeros(len(boxes), np.float32)
    count = min(count, len(boxes))
    for score, box in zip(ranked, order, strict=True):  # [classes] each
        # Scores only fall from here on, so a class that can no longer place a box among the best is finished.
        classes = classes[score[classes] >= np.partition(confidence, -count)[-count]]
        if not len(classes):
            break
        kept = classes[(suppressed[classes, box[classes] // 8] >> (box[classes] % 8)) & 1 == 0]
        np.maximum.at(confidence, box[kept], score[kept])
        suppressed[kept] |= overlaps[box[kept]]
    best = np.argsort(-confidence, kind="stable")[:count]
    return torch.from_numpy(best).to(boxes.device), torch.from_numpy(confidence[best]).to(boxes.device)


def best_distinct(boxes: Tensor, scores: Tensor, size: tuple[int, int], count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, classes and scores of the `count` best objects, each of which appears once, whatever its class.

    `boxes` is [proposals, classes or 1, 4], refined for each class. `scores` is [proposals, classes], without the
    background. A box scores its chance of being any object, so that doubt between two classes does not lose it.
    """
    classes, chance = scores.argmax(-1), scores.sum(-1).clamp(max=1)
    boxes = boxes.expand(-1, scores.shape[1], -1)[torch.arange(len(boxes), device=boxes.device), classes]
    boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(size * 2))
    best = nms(boxes, chance, OVERLAP)[:count]
    return boxes[best], classes[best], chance[best]
