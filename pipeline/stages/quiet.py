"""Keeps other libraries' warnings from users, in a way that threads can share."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock = threading.Lock()
_restore = ExitStack()
_inside = 0


@contextmanager
def no_warnings() -> Iterator[None]:
    """`warnings.catch_warnings` alone would silence the host for good if two threads left it in the wrong order."""
    global _inside
    with _lock:
        if not _inside:
            _restore.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"(PIL|pillow_heif|easyocr|torch)\b")
        _inside += 1
    try:
        yield
    finally:
        with _lock:
            _inside -= 1
            if not _inside:
                _restore.close()
