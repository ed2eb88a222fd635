"""What `extract` stores, and what it reuses."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.extraction.demands import DEMANDS
from m4c.pipeline.extraction.single import cached_record
from m4c.pipeline.stages.extractor import Extractor
from m4c.pipeline.stages.recipes import settings_for
from m4c.pipeline.store.keys import image_hash
from m4c.pipeline.store.reader import Store
from tests.conftest import ROOT
from tests.detectors import as_options, tiny_rcnn
from tests.extraction import (
    AWKWARD,
    QUICK,
    cached_shards,
    counts,
    decoded,
    files,
    numbered,
    sign,
    watch_decoding,
    write_engine,
    write_images,
    write_rows,
)
from tests.vectors import tiny_vectors

STAGES = ("ocr", "regions", "words")
STORE = Path("runs/features")


def test_awkward_images_get_their_results_and_a_second_run_loads_nothing(run):
    tiny_vectors("vectors.bin")
    options = ["extract", "--images", str(AWKWARD / "images"), *QUICK]
    result = run(*options, "--workers", 1)
    found = {
        row["image"]: {"words": row["tokens"], "size": [row["width"], row["height"]]} for row in run("export", STORE)
    }
    found |= {failure["image"]: failure["reason"].partition(":")[0] for failure in result["failed"]}
    expected = json.loads((AWKWARD / "expected.json").read_text())
    assert found == {name: value for name, value in expected.items() if value != "ignored"}

    again = [sys.executable, "-X", "importtime", ROOT / "cli.py", *options, "--json"]
    process = subprocess.run(again, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout) == result | {"computed": 0, "reused": 17}
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "lmdb" in imported and not imported & {"torch", "dask", "openvino", "onnxruntime"}


def test_one_run_three_runs_and_the_extractor_give_the_same_bits(run, monkeypatch):
    Path("images").mkdir()
    sign("STOP").save("images/stop.jpg")
    sign("").save("images/blank.png")
    sign("EXIT").rotate(90, expand=True).save("images/sideways.png")
    Path("images/empty.jpg").touch()
    Path("turns.json").write_text('{"sideways.png": 270}')
    options = ["extract", "--images", "images", "--rotations", "turns.json"]
    options += ["--set", f"words.file={tiny_vectors('vectors.bin')}", "--set", "run.device=cpu"]
    watch = watch_decoding(monkeypatch)
    assert counts(run(*options, "--out", "whole")) == (3, 3, 0)
    assert sorted(name for _, name in decoded(watch)) == ["blank.png", "sideways.png", "stop.jpg"]

    monkeypatch.setenv("M4C_CACHE", "other cache")
    for stage in STAGES:
        assert counts(run(*options, "--out", "parts", "--only", stage)) == (3, 3, 0)
    assert files("parts") == {name: data for name, data in files("whole").items() if name.startswith(STAGES)}

    store = Store("whole")
    turned = store.read("sideways.png")
    assert (turned.ocr.tokens, turned.ocr.size, len(turned.regions.word_appearance)) == (["EXIT"], (320, 160), 1)
    assert (store.degrees("sideways.png"), store.content_id("stop.jpg")) == (270, image_hash(Path("images/stop.jpg")))
    assert len(store.read("blank.png").regions.word_appearance) == 0
    record = Extractor(store.recipes, "cpu", threads=1).record(Image.open("images/stop.jpg"))
    for stage in STAGES:
        np.testing.assert_equal(vars(getattr(record, stage)), vars(getattr(store.read("stop.jpg"), stage)))

    sign("OPEN").save("images/stop.jpg")
    assert "stop.jpg is new, gone" in run(*options, "--out", "parts", "--only", "regions", fails=True)


def test_only_new_content_costs_anything(run):
    options = write_images(range(6))
    assert counts(run("extract", *options)) == (6, 6, 0)
    Path("images").rename("renamed")
    options = write_images([], "renamed")
    assert counts(run("extract", *options)) == counts(run("extract", *options, "--out", "second")) == (6, 0, 6)
    Image.new("RGB", (5, 5)).save("renamed/0.png")
    assert counts(run("extract", *write_images([6, 7], "renamed"))) == (8, 3, 5)
    assert Store(STORE).read("0.png").ocr.size == (5, 5)

    before = files(STORE)
    shutil.copytree("renamed", "others")
    for number in range(8):  # the same names for other pictures
        shutil.copy(f"renamed/{(number + 1) % 8}.png", f"others/{number}.png")
    assert "--replace" in run("extract", *write_images([], "others"), fails=True)
    Path("unmounted").mkdir()
    assert "no images" in run("extract", "--images", "unmounted", "--replace", *QUICK, fails=True)
    assert files(STORE) == before


def test_other_rows_need_replace(run):
    run("extract", *write_rows(numbered(range(4))))
    others = write_rows(numbered(range(3, 9)))
    assert "3 of the 4 images" in run("extract", *others, fails=True)
    assert counts(run("extract", *others, "--replace")) == (6, 5, 1)
    assert b"word0" not in b"".join(files(STORE).values())


def test_other_vectors_rerun_only_words_and_earlier_ones_nothing(run):
    options = write_rows(numbered(range(5)))
    run("extract", *options)
    first, recipes = files(STORE), Store(STORE).recipes
    tiny_vectors("vectors.bin", seed=1)
    assert counts(run("extract", *options)) == (5, 5, 0)
    assert {name.split("/")[0] for name in first if first[name] != files(STORE).get(name)} == {"words"}
    with pytest.raises(UserError, match="sha256 is"):
        Extractor(recipes)
    tiny_vectors("vectors.bin")
    assert counts(run("extract", *options)) == (5, 0, 5)
    assert files(STORE) == first
    assert (settings_for(recipes).ocr.engine, settings_for(recipes).regions.detector) == ("rapid", "none")


@settings(derandomize=True, deadline=None, max_examples=8, suppress_health_check=list(HealthCheck))
@given(history=st.lists(st.sets(st.integers(0, 25), min_size=1), min_size=2, max_size=4))
def test_history_changes_no_byte_and_leaves_one_copy(run, monkeypatch, tmp_path_factory, history):
    for stage in STAGES:
        monkeypatch.setitem(DEMANDS, stage, DEMANDS[stage]._replace(per_shard=4))
    monkeypatch.chdir(tmp_path_factory.mktemp("history"))
    monkeypatch.setenv("M4C_CACHE", "cache")
    seen = set()
    for numbers in history:
        result = run("extract", *write_rows(numbered(numbers)), "--replace")
        assert counts(result) == (len(numbers), len(numbers - seen), len(numbers & seen))
        seen |= numbers
    assert sum(len(json.loads(shard.with_suffix(".json").read_text())) for shard in cached_shards()) == 2 * len(seen)
    assert all(shard.stat().st_nlink == 2 for shard in STORE.glob("*/*.lmdb"))
    monkeypatch.setenv("M4C_CACHE", "empty cache")
    run("extract", *write_rows(numbered(history[-1])), "--out", "fresh")
    assert files("fresh") == files(STORE)


def test_stages_run_one_by_one_as_dvc_runs_them(run):
    options = write_rows(numbered(range(3)))
    assert "--only ocr" in run("extract", *options, "--only", "words", fails=True)
    run("extract", *options)
    whole = files(STORE)
    for stage in STAGES:
        shutil.rmtree(STORE / stage)
        assert run("extract", *options, "--only", stage)["computed"] == 0
    assert files(STORE) == whole and "regions/manifest.json" in whole
    assert Store(STORE).stages == ("ocr", "words")
    run("extract", *write_rows(numbered(range(4))), "--only", "ocr")
    assert "do not belong together" in run("inspect", STORE, fails=True)


def test_a_copied_store_counts_as_cached(run, monkeypatch):
    run("extract", *write_rows(numbered(range(5))))
    shutil.copytree(STORE, "copy")
    monkeypatch.setenv("M4C_CACHE", "empty cache")
    assert counts(run("extract", *write_rows(numbered(range(6))), "--out", "copy")) == (6, 1, 5)


def test_a_pulled_stage_counts_as_cached_though_dvc_deletes_it_and_can_be_repaired(monkeypatch):
    def shell(command):
        return subprocess.check_output(command, shell=True, text=True)

    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    options = " ".join(write_rows(numbered(range(5))))
    command = f"{sys.executable} {ROOT / 'cli.py'} extract {options} --only ocr --out features --json > result.json"
    stage = {"cmd": command, "deps": ["ocr.jsonl"], "outs": ["features/ocr"]}
    Path("dvc.yaml").write_text(json.dumps({"stages": {"ocr": stage}}))
    shell("dvc init -q --no-scm && dvc config core.check_update false && dvc config cache.type hardlink")
    shell("dvc remote add -q -d origin remote")
    shell("dvc repro -q && dvc push -q && rm -rf features .dvc/cache && dvc pull -q")
    monkeypatch.setenv("M4C_CACHE", "empty cache")
    write_rows(numbered(range(6)))
    shell("dvc repro -q")
    assert counts(json.loads(Path("result.json").read_text())) == (6, 1, 5)

    (shard,) = Path("features/ocr").glob("*.lmdb")  # one file with DVC's copy and ours
    shard.chmod(0o644), os.truncate(shard, 9000), shard.chmod(0o444)
    shell("dvc repro -q --force --single-item ocr")
    assert Store("features").read("5.png").ocr.tokens == ["word5", "stop"]


def test_export_gives_back_what_was_imported(run):
    row = {"image": "a/b.jpg", "tokens": ["Café", "007"], "boxes": [[1, 2, 30, 40], [35, 2, 99.5, 40]]}
    row |= {"width": 100, "height": 50}
    tiny_vectors("vectors.bin")
    Path("ocr.jsonl").write_text(json.dumps(row))
    run("extract", "--ocr-from", "ocr.jsonl", *QUICK)
    (exported,) = run("export", STORE)
    assert exported.items() >= row.items()
    Path("ocr.jsonl").write_text(json.dumps(exported))
    run("extract", "--ocr-from", "ocr.jsonl", "--out", "again", *QUICK)
    assert run("export", "again") == [exported]


def test_an_image_without_imported_words_is_named(run):
    options = write_images(range(3))
    write_rows(numbered([0, 1, 9]))
    assert run("extract", *options)["failed"] == [{"image": "2.png", "reason": "it has no row in the imported OCR"}]
    assert Store(STORE).names == ["0.png", "1.png"]
    write_rows({"another.png": []})
    assert "path below --images" in run("extract", *options, fails=True)


def test_imported_rows_and_rotations_find_their_images_in_any_spelling(run):
    options = write_images(range(2))
    Path("images/1.png").rename("images/cafe\u0301.png")
    write_rows({"images/0.PNG": ["zero"], "caf\u00e9.png": ["one"]})
    Path("turns.json").write_text(r'{"images\\0.PNG": "90"}', "utf-16")
    assert run("extract", *options, "--rotations", "turns.json")["failed"] == []
    store = Store(STORE)
    assert ([store.read(name).ocr.tokens for name in store.names], store.degrees("0.png")) == ([["zero"], ["one"]], 90)


def test_what_was_not_read_is_counted_on_every_run_also_with_the_store_among_the_images(run):
    write_images(range(3))
    Path("images/notes.docx").touch()
    options = [*write_engine("counting"), "--images", "."]
    expected = {"skipped": {".docx": 1, ".py": 1, ".bin": 1, ".jsonl": 1}, "wordless": 1, "unread": 1}
    for computed in (3, 0):
        result = run("extract", *options)
        result["skipped"].pop(".pyc", None)
        assert result.items() >= (expected | {"computed": computed}).items()
    Path("images/1.png").unlink()
    assert run("extract", *options).items() >= {"wordless": 1, "unread": 0}.items()


def test_edited_code_computes_again_and_a_comment_does_not():
    shutil.copytree(ROOT / "pipeline", "copy/m4c/pipeline", ignore=shutil.ignore_patterns("__pycache__"))
    Path("copy/m4c/__init__.py").touch()
    write_rows(numbered(range(2)))
    program = """
