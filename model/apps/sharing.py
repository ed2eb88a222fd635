"""A page is made to be passed on, so it says nothing of the folders on the machine that made it."""

import re
from os import PathLike, fspath
from pathlib import Path

from m4c.pipeline.base.errors import UserError

# Quoted paths may hold spaces. Others end at the first one.
FOLDERS = re.compile(r"""(?<=['"])(?:~|[A-Za-z]:)?/[^'"]*/|(?<![\w:/.])(?:~|[A-Za-z]:)?/(?:[^\s/'"]+/)+""")


def short_path(path: str | PathLike[str]) -> str:
    """The last part of a path that does not lie below the current folder."""
    text = fspath(path)
    return text.rstrip("/").rpartition("/")[2] if re.match(r"/|~|\.\./|[A-Za-z]:/", text) else text


def without_folders(message: str) -> str:
    return FOLDERS.sub("", message)


def check_name(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"A report is an HTML file, and {out} is not named like one. End --out with .html.")
