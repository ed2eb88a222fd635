"""Finds a public data set's files in the user's folder, or else downloads them."""

import filecmp
import os
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from m4c.pipeline.base.download import cached_download
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.datasets.settings import PREPARED


class Source:
    """Files are found by name at any depth, so archives may be unpacked anywhere below the folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._files: dict[str, list[str]] = defaultdict(list)
        if folder and not Path(folder).expanduser().is_dir():
            raise UserError(f"data.source is {folder}, which is not a folder. Name the one with the data set's files.")
        prepared = PREPARED.absolute()
        for parent, below, names in os.walk(Path(folder).expanduser().absolute(), followlinks=True) if folder else ():
            below[:] = [name for name in below if Path(parent, name) != prepared]  # our own copies are no source
            for name in names:
                self._files[name].append(f"{Path(parent).as_posix()}/{name}")

    def find(self, name: str) -> Path | None:
        """The file whose path ends with `name`."""
        found = sorted(path for path in self._files.get(name.rpartition("/")[2], ()) if path.endswith(f"/{name}"))
        if other := next((path for path in found[1:] if not filecmp.cmp(found[0], path, shallow=False)), None):
            raise UserError(f"Which is {name}: {found[0]} or {other}? Move the other out of data.source.")
        return Path(found[0]) if found else None

    def get(self, name: str, url: str = "", sha256: str | None = None) -> Path:
        if path := self.find(name):
            return path
        if url:
            return cached_download(url, sha256)
        remedy = f"unpack it in {self.folder}" if self.folder else "set data.source to the folder that holds it"
        raise UserError(f"{name} is needed, and cannot be downloaded. Fetch it from the data set's site, and {remedy}.")

    def copy_images(self, names: Collection[str], images: Path) -> set[str]:
        """Gives those that are not here. They are copied, since DVC would make linked originals read-only."""
        missing = set()
        for name in tqdm(sorted(names), "images", delay=1):
            if path := self.find(name):
                shutil.copyfile(path, place_image(images, name))
            else:
                missing.add(name)
        return missing


def unzip_images(archive: Path, names: Collection[str], images: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as opened:
            wanted = [member for member in opened.namelist() if PurePosixPath(member).name in names]
            for member in tqdm(wanted, archive.name, delay=1):
                with opened.open(member) as packed, place_image(images, PurePosixPath(member).name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
    except zipfile.BadZipFile as error:
        raise UserError(f"{archive} is damaged or cut short ({error}). Fetch it again.") from None


def place_image(images: Path, name: str) -> Path:
    """Where an image goes. A name comes from a downloaded file, and must not lead out of the folder."""
    if Path(name).anchor or ".." in Path(name).parts:
        raise UserError(f"The data set names an image outside its folder: {name}. Fetch its questions again.")
    (images / name).parent.mkdir(parents=True, exist_ok=True)
    return images / name
