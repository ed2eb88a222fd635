"""python -m benchmarks.plain_extract IMAGES OUT DEVICE

The default models as one would first script them: one process, float32, and a second backbone pass for the words.
Images get the size that `extract` gives them. Prints the seconds that the loop took.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from rapidocr import RapidOCR
from torch import Tensor
from torchvision.ops import box_convert, roi_align
from torchvision.transforms.functional import normalize, to_tensor
from transformers import DetrForObjectDetection

from m4c.pipeline.stages import words
from m4c.pipeline.stages.ocr import rapid
from m4c.pipeline.stages.ocr.settings import OcrSettings
from m4c.pipeline.stages.quiet import no_telemetry
from m4c.pipeline.stages.regions.sources import DETR
from m4c.pipeline.stages.words.settings import WordSettings


@torch.inference_mode()
def main(images: Path, out: Path, device: str) -> None:
    files = rapid.weights(OcrSettings()).values()  # named, so that it downloads nothing
    params = {f"{step}.model_path": str(file) for step, file in zip(("Det", "Rec", "Cls"), files, strict=True)}
    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": torch.get_num_threads()}
    with no_telemetry():
        reader = RapidOCR(params=params | threads | {"Global.log_level": "error"})
    detr: Any = DetrForObjectDetection.from_pretrained(DETR, local_files_only=True)
    backbone = next(module for module in detr.to(device).eval().modules() if hasattr(module, "layer4"))
    maps: dict[str, Tensor] = {}
    strides = {"maxpool": 4, "layer1": 4, "layer2": 8, "layer3": 16, "layer4": 32}
    for name in strides:
        getattr(backbone, name).register_forward_hook(lambda _, __, output, name=name: maps.update({name: output}))
    embedder = words.load(WordSettings())

    def pool(name: str, boxes: Tensor) -> Tensor:
        cells = (boxes.to(device) - 0.5) / strides[name] + 0.5
        return roi_align(maps[name], [cells], 7, sampling_ratio=2, aligned=True).mean((2, 3)).cpu()

    start = time.perf_counter()
    for path in sorted(images.iterdir()):
        lines: Any = reader(path, return_word_box=True)
        found = [word for line in lines.word_results for word in line] if getattr(lines, "txts", None) else []
        tokens = [text for text, _, _ in found]
        corners = torch.tensor([corners for _, _, corners in found], dtype=torch.float32).view(-1, 4, 2)

        image = Image.open(path).convert("RGB")
        scale = min(1, 800 / min(image.size), 1333 / max(image.size))
        image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.BILINEAR)
        pixels = normalize(to_tensor(image), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])[None].to(device)
        output = detr(pixels)
        boxes = box_convert(output.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1).cpu()
        scores = output.logits[0].softmax(-1)[:, :-1].amax(-1).cpu()
        appearance = pool("layer4", boxes * torch.tensor(image.size * 2))

        backbone(pixels)
        word_boxes = torch.cat([corners.amin(1), corners.amax(1)], -1) * scale
        word_appearance = torch.cat([F.normalize(pool(name, word_boxes)) for name in list(strides)[:-1]], -1)
        arrays = {"boxes": boxes, "scores": scores, "appearance": appearance, "word_appearance": word_appearance}
        np.savez(
            out / f"{path.name}.npz",
            tokens=tokens,
            confidences=[sure for _, sure, _ in found],
            **arrays | vars(embedder.embed(tokens)),
        )
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
