import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from m4c.pipeline.base.cache import cache_entry, locked_entry
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.cache.jobs import running_job
from tests.extraction import cached_shards, numbered, sign, write_rows

HASH = "0123456789abcdef" * 2


def lay_out(files):
    for name, text in files.items():
        (cache_dir() / name).parent.mkdir(parents=True, exist_ok=True)
        (cache_dir() / name).write_text(text)


def contents():
    files = (file for file in cache_dir().rglob("*") if file.is_file())
    return {file.relative_to(cache_dir()).as_posix(): file.read_bytes().decode("latin1") for file in files}


def two_stores_and_one_deleted(run):
    run("extract", *write_rows(numbered(range(3)), "kept.jsonl"), "--out", "kept")
    run("extract", *write_rows(numbered(range(5, 9))), "--out", "deleted")
    shutil.rmtree("deleted")


def test_prune_previews_then_deletes_only_what_no_store_has(run):
    two_stores_and_one_deleted(run)
    results = [entry for entry in run("cache", "list")["entries"] if entry["name"].startswith("results/")]
    assert len(results) == 2 and all(0 < entry["linked_bytes"] < entry["bytes"] for entry in results)
    assert run("cache", "prune")["bytes"] == 0  # all was used today
    preview = run("cache", "prune", "--days", 0, "--preview")
    assert len(cached_shards()) == 4
    assert run("cache", "prune", "--days", 0) == preview | {"preview": False}
    assert len(cached_shards()) == 2
    assert run("inspect", "kept", "--verify")["images"] == 3
    assert run("extract", *write_rows(numbered(range(9))))["computed"] == 6


def test_nothing_is_deleted_under_a_running_job(run):
    two_stores_and_one_deleted(run)
    before = set(cached_shards())
    with running_job():
        run("cache", "prune", "--days", 0)
        run("extract", *write_rows(numbered(range(9))))  # alone, it would drop the shards that it repacks
    assert before < set(cached_shards())


def test_entries_are_kept_while_they_are_locked_or_recently_used(run):
    for name in ("running", "ended", "recent"):
        (cache_entry("training", name) / "checkpoint").write_text("12345")
    for file in cache_dir().glob("training/*/*"):
        os.utime(file, (0, 0))
    with locked_entry("training", "running", "") as running:
        for file in running.iterdir():
            os.utime(file, (0, 0))
        cache_entry("training", "recent")
        assert run("cache", "prune")["entries"] == [{"name": "training/ended", "bytes": 5}]
    assert {file.parent.name for file in cache_dir().glob("training/*/checkpoint")} == {"running", "recent"}


def test_the_users_files_are_neither_listed_nor_pruned(run, monkeypatch):
    monkeypatch.setenv("M4C_CACHE", "my disk")
    names = [
        *(f"{kind}/{name}" for kind in ("training", "downloads", "results", "vectors", "hashes", "scratch", "jobs")
          for name in ("notes.txt", "run/scores.json", "run/features.lmdb", "poetry.lock", HASH)),
        f"training/{HASH[::-1]}/checkpoint.safetensors", "downloads/20240131/photos.zip", "downloads/easyocr/mine.pth",
        f"results/ocr-{HASH}/notes.json", f"results/mine/{HASH}.json", "predict-features/ocr/manifest.json",
    ]  # fmt: skip
    lay_out(mine := dict.fromkeys(names, "mine"))
    (cache_entry("downloads", "easyocr") / "ours.pth").touch()  # m4c uses a folder that was there, but cannot claim it
    (cache_entry("training", "ours") / "model").write_text("ours")
    shutil.copytree(cache_dir() / "training/ours", cache_dir() / "training/my copy")
    assert [entry["name"] for entry in run("cache", "list")["entries"]] == ["training/ours"]
    assert run("cache", "prune", "--days", 0)["entries"] == [{"name": "training/ours", "bytes": 4}]
    assert contents().items() >= (mine | {"training/my copy/model": "ours"}).items()


def test_what_the_first_release_wrote_is_freed(run, monkeypatch):
    monkeypatch.setenv("M4C_CACHE", "cache")
    locks = [f"training/{HASH}.lock", "downloads/0123abcd/.wiki.en.bin.lock", f"downloads/ocrvqa/.{HASH}.lock"]
    names = [
        *(f"training/{HASH}/{name}" for name in ("checkpoint.safetensors", "model/config.json")),
        *(f"results/ocr-{HASH}/{name}" for name in (f"{HASH}.lmdb", f"{HASH}.json", ".shard.0123abcd.tmp")),
        *(f"predict-x_1y2z3w/{name}" for name in (".lock", "ocr/manifest.json", f"ocr/{HASH}.lmdb")),
        "downloads/0123abcd/wiki.en.bin", f"downloads/ocrvqa/{HASH}", f"downloads/hub/{HASH}",
        f"vectors/fitted-{HASH}.bin",
    ]  # fmt: skip
    notes = {HASH: HASH * 2, f"{HASH}-77": "1 2 3", f"{HASH}.json": '{\n  "a.jpg": [\n    "1 2 3 4",\n    ""]}'}
    lay_out(dict.fromkeys(locks, "") | dict.fromkeys(names, "old") | {f"hashes/{n}": text for n, text in notes.items()})
    (cache_dir() / "predict-x_1y2z3w").chmod(0o700)
    assert run("cache", "prune")["bytes"] == 0
    run("cache", "prune", "--days", 0)
    assert contents().keys() == {*locks, "jobs.lock"} and not list(cache_dir().glob("predict-*"))


def test_a_temporary_store_is_kept_while_its_command_lives_and_freed_once_that_is_killed(run):
    Path("images").mkdir()
    sign("STOP").save("images/stop.png")
    program = """
from pathlib import Path
from m4c.pipeline.extraction.scratch import temporary_store
from m4c.pipeline.settings import PipelineSettings

for _ in range(2):
    with temporary_store(PipelineSettings(), Path("images"), stages=["ocr"]) as (store, result):
        print(store.read("stop.png").ocr.tokens, store.stages, result["computed"], flush=True)
        input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert process.stdout.readline() == "['STOP'] ('ocr',) 1\n"
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "['STOP'] ('ocr',) 0\n"
        run("cache", "prune", "--days", 0)
        assert len(list(cache_dir().glob("scratch/*/ocr/*.lmdb"))) == 1  # the second one's alone
        process.send_signal(signal.SIGKILL)
    run("cache", "prune", "--days", 0)
    assert not list(cache_dir().glob("scratch/*")) and not cached_shards()


def test_a_cache_that_cannot_be_written_is_named(monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("M4C_CACHE", "file/cache")
    with pytest.raises(UserError, match="Set M4C_CACHE"):
        cache_entry("vectors", "fitted")
