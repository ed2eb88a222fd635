import hashlib
import os
from pathlib import Path

from m4c.pipeline.base import files
from m4c.pipeline.base.files import remembered_sha256


def test_a_file_is_read_once_for_each_change(monkeypatch):
    reads, read = [], files.file_sha256
    monkeypatch.setattr(files, "file_sha256", lambda path: reads.append(path) or read(path))
    path = Path("weights")
    path.write_bytes(b"first")
    assert remembered_sha256(path) == remembered_sha256(path) == hashlib.sha256(b"first").hexdigest()
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    Path("other").write_bytes(b"other")  # of the same size, and given the same times
    os.utime("other", ns=times)
    Path("other").replace(path)
    assert remembered_sha256(path) == hashlib.sha256(b"other").hexdigest() and len(reads) == 2


def test_hashes_need_no_cache(monkeypatch):
    Path("weights").write_bytes(b"first")
    monkeypatch.setenv("M4C_CACHE", "weights/cannot be made")
    assert remembered_sha256(Path("weights")) == hashlib.sha256(b"first").hexdigest()
