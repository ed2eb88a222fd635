import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers

from m4c.pipeline.base import download as module
from m4c.pipeline.base.cache import is_entry
from m4c.pipeline.base.download import DeadLink, cached_download, download, hub_file, hub_folder
from m4c.pipeline.base.errors import UserError
from tests.file_server import file_server

BODY = random.Random(0).randbytes(500_000)
SHA256 = hashlib.sha256(BODY).hexdigest()
CHUNK = 1 << 16


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(module, "PAUSE", 0)
    with file_server() as server:
        server.files["/big.bin"] = BODY
        server.big = server.url + "/big.bin"
        yield server


def test_resumes_for_as_long_as_it_gets_further(server, tmp_path):
    server.drops = [CHUNK] * 6
    assert download(server.big, tmp_path / "file", SHA256).read_bytes() == BODY
    assert [start for _, start in server.requests] == [None] + [f"bytes={CHUNK * n}-" for n in range(1, 7)]


def test_starts_again_where_the_server_cannot_resume(server, tmp_path):
    server.drops, server.ranges = [CHUNK], False
    assert download(server.big, tmp_path / "file").read_bytes() == BODY


@pytest.mark.parametrize("later", [BODY, BODY[::-1]], ids=["same file", "replaced on the server"])
def test_a_broken_download_is_never_taken_for_the_file(server, tmp_path, later):
    server.drops = [CHUNK] + [0] * module.ATTEMPTS
    with pytest.raises(UserError, match=f"save it as {tmp_path / 'file'}"):
        download(server.big, tmp_path / "file")
    assert not (tmp_path / "file").exists()
    server.files["/big.bin"] = later
    assert download(server.big, tmp_path / "file").read_bytes() == later
    assert server.requests[-1][1] == f"bytes={CHUNK}-"


@pytest.mark.parametrize("part", [BODY, BODY + b"more"], ids=["whole", "too long"])
def test_a_part_that_reaches_the_end(server, tmp_path, part):
    (tmp_path / ".file.part").write_bytes(part)
    assert download(server.big, tmp_path / "file").read_bytes() == BODY


def test_checksums_hold_for_downloads_and_for_files_put_there_by_hand(server, tmp_path):
    with pytest.raises(UserError, match="wrong checksum"):
        download(server.big, tmp_path / "file", "0" * 64)
    assert not (tmp_path / "file").exists()
    (tmp_path / "file").write_bytes(BODY[:100])
    with pytest.raises(UserError, match="does not have the checksum"):
        download(server.big, tmp_path / "file", SHA256)


def test_a_dead_link_is_asked_once_and_a_busy_server_again(server, tmp_path):
    with pytest.raises(DeadLink, match="404"):
        download(server.url + "/gone", tmp_path / "file")
    assert len(server.requests) == 1
    server.files["/busy"] = 503
    with pytest.raises(UserError, match="503"):
        download(server.url + "/busy", tmp_path / "file")
    assert len(server.requests) == 1 + module.ATTEMPTS


def test_the_cache_fetches_each_address_once(server):
    server.files["/other/big.bin"] = b"other"
    with ThreadPoolExecutor(3) as pool:
        (path,) = set(pool.map(cached_download, [server.big] * 3))
    assert path.read_bytes() == BODY and is_entry(path.parent)
    assert cached_download(server.url + "/other/big.bin").read_bytes() == b"other"
    assert len(server.requests) == 2


def test_hub_files_need_no_network_once_cached(monkeypatch, tmp_path):
    repo = "google-bert/bert-base-uncased"
    file, folder = hub_file(repo, "config.json"), hub_folder(repo, ["config.json"])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", None)
    assert (hub_file(repo, "config.json"), hub_folder(repo, ["config.json"])) == (file, folder)
    assert (folder / "config.json").read_text() == file.read_text()
    assert hub_folder(str(tmp_path), ["*"]) == tmp_path


def test_our_requests_to_the_hub_carry_no_telemetry_and_leave_the_hosts_choice(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: build_hf_headers(token=False)["user-agent"])
    assert "torch" not in str(hub_file("no/model", "file"))
    assert "torch" in build_hf_headers(token=False)["user-agent"]


def test_a_bad_hub_name_gives_a_message():
    with pytest.raises(UserError, match="Check the name"):
        hub_folder("no/such/folder", ["*"])
