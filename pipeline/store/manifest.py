"""`STORE/<stage>/manifest.json`: which record each image has, in which shard, and how it was made."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import orjson

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import fingerprint
from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.shards import Contents

FORMAT = 1
MANIFEST = "manifest.json"
FC7 = "fc7"  # the key of the one record that belongs to the detector and not to an image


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
    failures: dict[str, str] = field(default_factory=dict)  # name -> reason

    @cached_property
    def digest(self) -> str:
        """Equal for two manifests that give the same images the same records."""
        return fingerprint([self.images, self.shards]) if self.recipe else ""

    @cached_property
    def places(self) -> dict[str, str]:
        """Key -> the checksum of its shard."""
        return {key: checksum for checksum, contents in self.shards.items() for key in contents}

    def value_digest(self, name: str) -> str:
        """The hash of an image's record."""
        key = self.images[name]
        return self.shards[self.places[key]][key]

    def to_bytes(self) -> bytes:
        body = {name: getattr(self, name) for name in self.__dataclass_fields__}
        body["recipe"] = self.recipe and vars(self.recipe)
        whole = {"format": FORMAT, "checksum": fingerprint(body)} | body
        return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_manifest(path: Path) -> Manifest | None:
    """None if there is no such file."""
    try:
        body = orjson.loads(path.read_bytes())
        if (version := body.pop("format")) > FORMAT:
            raise UserError(f"{path} has store format {version}, newer than this m4c reads ({FORMAT}). Upgrade m4c.")
        if body.pop("checksum") == fingerprint(body):
            return Manifest(**body | {"recipe": body["recipe"] and Recipe(**body["recipe"])})
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise DamagedManifest(f"{path} is damaged. Run `m4c extract` again to repair it, or restore it (`dvc checkout`).")
