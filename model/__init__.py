"""Features in, answers out.

from m4c.model import Model

model = Model.load("runs/model")
print(model.ask("photo.jpg", "what does the sign say?").answer)
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from m4c.model.answering.answer import Answer, Word
    from m4c.model.answering.api import Model, Photo
    from m4c.model.data.examples import StoreDataset

__all__ = ["Answer", "Model", "Photo", "StoreDataset", "Word"]
_HOMES = {
    "Answer": "answering.answer",
    "Word": "answering.answer",
    "Model": "answering.api",
    "Photo": "answering.api",
    "StoreDataset": "data.examples",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands that need no PyTorch do not wait for it."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"m4c.model.{_HOMES[name]}"), name)
