"""The one way in which a command writes an output.

An output never takes the place of something that the command reads, nor of a file of a saved model or a store. It is
written under a temporary name and renamed, so a full disk or a kill leaves the old output whole. In a folder, only
files that m4c can prove it wrote are replaced or deleted. A link is replaced, and never written through.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import file_sha256, write_json, writing

Reads = Iterable[str | PathLike[str] | None]  # None, "" and names that are no local path are passed over

MODEL_FILES = ("config.json", "model.safetensors", "vocabulary.json", "tokenizer.json")
DRAFT, FINISHED = ".m4c-draft", ".m4c-finished"  # in an output folder: the next output, before and once it is whole
_claims: ContextVar[frozenset[Path]] = ContextVar("claims", default=frozenset())  # the folders that this thread holds


def check_output(path: Path, reads: Reads = ()) -> None:
    """Refuse to write the file `path`, if that would destroy an input, a saved model or a store.

    A folder among `reads` stands for all the files in it, unless it is a model or a store. So for a folder of photos,
    in which users may well keep their answers too, give the photos themselves.
    """
    if path.is_dir():
        raise UserError(f"{path} is a folder, and the output is a file. Name a file, such as one inside it.")
    if (path.exists() and not path.is_file()) or path.absolute().parent == Path("/dev"):
        raise UserError(f"{path} is a device or a pipe. Name an ordinary file.")
    for place in (path.absolute(), _real(path)):
        if place.name in MODEL_FILES and is_model(place.parent):
            raise UserError(f"{path} is a file of the saved model {place.parent}. Choose another file to write.")
        if (place.name == "manifest.json" or place.suffix == ".lmdb") and _is_store(place.parent.parent):
            raise UserError(f"{path} is a file of the store {place.parent.parent}. Choose another file to write.")
    _check_unread([path], reads)


@contextmanager
def output_file(path: Path, reads: Reads = ()) -> Iterator[Path]:
    """Yield an empty temporary file, which becomes `path` if the block ends well. Enter it before any long work."""
    check_output(path, reads)
    _make_folder(path.parent)
    with writing(path) as temporary:
        temporary.touch()
        if path.exists():  # a private file stays private
            temporary.chmod(path.stat().st_mode & 0o777 | 0o600)
        yield temporary


def check_folder(
    path: Path, names: Collection[str], reads: Reads = (), ours: Collection[str] = (), kind: str = "files"
) -> None:
    """Before any long work, refuse what `output_folder` would refuse once it is given files of these names."""
    if (path / FINISHED).exists():
        with claimed(path):
            _finish(path)
    _check_replacing(path, dict.fromkeys(names, ""), _written(path, kind) | set(ours), reads)


@contextmanager
def output_folder(path: Path, reads: Reads = (), ours: Collection[str] = (), kind: str = "files") -> Iterator[Path]:
    """Yield an empty temporary folder, whose files take the place of m4c's files in `path` if the block ends well.

    The user's own files in `path` stay, and so do m4c's files that the user has changed, and outputs of another
    `kind`. `ours` names further files, relative to `path`, that the caller has proved to be m4c's. Other processes
    are refused `path` during the block.
    """
    reads, draft, new_folder = list(reads), path / DRAFT, not path.exists()
    with claimed(path):
        _make_folder(path)
        check_folder(path, [], reads, ours, kind)
        shutil.rmtree(draft, ignore_errors=True)  # of a run that was killed
        draft.mkdir()
        try:
            yield draft
            new, old = {name: _signature(draft / name) for name in _files(draft)}, _written(path, kind) | set(ours)
            _check_replacing(path, new, old, reads)
            for name in new:
                _sync(draft / name)
            write_json(draft / _receipt(kind), {"files": new})
            write_json(draft / FINISHED, sorted(old - new.keys()))
            draft.rename(path / FINISHED)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if new_folder and not any(path.iterdir()):
                path.rmdir()
        _finish(path)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Refuse an output folder to other processes and threads. The folder need not exist, and is not made."""
    folder = _real(folder)
    if folder in _claims.get():
        yield
        return
    with ExitStack() as stack:
        beside = folder.parent / f".{folder.name}.m4c-lock"  # stands in for a folder that cannot be locked
        lockable = folder.is_dir() and not _is_store(folder)  # a store's readers lock its folder
        if not lockable or beside.exists():
            _make_folder(folder.parent)
            stack.enter_context(_flocked(beside, os.O_RDWR | os.O_CREAT, folder))
            stack.callback(beside.unlink, missing_ok=True)
        if lockable:
            stack.enter_context(_flocked(folder, os.O_RDONLY, folder))
        stack.callback(_claims.reset, _claims.set(_claims.get() | {folder}))
        yield


