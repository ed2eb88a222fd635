"""The photos that visitors have sent. They are held in memory only, and not for long."""

import asyncio
import secrets
from dataclasses import dataclass

from m4c.model.answering.api import Photo

MOST_UPLOADS = 16
LIFETIME = 3600  # seconds since an upload was last used


@dataclass
class Upload:
    content: bytes
    stretch: float  # by which its pages are drawn higher than their size says, as a fax's are
    photo: Photo | None = None  # once it has been read


class Uploads:
    """Each has a key that cannot be guessed. Use it only on the server's event loop."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Upload, asyncio.TimerHandle]] = {}  # the one used longest ago comes first

    def add(self, upload: Upload) -> str:
        if len(self._held) >= MOST_UPLOADS:
            self.remove(next(iter(self._held)))
        self._hold(key := secrets.token_urlsafe(24), upload)
        return key

    def get(self, key: str) -> Upload | None:
        if upload := self.remove(key):
            self._hold(key, upload)
        return upload

    def remove(self, key: str) -> Upload | None:
        if key not in self._held:
            return None
        upload, timer = self._held.pop(key)
        timer.cancel()
        return upload

    def _hold(self, key: str, upload: Upload) -> None:
        self._held[key] = upload, asyncio.get_running_loop().call_later(LIFETIME, self.remove, key)
