"""Pads questions and regions to the longest in their batch, and makes the targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from m4c.model.networks.classifiers.answers import Form, answer_worth, form_for, own_form
from m4c.model.networks.network import Assets, Batch, Example
from m4c.model.networks.settings import ModelSettings
from m4c.model.scoring.normalise import normalise
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Regions

UNKNOWN = 1


@dataclass
class ClassifierBatcher:
    settings: ModelSettings
    assets: Assets
    vote_shares: bool = False

    def __post_init__(self) -> None:
        self.columns: dict[Form, dict[str, int]] = {
            form_of: {form_of(answer): column for column, answer in enumerate(self.assets.vocabulary)}
            for form_of in (normalise, own_form)
        }

    def __call__(self, examples: Sequence[Example], rng: np.random.Generator | None) -> Batch:
        ids = (self.assets.tokenizer.encode(example.question.text).ids for example in examples)
        words, word_mask = pad([np.array(row[: self.settings.max_question] or [UNKNOWN], np.int64) for row in ids])
        batch: Batch = {"words": words, "word_mask": word_mask}  # [B, T]
        if self.assets.sizes["appearance"]:
            regions, most = [self.regions(example) for example in examples], self.settings.max_objects
            batch["appearance"], mask = pad([each.appearance[:most] for each in regions])  # [B, N, width] float16
            batch["boxes"], _ = pad([each.boxes[:most] for each in regions])  # [B, N, 4]
            mask[:, 0] = True  # an image without objects has one blank region, so that there is something to attend to
            batch["region_mask"] = mask  # [B, N]
        if rng is not None:
            batch |= {"targets": torch.from_numpy(self.targets(examples)), "count": len(examples)}
        return batch

    def regions(self, example: Example) -> Regions:
        regions, width = example.record.regions, self.assets.sizes["appearance"]
        if regions is None or regions.appearance.shape[1] != width:
            raise UserError(
                f"This model needs regions that are {width} wide, and {example.question.image} has none such. "
                "Use features from the detector that it was trained with."
            )
        return regions

    def targets(self, examples: Sequence[Example]) -> np.ndarray:
        targets = np.zeros((len(examples), len(self.assets.vocabulary)), np.float32)
        for row, example in zip(targets, examples, strict=True):
            form_of = form_for([example.question])
            for form, worth in answer_worth(example.question.answers, self.vote_shares, form_of).items():
                if form in self.columns[form_of]:
                    row[self.columns[form_of][form]] = worth
        return targets


def pad(arrays: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Stack arrays of unequal lengths, with zeros after each, into at least one slot. Also gives the mask."""
    lengths = np.array([len(array) for array in arrays])
    padded = np.zeros((len(arrays), max(1, lengths.max()), *arrays[0].shape[1:]), arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(padded), torch.from_numpy(np.arange(padded.shape[1]) < lengths[:, None])
