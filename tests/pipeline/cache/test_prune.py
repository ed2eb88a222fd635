import shutil

from filelock import FileLock

from m4c.pipeline.base.files import cache_dir
from m4c.pipeline.cache.prune import running_job
from tests.extraction import cached_shards, numbered, write_rows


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


def test_checkpoints_are_kept_while_their_training_runs(run):
    training = cache_dir() / "training"
    for key in ("running", "ended"):
        (training / key).mkdir(parents=True)
        (training / key / "checkpoint").write_text("12345")
    with FileLock(training / "running.lock"):
        assert run("cache", "prune", "--days", 0)["entries"] == [{"name": "training/ended", "bytes": 5}]
    assert (training / "running/checkpoint").exists() and not (training / "ended").exists()
