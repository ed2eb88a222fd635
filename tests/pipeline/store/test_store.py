import gc
import json
import multiprocessing
import os
import pickle
import resource
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.store import pages, writer
from m4c.pipeline.store.codec import decode, encode
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Ocr, Recipe, Record, Regions, Words
from m4c.pipeline.store.shards import open_shard, shard_path, write_shard
from m4c.pipeline.store.writer import write_store

STAGES = ("ocr", "regions", "words")
RECIPES = {stage: Recipe(settings={}, identity={"made": "by hand"}) for stage in STAGES}
VERSION_1 = Path(__file__).parents[2] / "data/store_v1"


def record(number, width=2048, objects=10, words=2):
    return Record(
        ocr=Ocr(
            tokens=[f"café{number}"] * words,
            boxes=np.full((words, 4), [0, 0.25, 0.5, 1], np.float32),
            confidences=np.ones(words, np.float32),
            lines=np.arange(words),
            size=(200, 100),
        ),
        regions=Regions(
            boxes=np.full((objects, 4), [0.5, 0.5, 1, 1], np.float32),
            labels=["sign"] * objects,
            scores=np.full(objects, 0.5, np.float32),
            appearance=np.full((objects, width), number, np.float16),
            word_appearance=np.full((words, width), -number, np.float16),
            size=(200, 100),
        ),
        words=Words(fasttext=np.full((words, 300), number, np.float32), phoc=np.full((words, 76), 5, np.uint8)),
    )


def make(path="store", count=3, first=0, artefacts=None, failures=None, **sizes):
    records = ((f"{number}.jpg", record(first + number, **sizes)) for number in range(count))
    write_store(Path(path), records, RECIPES, artefacts=artefacts, failures=failures)
    return Store(path)


def firsts(store):
    records = [store.read(name) for name in store.names]  # all held at once
    return sorted(int(one.regions.appearance[0, 0]) for one in records)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    tokens=st.lists(st.text()),
    phoc=arrays("u1", array_shapes(min_side=0, max_dims=2)),
    grid=arrays("f2", array_shapes(min_side=0), elements=st.floats(-8, 8, width=16)),
)
def test_any_fields_come_back(tokens, phoc, grid):
    fields = {"tokens": tokens, "phoc": phoc, "grid": grid, "boxes": None, "size": (3, 4)}
    back = decode(memoryview(encode(fields)))
    np.testing.assert_equal(back, fields)
    assert back["grid"].flags.aligned


def test_a_store_of_format_1_still_opens(run):
    store = Store(VERSION_1)
    assert (store.names, store.failures) == (["0.jpg", "1.jpg"], {"bad.jpg": "unreadable"})
    for stage in STAGES:
        np.testing.assert_equal(vars(getattr(store.read("1.jpg"), stage)), vars(getattr(record(1, 4, 1), stage)))
    np.testing.assert_equal(store.artefacts("regions"), {"fc7": {"weight": np.eye(4), "bias": np.ones(4)}})
    assert run("inspect", VERSION_1, "--verify")["images"] == 2
    row = run("export", VERSION_1)[1]
    assert (row["tokens"], row["boxes"][0], row["width"]) == (["café1"] * 2, [0, 25, 100, 100], 200)
    assert row["objects"] == [{"label": "sign", "score": 0.5, "box": [100, 50, 200, 100], "page": 1}]


def test_reads_only_what_is_asked_and_fingerprints_by_stage():
    store = make()
    assert store.read("1.jpg", ["ocr"]).regions is None and store.artefacts("regions") == {}
    assert "1.jpg" in store and "9.jpg" not in store
    wider = make("wider", width=16)
    assert store.fingerprint(["ocr", "words"]) == wider.fingerprint(["ocr", "words"])
    assert store.fingerprint(STAGES) != wider.fingerprint(STAGES)


def test_an_image_of_the_papers_size_takes_under_half_a_megabyte(run):
    make(count=20, objects=100, words=12)
    assert 100 * 2048 * 2 < run("inspect", "store")["bytes_per_image"] < 500_000


@pytest.mark.parametrize("size", [1, 700, 1400, 2100, 4100])
def test_values_of_any_size_fit_a_shard_that_is_little_larger(size):
    values = {f"{number:070}": bytes(size) for number in range(3000)}
    checksum, _ = write_shard(Path(), values)
    assert shard_path(Path(), checksum).stat().st_size < 2.1 * 3000 * (size + 70)
    assert open_shard(shard_path(Path(), checksum)).get(max(values)) == bytes(size)


