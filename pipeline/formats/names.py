"""Matches the image names in a user's file to those of a folder or a store, wherever only one image can be meant."""

import os
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from rapidfuzz import process
from rapidfuzz.distance import Indel

from m4c.pipeline.formats.question import Question

NAMED_IN_MESSAGE = 10


@dataclass(frozen=True)
class Matches:
    found: dict[str, str]  # as the file spells it -> as the folder or store does
    missing: list[str]  # in the file's order
    known: Collection[str]

    def renamed(self, questions: Iterable[Question]) -> list[Question]:
        """Every question, with its image spelled as it was found. `Question.row` keeps the file's spelling."""
        return [
            q if self.found.get(q.image, q.image) == q.image else replace(q, image=self.found[q.image])
            for q in questions
        ]

    def describe_missing(self) -> str:
        """For a message: `'a.jpeg' (nearest: 'a.jpg'), ... and 12 more`."""
        described = [self._with_nearest(name) for name in self.missing[:NAMED_IN_MESSAGE]]
        more = len(self.missing) - len(described)
        return ", ".join(described) + (f" and {more:,} more" if more else "")

    def _with_nearest(self, name: str) -> str:
        file_name = _file_name(name)
        candidates = [known for known, its in self._file_names.items() if its == file_name]
        nearest = process.extractOne(name, candidates or self.known, scorer=Indel.normalized_similarity)
        return f"{name!r} (nearest: {nearest[0]!r})" if nearest else repr(name)

    @cached_property
    def _file_names(self) -> dict[str, str]:
        return {name: _file_name(name) for name in self.known}


def match_names(given: Iterable[str], known: Iterable[str], folder: Path | None = None) -> Matches:
    """Match each `given` name, which has forward slashes, to one of the `known` names, which lie below `folder`.

    A name may differ in its Unicode form (macOS writes é as e and an accent) and in letter case, and may begin with
    the path of the folder itself. A store does not say from which folder it was made, so there `folder` is None.
    """
    names, index = list(dict.fromkeys(given)), _Index(known)
    found = {name: match for name in names if (match := index.find(name))}
    found |= _below_a_folder([name for name in names if name not in found], index, folder, set(found.values()))
    return Matches(found, [name for name in names if name not in found], list(index.names))


class _Index:
    """Finds a name in its exact spelling first. The tables of other spellings are built only if one is needed."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = dict.fromkeys(names)

    def find(self, name: str) -> str | None:
        if name in self.names:
            return name
        alike = self._by_folded.get(_folded(name), [])
        if len(alike) > 1:
            alike = [known for known in alike if _composed(known) == _composed(name)]
        return alike[0] if len(alike) == 1 else None

    @cached_property
    def _by_folded(self) -> dict[str, list[str]]:
        table: dict[str, list[str]] = {}
        for name in self.names:
            table.setdefault(_folded(name), []).append(name)
        return table

    @cached_property
    def top_folders(self) -> set[str]:
        return {name.partition("/")[0] for name in self._by_folded if "/" in name}


def _below_a_folder(names: list[str], index: _Index, folder: Path | None, taken: set[str]) -> dict[str, str]:
    """Match the names that begin with the images' folder, such as `photos/a.jpg` and `/home/me/photos/a.jpg`."""
    by_folder: dict[str, dict[str, str]] = {}  # the last folder that was cut off -> the matches that this gives
    for name in names:
        parts = name.split("/")
        for cut in range(1, len(parts)):
            if match := index.find("/".join(parts[cut:])):
                by_folder.setdefault(_folded(parts[cut - 1]), {})[name] = match
                break
    if folder:
        own_names = {_folded(path.name) for path in (Path(os.path.abspath(folder)), folder.resolve())}
        matches = {name: match for own in own_names for name, match in by_folder.get(own, {}).items()}
        if not (matches or taken):  # the folder may have been renamed since the file was written
            matches = _of_likeliest_folder(by_folder, index)
        return {name: match for name, match in matches.items() if not _is_other_file(name, folder, match)}
    matches = _of_likeliest_folder(by_folder, index)
    # A file that names both `a.jpg` and `old/a.jpg` means two images.
    return {name: match for name, match in matches.items() if match not in taken or os.path.isabs(name)}


def _of_likeliest_folder(by_folder: dict[str, dict[str, str]], index: _Index) -> dict[str, str]:
    """Nothing matches where `train/1.jpg` and `val/1.jpg` could both be `1.jpg`."""
    counts = Counter({name: len(matches) for name, matches in by_folder.items() if name not in index.top_folders})
    if not counts:
        return {}
    [(likeliest, count)] = counts.most_common(1)
    return by_folder[likeliest] if count > 2 * (counts.total() - count) else {}


def _is_other_file(name: str, folder: Path, match: str) -> bool:
    """Whether the name, read from beside the folder, leads to a file that is not the match."""
    path = os.path.join(folder, os.pardir, name)
    try:
        return not os.path.samefile(path, os.path.join(folder, match))
    except OSError:
        return False


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _folded(name: str) -> str:
    return _composed(name).lower()


def _file_name(name: str) -> str:
    """Without its folders and its suffix."""
    return os.path.splitext(_folded(name.rpartition("/")[2]))[0]
