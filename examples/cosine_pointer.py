"""A network of your own: M4C with one block changed. Its pointer compares directions, whatever their lengths.

m4c init . --set model.network=cosine_pointer:CosineM4C
dvc exp run -S model.options.sharpness=20
"""

import torch
from torch import Tensor

from m4c.model.networks.m4c.decoder import Pointer
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.network import Assets
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.settings import Section


class CosinePointer(Pointer):
    sharpness = 1.0

    def match(self, states: Tensor, keys: Tensor) -> Tensor:
        """states [samples, steps, width] and keys [samples, words, width] give [samples, steps, words]."""
        return self.sharpness * torch.cosine_similarity(self.query(states)[:, :, None], keys[:, None], dim=3).float()


class CosineM4C(M4C):
    class Options(Section):
        sharpness: float = 10
        """What the cosine is multiplied by."""

    def __init__(self, settings: ModelSettings, assets: Assets) -> None:
        super().__init__(settings, assets)
        self.pointer = CosinePointer(self.width, settings.m4c)
        self.pointer.sharpness = self.options.sharpness
