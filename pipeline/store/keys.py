"""What names a record: the content that it was computed from."""

from pathlib import Path
from typing import NamedTuple

from m4c.pipeline.base.files import file_sha256

HASH_LENGTH = 32


def image_hash(path: Path) -> str:
    """The hash by which stores and the cache know an image file."""
    return file_sha256(path)[:HASH_LENGTH]


class ResultKey(NamedTuple):
    """Names a result among those of one stage and fingerprint. The keys of one image sort alike in every stage."""

    image: str = ""  # its `image_hash`; empty without an image file
    degrees: int = 0  # by which it was turned, counter-clockwise
    text: str = ""  # the hash of the words that the stage was given: an imported row, or the stored OCR

    def __str__(self) -> str:
        return f"{self.image}-{self.degrees}-{self.text}"

    @classmethod
    def parse(cls, key: str) -> "ResultKey":
        """`write_store` only numbers its records, so their keys say nothing."""
        if key.isdigit():
            return cls()
        image, degrees, text = key.split("-")
        return cls(image, int(degrees), text)
