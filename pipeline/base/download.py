"""Downloads that show progress, resume, and appear under their name only once they are whole."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import orjson
import requests
from filelock import FileLock
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential
from tqdm import tqdm

from m4c.pipeline.base.cache import cache_entry
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir, file_sha256, fingerprint, remembered_sha256, write_json

ATTEMPTS = 4  # in a row without getting any further
PAUSE = 1.0  # seconds before the second attempt; it doubles for each further one
TIMEOUT = 30  # seconds of silence

_HUB_LOCK = threading.Lock()


class DeadLink(UserError):
    """The server answered that it has no such file, so another attempt would not help."""


def download(url: str, target: Path, sha256: str | None = None, *, progress: bool = True) -> Path:
    """Fetch `url` to `target`, unless it is there. A file put there by hand counts, if its checksum is right."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{target.name}.lock")):
            if not target.exists():
                _fetch(url, target, sha256, progress)
    elif sha256 and remembered_sha256(target) != sha256:
        raise UserError(f"{target} does not have the checksum of {url}. Delete it, and it is downloaded again.")
    return target


def cached_download(url: str, sha256: str | None = None) -> Path:
    """`download` into the cache. Each address has a folder of its own, since file names repeat."""
    return download(url, cache_entry("downloads", fingerprint(url)[:8]) / Path(urlsplit(url).path).name, sha256)


def _fetch(url: str, target: Path, sha256: str | None, progress: bool) -> None:
    part = target.with_name(f".{target.name}.part")
    version = target.with_name(f".{target.name}.version")
    remedy = f"Try again, or fetch it yourself and save it as {target}."
    try:
        _append_until_whole(url, part, version, target.name if progress else None)
    except requests.RequestException as error:
        status = _status(error)
        cause = f"the server answered {status}" if status else f"no connection ({type(error).__name__})"
        kind = UserError if _may_pass(error) else DeadLink
        raise kind(f"Could not download {url}: {cause}. {remedy}") from None
    version.unlink(missing_ok=True)
    if sha256 and file_sha256(part) != sha256:
        part.unlink()
        raise UserError(f"What {url} sent has the wrong checksum, and was discarded. {remedy}")
    part.replace(target)


def _append_until_whole(url: str, part: Path, version: Path, label: str | None) -> None:
    """Each time that a broken connection got further than any before it, the attempts are counted afresh."""
    furthest = 0

    def attempt() -> bool:
        nonlocal furthest
        try:
            _append(url, part, version, label)
        except requests.RequestException as error:
            if not (_may_pass(error) and part.exists() and part.stat().st_size > furthest):
                raise
            furthest = part.stat().st_size
            return False
        return True

    retrying = Retrying(
        retry=retry_if_exception(_may_pass),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(PAUSE),
        reraise=True,
    )
    while not retrying(attempt):
        pass


def _may_pass(error: BaseException) -> bool:
    """A broken connection, a busy server or a server's error, and not a refusal."""
    if not isinstance(error, requests.RequestException):
        return False
    return not 400 <= _status(error) < 500 or _status(error) in (408, 429)


def _status(error: requests.RequestException) -> int:
    return error.response.status_code if error.response is not None else 0


def _append(url: str, part: Path, version: Path, label: str | None) -> None:
    """Add the rest of the file to `part`. `version` holds the server's tag for it, so that two files never mix."""
    received = part.stat().st_size if part.exists() else 0
    headers = {"Accept-Encoding": "identity"}  # ranges count the bytes as sent
    if received:
        headers["Range"] = f"bytes={received}-"
        if version.exists():
            headers["If-Range"] = version.read_text()
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if received and response.status_code == 416:  # there is nothing past what we have
            if response.headers.get("Content-Range") != f"bytes */{received}":
                part.unlink()
                _append(url, part, version, label)
            return
        response.raise_for_status()
        received = received if response.status_code == 206 else 0
        if tag := response.headers.get("ETag") or response.headers.get("Last-Modified"):
            version.write_text(tag)
        length = response.headers.get("Content-Length")
        total = received + int(length) if length else None
        bar = tqdm(desc=label, initial=received, total=total, unit="B", unit_scale=True, disable=label is None, delay=1)
        with bar, part.open("ab" if received else "wb") as file:
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))


def hub_file(repo: str, filename: str) -> Path:
    """One file of a Hugging Face model. Once it is cached, no network is touched."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetch() -> str:
        cached = try_to_load_from_cache(repo, filename)
        return cached if isinstance(cached, str) else hf_hub_download(repo, filename)

    return _from_hub(f"{filename} of {repo}", fetch)


def hub_folder(repo_or_folder: str, patterns: list[str]) -> Path:
    """The files of a Hugging Face model that match `patterns`, likewise. A local folder is returned as it is."""
    if Path(repo_or_folder).expanduser().is_dir():
        return Path(repo_or_folder).expanduser()
    from huggingface_hub import constants, snapshot_download

    # A snapshot may hold only some of the matches, so those of a finished download are noted.
    note = cache_dir() / "downloads" / "hub" / fingerprint([repo_or_folder, sorted(patterns)])

    def fetch() -> str:
        if note.exists():
            folder, files = orjson.loads(note.read_bytes())
            if all(Path(file).exists() for file in files):
                return folder
        folder = snapshot_download(repo_or_folder, allow_patterns=patterns)
        files = [str(file) for pattern in patterns for file in Path(folder).glob(pattern)]
        if files and not constants.HF_HUB_OFFLINE:
            with suppress(OSError, UserError):  # without a cache that can be written, the hub is asked each time
                write_json(cache_entry("downloads", "hub") / note.name, [folder, files])
        return folder

    return _from_hub(repo_or_folder, fetch)


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """The hub's switch is global, so the host program gets its own value back, and one thread fetches at a time."""
    from huggingface_hub import constants

    with _HUB_LOCK:
        before, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            yield
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = before


def _from_hub(what: str, fetch: Callable[[], str]) -> Path:
    try:
        with _without_telemetry():
            return Path(fetch())
    except Exception as error:  # the hub raises its own errors, its HTTP library's and the system's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Could not get {what} from Hugging Face: {cause}\n"
            "Check the name and the connection, or name a local copy in the settings."
        ) from None
