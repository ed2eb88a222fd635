"""Our Faster R-CNN against MMF's way of running it: the X-101 at full size, with seeded random weights."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

from benchmarks.extract import photos
from benchmarks.plain_rcnn import FULL_SIZE, PlainRcnn
from benchmarks.timing import Options, Result, require, side_by_side
from m4c.pipeline.stages import regions
from m4c.pipeline.stages.images import open_image
from m4c.pipeline.stages.regions.settings import RegionSettings

WORDS = 12  # about as many as a TextVQA photo has


def run(options: Options) -> Result:
    plain, file = PlainRcnn(FULL_SIZE), options.scratch / "x101.safetensors"
    plain.randomise()
    save_file(plain.state_dict(), file)
    plain.to(options.device)
    detector = regions.load(RegionSettings(detector="frcnn", file=str(file)), options.device, torch.get_num_threads())
    images = [open_image(path)[0] for path in photos(options, 2 if options.device == "cpu" else 20)]
    corners = np.random.default_rng(0).uniform(0, 0.8, (WORDS, 2))
    words = np.hstack([corners, corners + np.array([0.15, 0.05])]).astype(np.float32)
    expected: list[tuple] = []

    def baseline(images: list[Image.Image]) -> None:
        expected[:] = [(*plain.objects(image), plain.words(image, words)) for image in images]

    def ours(images: list[Image.Image]) -> None:
        for image in images:
            detector.detect(image, words)

    for side in (baseline, ours):  # a strip is enough to page in the weights; a GPU also plans for each size
        side([images[0].resize((1333, 8))] if options.device == "cpu" else images)
    result = side_by_side(lambda: baseline(images), lambda: ours(images), rounds=1)

    # Random weights give near ties, which rounding reorders. So our features are taken at the baseline's boxes.
    cosines = []
    for image, (boxes, of_objects, of_words) in zip(images, expected, strict=True):
        found = detector.detect(image, np.vstack([boxes.numpy() / (image.size * 2), words])).word_appearance
        cosines.append(F.cosine_similarity(torch.tensor(found).float(), torch.cat([of_objects, of_words])).min().item())
    require(min(cosines) >= 0.999, f"a feature's cosine is {min(cosines)}")
    return result | {"images": len(images), "least_cosine": min(cosines)}
