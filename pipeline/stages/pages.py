"""One image file, of one page or many, as the stages see it."""

import math
from functools import cached_property

from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.stages.images import ImageSource, count_pages, open_image

# Stages that need no more than this share one decoding, yet neither's pixels depend on the other's settings.
SHARED_SIDE = 2000
NEAR_ENOUGH = 0.97  # half of a phone's 4032 pixels will do for 2048
SHARP_PIXELS = 12_000_000  # enough for the smallest print on a sheet; a JPEG of four times this is read at half size

Page = tuple[Image.Image, tuple[int, int]]  # upright RGB pixels, and the page's true size


class Document:
    """Pages are decoded when first needed, then turned by `degrees` counter-clockwise. Only the last one is kept."""

    def __init__(self, source: ImageSource, degrees: int = 0) -> None:
        self.source, self.degrees = source, degrees
        self._decoded: dict[tuple[int, int], Page] = {}

    @cached_property
    def page_count(self) -> int:
        return count_pages(self.source)

    def open(self, page: int = 1, max_side: int = 0) -> Page:
        """A large JPEG comes smaller than its true size, but its long side is at least about `max_side`."""
        if not 1 <= page <= self.page_count:
            raise UserError(f"There is no page {page}: the pages go from 1 to {self.page_count}.")
        image, size = self._decode(page, SHARED_SIDE)
        side = int(max_side * NEAR_ENOUGH)
        if max(image.size) < min(side, max(size)):
            return self._decode(page, side)
        return image, size

    def open_sharp(self, page: int = 1) -> Page:
        """With all the detail that reading small print needs."""
        size = self.open(page)[1]
        return self.open(page, round(max(size) * min(1, math.sqrt(SHARP_PIXELS / math.prod(size)))))

    def _decode(self, page: int, side: int) -> Page:
        self._decoded = kept = {key: value for key, value in self._decoded.items() if key[0] == page}
        if (page, side) not in kept:
            image, size = open_image(self.source, side, page)
            if self.degrees:
                image, size = image.rotate(self.degrees, expand=True), size[::-1] if self.degrees % 180 else size
            kept[page, side] = image, size
        return kept[page, side]
