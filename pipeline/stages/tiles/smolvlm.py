"""Finds SmolVLM's files. The `tiles` stage runs its vision encoder, and the ready model its text decoder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import orjson

from m4c.pipeline.base.download import hub_folder
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import remembered_sha256

CONFIG, WEIGHTS, TOKENIZER = FILES = "config.json", "model.safetensors", "tokenizer.json"


@dataclass(frozen=True)
class SmolVlm:
    folder: Path
    config: dict[str, Any]

    @classmethod
    def find(cls, name: str) -> Self:
        """From a folder, or from Hugging Face, where it is downloaded once."""
        folder = hub_folder(name, list(FILES))
        try:
            config = orjson.loads((folder / CONFIG).read_bytes())
            whole = config["model_type"] == "idefics3" and all((folder / file).is_file() for file in FILES)
        except (OSError, ValueError, LookupError, TypeError):
            whole = False
        if not whole:
            raise UserError(
                f"tiles.model is {name}, which is not a SmolVLM model with {', '.join(FILES)}. "
                "Name HuggingFaceTB/SmolVLM-500M-Instruct, the 256M one, or a folder with a copy of either."
            )
        return cls(folder, config)

    @property
    def revision(self) -> str | None:
        """The commit on Hugging Face; None for a folder of the user's own."""
        return self.folder.name if self.folder.parent.name == "snapshots" else None

    def digests(self) -> dict[str, str]:
        return {"weights": remembered_sha256(self.folder / WEIGHTS), "config": remembered_sha256(self.folder / CONFIG)}

    def load(self) -> Any:
        """transformers' model, in the precision of its file. The import alone takes seconds."""
        from safetensors import SafetensorError
        from transformers import Idefics3ForConditionalGeneration

        try:
            return Idefics3ForConditionalGeneration.from_pretrained(self.folder).eval().requires_grad_(False)
        except SafetensorError as error:
            path = (self.folder / WEIGHTS).resolve()
            raise UserError(f"{path} is cut short or damaged ({error}). Delete it, and fetch it again.") from None