def test_arrays_outlive_their_store_and_links_share_a_handle():
    store = make()
    shutil.copytree("store", "linked", copy_function=os.link)
    appearance = store.read("2.jpg").regions.appearance
    assert firsts(Store("linked")) == [0, 1, 2]
    del store
    gc.collect()
    assert (appearance == 2).all() and not appearance.flags.writeable


def test_reading_holds_a_bounded_part_of_the_store_and_earlier_arrays_stay_right(monkeypatch):
    monkeypatch.setattr(pages, "MOST_HELD", 4_000_000)
    store = make(count=200, objects=100)  # 82 MB
    first, before = store.read("7.jpg").regions.appearance, psutil.Process().memory_info().rss
    for number in range(200):
        assert store.read(f"{number}.jpg").regions.appearance.view(np.uint16).max() == np.float16(number).view("u2")
    assert psutil.Process().memory_info().rss - before < 30_000_000
    assert (first == 7).all()


def limit_open_files():
    most = len(os.listdir("/dev/fd")) * 2 + 40
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_read_more_shards_than_they_may_open(method, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 40_000)
    count = len(os.listdir("/dev/fd")) * 2 + 100
    store = make(count=count)
    assert len(store.manifests["regions"].shards) == count
    store.read("0.jpg")  # the child inherits open shards, or must not be sent them
    monkeypatch.syspath_prepend(VERSION_1.parents[2])
    with ProcessPoolExecutor(1, multiprocessing.get_context(method), limit_open_files) as pool:
        assert pool.submit(firsts, store).result() == list(range(count))


@pytest.mark.parametrize("damage", ["cut", "header", "one bit", "gone"])
def test_a_damaged_shard_is_named_and_never_read(damage, run):
    assert firsts(make()) == [0, 1, 2]
    (shard,) = Path("store/regions").glob("*.lmdb")
    data, stat = shard.read_bytes(), shard.stat()
    if damage == "gone":
        shard.unlink()
    else:
        flipped = data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:]
        shard.write_bytes({"cut": data[:20_000], "header": b"\xff" * 9000 + data[9000:], "one bit": flipped}[damage])
        os.utime(shard, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(UserError, match=f"{shard.name} is damaged or missing. Run `m4c extract`"):
        Store("store").read("0.jpg")
    assert shard.name in run("inspect", "store", "--verify", fails=True)


@pytest.mark.parametrize(("change", "message"), [({"format": 3}, "Upgrade m4c"), ({"images": {}}, "is damaged")])
def test_a_newer_or_altered_manifest_is_refused(change, message):
    make()
    manifest = Path("store/ocr/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(UserError, match=message):
        Store("store")


def test_stages_of_two_stores_do_not_mix():
    make(), make("other", first=5)
    shutil.rmtree("store/ocr")
    shutil.copytree("other/ocr", "store/ocr")
    with pytest.raises(UserError, match="do not belong together"):
        Store("store")


def test_numbers_that_are_not_finite_are_refused_and_the_old_store_stays():
    make()
    with pytest.raises(UserError, match=r"0\.jpg.*not finite"):
        make(first=np.inf)
    assert firsts(Store("store")) == [0, 1, 2]


def test_artefacts_belong_to_their_stage_and_to_no_image():
    artefacts = {
        "regions": {"fc7": {"weight": np.eye(2), "bias": np.ones(2)}},
        "words": {"mean": {"vector": np.ones(3)}},
    }
    store = make(artefacts=artefacts)
    np.testing.assert_equal({stage: store.artefacts(stage) for stage in artefacts}, artefacts)
    assert store.artefacts("ocr") == {} and store.manifests["regions"].places.keys() == {f"{n:08}" for n in range(3)}
    assert store.fingerprint(["regions"]) != make("without").fingerprint(["regions"])


def test_imported_records_are_known_by_their_content():
    store, shifted = make(), make("shifted", first=1)
    assert store.content_id("1.jpg") == shifted.content_id("0.jpg") != shifted.content_id("1.jpg")
    assert (store.image_hash("1.jpg"), store.degrees("1.jpg")) == ("", 0)


def test_an_open_reader_outlasts_rewrites_and_its_shards_go_with_it():
    first = make()
    second = pickle.loads(pickle.dumps(make(first=10)))
    assert firsts(make(first=20)) == [20, 21, 22] and len(list(Path("store/regions").glob("*.lmdb"))) == 1
    assert firsts(first) == [0, 1, 2]
    del first
    assert firsts(second) == [10, 11, 12]
    del second
    assert len(list(Path("store").rglob("*.lmdb"))) == len(STAGES)
