"""`STORE/<stage>/manifest.json`: which record each image has, in which shard, and how it was made."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.shards import Contents

FORMAT = 2
MANIFEST = "manifest.json"


class DamagedManifest(UserError):
    pass


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Without a recipe, it says that the stage is off."""

    recipe: Recipe | None = None
    fingerprint: str = ""  # of all that shapes a result; empty for records that `extract` did not make
    after: str = ""  # the `digest` of the OCR that the records were made from
    images: dict[str, str] = field(default_factory=dict)  # name -> key
    shards: dict[str, Contents] = field(default_factory=dict)  # checksum -> what it holds
    artefacts: dict[str, str] = field(default_factory=dict)  # name -> the checksum of its shard; see `Store.artefacts`
    failures: dict[str, str] = field(default_factory=dict)  # name -> reason
    wordless: list[str] = field(default_factory=list)  # in `ocr`: the images in which no word was found
    unread: list[str] = field(default_factory=list)  # and those with text that the engine could not read

    @cached_property
    def digest(self) -> str:
        """Equal for two manifests that give the same images the same records."""
        parts = [self.images, self.shards, *([self.artefacts] if self.artefacts else [])]
        return fingerprint(parts) if self.recipe else ""

    @cached_property
    def places(self) -> dict[str, str]:
        """Key -> the checksum of its shard."""
        return {key: checksum for checksum, contents in self.shards.items() for key in contents}

    @property
    def checksums(self) -> list[str]:
        """Of all the stage's shards."""
        return [*self.shards, *self.artefacts.values()]

    def value_digest(self, name: str) -> str:
        """The hash of an image's record."""
        key = self.images[name]
        return self.shards[self.places[key]][key]

    def to_bytes(self) -> bytes:
        body = {name: getattr(self, name) for name in self.__dataclass_fields__}
        body["recipe"] = self.recipe and vars(self.recipe)
        header = {"format": FORMAT, "checksum": fingerprint(body)}
        return orjson.dumps(header | body, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_manifest(path: Path) -> Manifest | None:
    """None if there is no such file."""
    try:
        body = orjson.loads(path.read_bytes())
        if (version := body.pop("format")) > FORMAT:
            raise UserError(f"{path} has store format {version}, newer than this m4c reads ({FORMAT}). Upgrade m4c.")
        if body.pop("checksum") == fingerprint(body):
            body = _from_format_1(body) if version == 1 else body
            return Manifest(**body | {"recipe": body["recipe"] and Recipe(**body["recipe"])})
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise DamagedManifest(f"{path} is damaged. Run `m4c extract` again to repair it, or restore it (`dvc checkout`).")


def _from_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """Its one artefact, fc7, had a shard to itself too, but that was listed among the images' shards."""
    artefacts = {key: checksum for checksum, contents in body["shards"].items() for key in contents.keys() & {"fc7"}}
    shards = {checksum: contents for checksum, contents in body["shards"].items() if "fc7" not in contents}
    return body | {"shards": shards, "artefacts": artefacts}
