"""Stock SmolVLM, the ready model's baseline: transformers, its default 13 to 17 tiles, and a brief answer.

It runs in bfloat16 where the hardware has it. Emulated, that would be six times slower than float32.
"""

import copy
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps

from m4c.pipeline.base.device import choose_dtype
from m4c.pipeline.base.files import write_json

MODEL = "HuggingFaceTB/SmolVLM-500M-Instruct"
PROMPT = "{}\nGive a very brief answer."


class Stock:
    def __init__(self, device: str, name: str = MODEL) -> None:
        self.device, self.name = device, name

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        dtype = choose_dtype("auto", torch.device(self.device))
        model = AutoModelForImageTextToText.from_pretrained(self.name, dtype=dtype)
        return AutoProcessor.from_pretrained(self.name), model.eval().to(self.device)

    @torch.inference_mode()
    def answers(self, path: Path, questions: Sequence[str]) -> dict[str, str]:
        """The image is encoded and read once, for all its questions."""
        (processor, model), found, read = self.loaded, {}, None
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        for question in questions:
            content = [{"type": "image"}, {"type": "text", "text": PROMPT.format(question)}]
            prompt = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
            inputs = processor(text=prompt, images=[image], return_tensors="pt").to(self.device, model.dtype)
            ids, mask = inputs.pop("input_ids"), inputs.pop("attention_mask")
            if read is None:
                shared = int((ids[0] == model.config.image_token_id).nonzero()[-1]) + 2
                read = model.model(input_ids=ids[:, :shared], **inputs, use_cache=True).past_key_values
            written = model.generate(
                ids, attention_mask=mask, past_key_values=copy.deepcopy(read), max_new_tokens=64, do_sample=False
            )
            found[question] = processor.decode(written[0, ids.shape[1] :], skip_special_tokens=True).strip()
        return found

    def kept_answers(self, path: Path, questions: Sequence[str], kept: Path) -> dict[str, str]:
        """Those that the file `kept` lacks are computed and added to it. Like ours, they lose their final full stop."""
        found = json.loads(kept.read_bytes()) if kept.exists() else {}
        if missing := [question for question in questions if question not in found]:
            found |= self.answers(path, missing)
            write_json(kept, found)
        return {question: found[question].removesuffix(".") for question in questions}