def published(folder: Path, name: str) -> Path:
    """Where to read a file of an output folder, even if a kill came between the renames of its files."""
    waiting = folder / FINISHED / name
    return waiting if waiting.exists() else folder / name


def is_ours(folder: Path, name: str, kind: str = "files") -> bool:
    """Whether `output_folder` wrote this file, and nobody has changed it."""
    return name in _written(folder, kind, only=name)


def is_model(folder: Path) -> bool:
    """One with a damaged config counts too: its weights may be all that is left."""
    return b'"m4c_format"' in _start(folder / MODEL_FILES[0]) or all((folder / n).exists() for n in MODEL_FILES[1:])


@contextmanager
def _flocked(path: Path, flags: int, folder: Path) -> Iterator[None]:
    """filelock cannot lock a folder, and a lock file inside it would become part of the output."""
    handle = os.open(path, flags, 0o666)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another run is writing {folder}. Wait for it to end, or choose another folder.") from None
        yield
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # closing would not do, as forked workers share the handle
        os.close(handle)


def _finish(folder: Path) -> None:
    """Move a whole output into place. This only renames, and can be taken up again after a kill."""
    finished = folder / FINISHED
    if finished.is_symlink() or not finished.is_dir():
        return
    if (outdated := finished / FINISHED).exists():
        for name in _present(folder, json.loads(outdated.read_bytes())):
            (folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()
        outdated.unlink()
    for name in _files(finished):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (finished / name).replace(folder / name)
    shutil.rmtree(finished)


def _receipt(kind: str) -> str:
    """The file in an output folder that holds the hash of each file that m4c wrote there."""
    return f".m4c-{kind}.json"


def _written(folder: Path, kind: str, only: str | None = None) -> set[str]:
    """The files that are still as the folder's receipt describes them."""
    try:
        listed = dict(json.loads((folder / _receipt(kind)).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    present = _present(folder, listed)
    return {name for name in present if only in (None, name) and _signature(folder / name) == listed[name]}


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the names that are files or links below the folder. A receipt may come from anyone."""
    root = _real(folder)
    files = (name for name in names if os.path.isfile(root / name) or os.path.islink(root / name))
    return [name for name in files if _real((root / name).parent).is_relative_to(root)]


def _files(folder: Path) -> list[str]:
    """The files and links below a folder. Links are not followed."""
    found = []
    for parent, folders, files in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        found += [Path(parent, name).relative_to(folder).as_posix() for name in files + links]
    return sorted(found)


def _signature(path: Path) -> str:
    """A link to a file counts as that file, since DVC may put one in the file's place."""
    return file_sha256(path) if path.is_file() else f"link to {os.readlink(path)}" if path.is_symlink() else ""


def _check_replacing(folder: Path, new: Mapping[str, str], old: set[str], reads: Reads) -> None:
    """`new` gives the signature of each file to come, where it is known. `old` are m4c's files in the folder."""
    _check_unread([folder / name for name in old | new.keys()], reads)
    for name in new.keys() - old:
        path = folder / name
        blocking = [folder / parent for parent in Path(name).parents if (folder / parent).is_file()]
        if os.path.lexists(path) and not (new[name] and _signature(path) == new[name]):
            blocking.append(path)
        if blocking:
            raise UserError(
                f"{blocking[0]} would be overwritten, but m4c did not write it, or it has been changed since. "
                "Move it, or choose another folder."
            )


def _check_unread(paths: Iterable[Path], reads: Reads) -> None:
    existing = {_inode(path): path for path in paths if path.exists()}
    if not existing:
        return
    for read in (Path(read).expanduser() for read in ["params.yaml", *reads] if read):
        if not read.is_dir():
            hit = existing.get(_inode(read)) if read.exists() else None
        elif is_model(read):
            hit = next(filter(None, (existing.get(_inode(read / n)) for n in MODEL_FILES if (read / n).exists())), None)
        else:
            inside = (path for path in existing.values() if _real(path).is_relative_to(_real(read)))
            hit = None if _is_store(read) else next(inside, None)
        if hit:
            raise UserError(
                f"{hit} would be overwritten, but this command reads {read}. Choose another place to write."
            )


def _is_store(folder: Path) -> bool:
    return any(b'"checksum"' in _start(manifest) for manifest in folder.glob("*/manifest.json"))


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(200)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise UserError(f"Cannot make the folder {folder}, because a file is in the way. Choose another.") from None


def _sync(path: Path) -> None:
    if not path.is_symlink():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _inode(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises for a link that points to itself