from pathlib import Path
from m4c.pipeline.extraction.extract import extract
from m4c.pipeline.settings import PipelineSettings
settings = PipelineSettings(words={"file": "vectors.bin"})
print(extract(settings, images=None, ocr_from=[Path("ocr.jsonl")], out=Path("store"))["computed"])
"""
    computed = []
    for addition in ("", "# a comment", "ADDED = 1"):
        with Path("copy/m4c/pipeline/stages/words/phoc.py").open("a") as file:
            print(addition, file=file)
        environment = os.environ | {"PYTHONPATH": "copy"}
        computed.append(int(subprocess.check_output([sys.executable, "-c", program], env=environment)))
    assert computed == [2, 0, 2]


def test_a_store_of_format_1_can_be_extracted_into(run):
    shutil.copytree(ROOT / "tests/data/store_v1", STORE)
    options = write_rows(numbered(range(2)))
    assert "--replace" in run("extract", *options, fails=True)
    run("extract", *options, "--replace")
    assert Store(STORE).names == ["0.png", "1.png"] and not list(STORE.glob("regions/*.lmdb"))


def test_single_records_and_extract_share_their_work(run, monkeypatch):
    write_images(range(2, 5))
    options = write_engine("sharing")
    Path("images/4.png").rename("4.png")
    run("extract", *options)
    recipes, stored = Store(STORE).recipes, Store(STORE).read("2.png")
    Path("raise-22").write_text("ValueError")  # if it were read again
    np.testing.assert_equal(vars(cached_record(Extractor(recipes), Path("images/2.png")).words), vars(stored.words))
    assert cached_record(Extractor(recipes), Path("4.png")).ocr.tokens == ["width24"]
    Path("4.png").rename("images/4.png")
    assert counts(run("extract", *options)) == (3, 0, 3)

    monkeypatch.setenv("M4C_CACHE", "vectors.bin/cannot be made")
    assert cached_record(Extractor(recipes), Path("images/3.png")).ocr.tokens == ["width23"]
    with pytest.raises(UserError, match=r"absent\.png"):
        cached_record(Extractor(recipes), Path("absent.png"))


def test_a_document_is_one_image_whose_words_and_objects_have_pages(run, tmp_path):
    write_images([])
    Image.new("RGB", (30, 40)).save("images/scan.tif", save_all=True, append_images=[Image.new("RGB", (50, 40))])
    Path("images/cut.pdf").write_bytes(b"%PDF-1.7")
    result = run("extract", *write_engine("paged"), *as_options(tiny_rcnn(tmp_path)))
    assert [(one["image"], one["reason"][:10]) for one in result["failed"]] == [("cut.pdf", "unreadable")]
    store = Store(STORE)
    record = store.read("scan.tif")
    assert (record.ocr.tokens, record.ocr.pages.tolist()) == (["width30", "width50"], [1, 2])
    assert set(record.regions.pages) == {1, 2} and len(record.words.phoc) == len(record.regions.word_appearance) == 2
    assert store.artefacts("regions")["fc7"]["weight"].shape == (48, 48) and store.stages == STAGES


@pytest.mark.parametrize("text", ['{"": 90}', '{"0.png": 45}', "[90]", "{"])
def test_a_bad_file_of_rotations_is_named(text, run):
    Path("turns.json").write_text(text)
    assert "turns.json must be" in run("extract", *write_images([0]), "--rotations", "turns.json", fails=True)
