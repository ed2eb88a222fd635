"""Keeps other libraries quiet for a while, and leaves the host program's settings as they were."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

_lock = threading.Lock()
_restore = ExitStack()
_inside = 0
_environment_lock = threading.RLock()


@contextmanager
def environment(*kept: str, **values: str) -> Iterator[None]:
    """Set the variables in `values`. Afterwards, they and those in `kept` are as they were, whoever changed them."""
    with _environment_lock:
        before = {name: os.environ.get(name) for name in (*kept, *values)}
        os.environ.update(values)
        try:
            yield
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def no_telemetry() -> AbstractContextManager[None]:
    """OpenVINO and onnxruntime report to their makers unless told not to as they start. They then remember it."""
    return environment(OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")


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
