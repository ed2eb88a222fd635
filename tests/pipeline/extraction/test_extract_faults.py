"""Each fault happens for real: signals, dying processes, failing writes, damaged files."""

import ctypes
import json
import os
import resource
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from m4c.pipeline.extraction import runner
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.writer import changing
from tests.extraction import (
    QUICK,
    cached_shards,
    counts,
    decoded,
    files,
    has_ended,
    numbered,
    until,
    watch_decoding,
    write_engine,
    write_images,
    write_rows,
)
from tests.model.tiny import tiny_data

STORE = Path("runs/features")


@pytest.fixture(scope="module")
def undisturbed(run, tmp_path_factory):
    """The store of sixteen images that one worker makes in peace."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("undisturbed"))
        patch.setenv("M4C_CACHE", "cache")
        run("extract", *write_images(range(16)), "--workers", 1)
        return files(STORE)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_no_worker_and_keeps_what_it_finished(stop, run, spawn, monkeypatch, undisturbed):
    options, watch = write_images(range(16)), watch_decoding(monkeypatch)
    (watch / "hold").write_text("9")  # two batches of four are done, and the third is stuck
    process = spawn("extract", *options, "--workers", 1, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
    until(lambda: len(decoded(watch)) > 9)
    family = psutil.Process(process.pid).children(recursive=True)
    (os.kill if stop == signal.SIGKILL else os.killpg)(process.pid, stop)  # a terminal signals the whole group
    assert "Traceback" not in process.communicate(timeout=30)[1]
    until(lambda: all(map(has_ended, family)), 30)
    (watch / "hold").unlink()
    assert counts(run("extract", *options)) == (16, 8, 8)
    assert files(STORE) == undisturbed


def test_a_killed_worker_costs_nothing_and_two_workers_listen_only_on_loopback(spawn, monkeypatch, undisturbed):
    options, watch = write_images(range(16)), watch_decoding(monkeypatch)
    (watch / "hold").write_text("5")
    process = spawn("extract", *options, "--workers", 2, "--json")
    until(lambda: len(decoded(watch)) == 7)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    ports = [one.laddr for member in family for one in member.net_connections() if one.status == "LISTEN"]
    assert [port.ip for port in ports] == ["127.0.0.1"] * 5  # the scheduler, and each worker and its nanny
    os.kill(decoded(watch)[-1][0], signal.SIGKILL)
    (watch / "hold").unlink()
    output, messages = process.communicate(timeout=120)
    assert json.loads(output)["failed"] == [] and "A worker died" in messages
    assert files(STORE) == undisturbed


def test_an_image_that_crashes_its_worker_is_named_and_tried_again_next_time(run, monkeypatch, undisturbed):
    options, watch = write_images(range(16)), watch_decoding(monkeypatch)
    (watch / "crash-7.png").touch()
    result = run("extract", *options, "--workers", 1)
    assert (result["images"], result["failed"]) == (
        15,
        [{"image": "7.png", "reason": "it crashed its worker in `ocr`"}],
    )
    (watch / "crash-7.png").unlink()
    assert counts(run("extract", *options)) == (16, 1, 15)
    assert files(STORE) == undisturbed


def test_a_passing_error_is_tried_again_and_then_fails_the_run(run, monkeypatch):
    monkeypatch.setattr(runner, "PAUSE", 0)
    write_images(range(4))
    options = write_engine("unsteady")
    Path("raise-21").write_text("RuntimeError MemoryError")
    Path("raise-22").write_text("ValueError")
    Path("raise-23").write_text("RuntimeError " * 3)
    assert "failed three times on '3.png': RuntimeError: CUDA out of memory" in run("extract", *options, fails=True)
    assert not files(STORE)
    Path("raise-22").write_text("ValueError")  # which is about what the engine was given
    result = run("extract", *options)
    assert [failure["image"] for failure in result["failed"]] == ["2.png"]
    assert Store(STORE).names == ["0.png", "1.png", "3.png"] and result["reused"] >= 1


def test_a_worker_that_is_killed_as_for_lack_of_memory_fails_the_run(run, monkeypatch):
    options, watch = write_images([0]), watch_decoding(monkeypatch)
    (watch / "kill-0.png").touch()
    assert "'0.png': its worker was killed" in run("extract", *options, fails=True)


def test_workers_that_die_loading_a_model_are_not_blamed_on_the_images(run, monkeypatch):
    write_images(range(2))
    (watch_decoding(monkeypatch) / "crash-models").touch()
    assert "die while loading" in run("extract", "--images", "images", *QUICK, fails=True)


def test_writes_that_fail_leave_the_store_as_it_was(run, spawn):
    run("extract", *write_rows(numbered(range(5))))
    before, options = files(STORE), write_rows(numbered(range(200)))
    process = spawn("extract", *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2))
    message = process.communicate()[1]
    assert process.returncode == 1 and "Free some space" in message and "Traceback" not in message
    assert files(STORE) == before
    assert not list(Path(os.environ["M4C_CACHE"]).rglob("*.tmp"))
    assert run("extract", *options)["images"] == 200


def test_the_free_space_is_checked_before_any_work(run, monkeypatch):
    usage = psutil.disk_usage(".")._replace(free=1_000_000)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    assert "has 1.0 MB free" in run("extract", *write_rows(numbered(range(200))), fails=True)
    assert not cached_shards()


def obey_permissions():
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).prctl(24, 1) == 0  # PR_CAPBSET_DROP, CAP_DAC_OVERRIDE


def test_a_read_only_store_is_read_but_not_written(run, spawn):
    options = write_rows(numbered(range(3)))
    run("extract", *options)
    cache = Path(os.environ["M4C_CACHE"])
    paths = [STORE, *STORE.rglob("*"), cache / "hashes", *cache.glob("hashes/*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    assert len(spawn("export", STORE, preexec_fn=obey_permissions).communicate()[0].splitlines()) == 3
    message = spawn("extract", *options, preexec_fn=obey_permissions).communicate()[1]
    assert "Permission denied" in message and "make it writable" in message
    for path in paths:
        path.chmod(0o755)


def test_a_second_run_on_a_store_waits_for_the_first(spawn):
    options = write_rows(numbered(range(3)))
    with changing(STORE):
        processes = [spawn("extract", *options, "--json") for _ in range(2)]
        for process in processes:
            assert any("Waiting" in line for line in process.stderr)
        assert not files(STORE)
    assert sorted(json.loads(process.communicate()[0])["computed"] for process in processes) == [0, 3]


@pytest.mark.parametrize(("damage", "computed"), [("cut", 4), ("replaced", 0), ("gone", 0), ("manifest", 0)])
@pytest.mark.parametrize("stage", ["ocr", "words"])
def test_extract_repairs_a_store(damage, computed, stage, run):
    options = write_rows(numbered(range(4)))
    run("extract", *options)
    before, (shard,) = files(STORE), (STORE / stage).glob("*.lmdb")
    if damage == "cut":  # and so is the cache's, which is the same file
        os.truncate(shard, 9000)
    elif damage == "manifest":
        os.truncate(STORE / stage / "manifest.json", 50)
    else:
        shard.unlink()
        if damage == "replaced":
            shard.write_text("something else")
    assert "amaged" in run("inspect", STORE, "--verify", fails=True)
    assert run("extract", *options)["computed"] == computed
    assert files(STORE) == before and len(Store(STORE).read("1.png").words.phoc) == 2


def test_other_files_in_the_store_are_never_lost(run):
    foreign = {"notes.txt": "a", "ocr/mine.lmdb": "b", "ocr/.mine.tmp": "c", "words/deep/manifest.json": "d"}
    for name, text in foreign.items():
        (STORE / name).parent.mkdir(parents=True, exist_ok=True)
        (STORE / name).write_text(text)
    run("extract", *write_rows(numbered(range(3))))
    options = write_rows(numbered(range(5, 9)))
    run("extract", *options, "--replace")
    assert {name: (STORE / name).read_text() for name in foreign} == foreign
    for text, message in (('{"name": "my app"}', "not a store's manifest"), ('{"format": 3}', "Upgrade m4c")):
        (STORE / "regions/manifest.json").write_text(text)
        assert message in run("extract", *options, "--replace", fails=True)
        assert (STORE / "regions/manifest.json").read_text() == text


@pytest.mark.parametrize("out", ["images", "images/features", "link/features", ".", "ocr.jsonl"])
def test_a_store_is_not_made_inside_or_over_its_inputs(out, run):
    options = write_images([0])
    Path("link").symlink_to("images")
    before = sorted(Path().rglob("*"))
    assert "--out" in run("extract", *options, "--out", out, "--replace", fails=True)
    assert sorted(Path().rglob("*")) == before


def test_inputs_may_lie_in_a_store_that_exists_but_not_in_a_stage(run):
    run("extract", *write_rows(numbered(range(2))))
    assert run("extract", *write_rows(numbered(range(3)), STORE / "mine.jsonl"))["images"] == 3
    assert "its input" in run("extract", *write_rows(numbered(range(3)), STORE / "ocr/mine.jsonl"), fails=True)


def test_a_reader_outlasts_extract_and_dvc(run):
    run("extract", *write_rows(numbered(range(2))))
    first = Store(STORE)
    run("extract", *write_rows(numbered(range(3))))
    second = Store(STORE)
    shutil.rmtree(STORE / "words")  # as DVC does before it runs a stage
    assert len(first.read("1.png").words.phoc) == len(second.read("2.png").words.phoc) == 2


def test_cut_vectors_stop_the_run_by_name(run):
    options = write_rows(numbered(range(3)))
    os.truncate("vectors.bin", 500_000)
    assert "vectors.bin" in run("extract", *options, fails=True)
    assert not files(STORE)


@pytest.mark.parametrize("stage", ["ocr", "regions"])
def test_one_stage_does_not_destroy_imported_features(run, stage):
    store, _ = tiny_data("imported", images=2)
    before = files(store)
    assert "imported features" in run(
        "extract", *write_rows(numbered(range(2))), "--only", stage, "--out", store, fails=True
    )
    assert files(store) == before
