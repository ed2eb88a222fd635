"""Gathers images' features into tables. This is the only part of batching that touches the large arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from m4c.model.networks.batch import map_tensors, tensors_of
from m4c.model.networks.m4c.batches.batch import Features, Tables
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.settings import ModelSettings
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store.records import Record

CHUNK = 128  # images that are copied to the device at a time
Columns = dict[str, np.ndarray]  # by the names of `Features`


class Span(NamedTuple):
    """One image's rows in the tables."""

    objects: range
    words: Sequence[int]


@dataclass(frozen=True)
class Gatherer:
    settings: ModelSettings
    sizes: Sizes

    @property
    def most_words(self) -> int | None:
        return None if self.settings.m4c.uncut else self.settings.max_ocr

    def spans(self, records: Iterable[Record]) -> list[Span]:
        """Where each record's rows will lie."""
        spans, objects, words = [], range(0), range(0)
        for record in records:
            found = len(record.regions.boxes) if record.regions and self.sizes.objects else 0
            read = len(record.ocr.tokens[: self.most_words]) if record.ocr else 0
            objects = range(objects.stop, objects.stop + min(found, self.settings.max_objects))
            words = range(words.stop, words.stop + read)
            spans.append(Span(objects, words))
        return spans

    def tables(self, records: Sequence[Record]) -> Tables:
        return Tables(
            objects=_join([self._objects(record) for record in records], self.settings.max_objects),
            words=_join([self._words(record) for record in records], self.most_words),
        )

    def hold(
        self, read: Callable[[int], Record], images: int, device: torch.device, room: float
    ) -> tuple[Tables, list[Span]] | None:
        """The tables of all those images on the device, unless they take more than `room` bytes."""
        spans, first = self.spans(map(read, range(images))), self.tables([read(0)])
        objects, words = spans[-1].objects.stop, sum(len(span.words) for span in spans)

        def allocate(device: torch.device | str) -> Tables:
            return Tables(
                map_tensors(lambda like: like.new_empty(objects, like.shape[1], device=device), first.objects),
                map_tensors(lambda like: like.new_empty(words, like.shape[1], device=device), first.words),
            )

        if sum(column.nbytes for column in tensors_of(allocate("meta"))) > room:
            return None
        tables = allocate(device)
        for start in range(0, images, CHUNK):
            chunk = self.tables([read(image) for image in range(start, min(start + CHUNK, images))])
            firsts = (spans[start].objects.start, sum(len(span.words) for span in spans[:start]))
            for whole, part, row in zip(vars(tables).values(), vars(chunk).values(), firsts, strict=True):
                for column, piece in zip(tensors_of(whole), tensors_of(part), strict=True):
                    column[row : row + len(piece)] = piece
        return tables, spans

    def _objects(self, record: Record) -> Columns:
        regions = record.regions
        return {"boxes": regions.boxes, "appearance": regions.appearance} if regions and self.sizes.objects else {}

    def _words(self, record: Record) -> Columns:
        sizes, ocr, regions, words = self.sizes, record.ocr, record.regions, record.words
        stored = {
            "boxes": (4 * sizes.boxes, ocr and ocr.boxes),
            "appearance": (sizes.word_appearance, regions and regions.word_appearance),
            "fasttext": (sizes.fasttext, words and words.fasttext),
            "phoc": (sizes.phoc, words and words.phoc),
            "extra": (sizes.extra, words and words.extra),
        }
        columns = {}
        for name, (width, array) in stored.items():
            if width and name in ("boxes", "extra") and not (ocr and ocr.tokens):  # no words, so perhaps no array
                columns[name] = np.zeros((0, width), np.float32)
            elif width and isinstance(array, np.ndarray):
                columns[name] = array
            elif width and name == "boxes":
                raise UserError("This model uses the words' boxes, but some of these words were imported without any.")
            elif width:
                raise UserError(f"This model uses the words' {name} features. Extract with the model's own settings.")
        return columns


def _join(images: list[Columns], limit: int | None) -> Features:
    joined = {name: np.concatenate([columns[name][:limit] for columns in images]) for name in images[0]}
    return Features(**{name: torch.from_numpy(array) for name, array in joined.items()})
