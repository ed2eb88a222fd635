"""`ask`: questions about one image, from the shell."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from m4c.model.answering.api import Model
from m4c.model.params import Params
from m4c.pipeline.base.errors import say
from m4c.pipeline.base.outputs import check_output
from m4c.pipeline.project.paths import READY
from m4c.pipeline.stages.ocr.unread import unread_note


def ask(params: Params, model: str, image: Path, questions: Sequence[str], draw: Path | None) -> list[dict[str, Any]]:
    if draw:
        check_output(draw, [image, model])
    photo = Model.from_settings(model, params).read(image)
    if (ocr := photo.record.ocr) and (ocr.unread or not ocr.tokens):
        say(unread_note("this image") if ocr.unread else "No word was found in this image.")
        if ocr.unread and model != READY:
            say("A trained model keeps its own engine, so use those settings with --model ready, or train with them.")
    answers = photo.ask(list(questions))
    if draw:
        from m4c.model.drawing import save_drawing  # which loads matplotlib, for its fonts

        save_drawing(image, answers, draw)
    return [answer.as_json() | {"model": model} for answer in answers]
