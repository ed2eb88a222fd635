import errno
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from m4c.pipeline.base.errors import UserError
from m4c.pipeline.base.outputs import check_output, claimed, is_ours, output_file, output_folder, published
from m4c.pipeline.store.reader import Store

DATA = Path(__file__).parents[2] / "data"
RECEIPT = ".m4c-files.json"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECEIPT)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def publish(folder, files, **options):
    with output_folder(folder, **options) as draft:
        put(draft, files)


def test_an_input_is_refused_by_any_of_its_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path, {"data/q.csv": "labels", "params.yaml": ""})
    Path("soft.csv").symlink_to("data/q.csv")
    Path("elsewhere").symlink_to("data")
    os.link("data/q.csv", "hard.csv")
    for name in ("data/q.csv", "soft.csv", "hard.csv", "elsewhere/q.csv", "data/../data/q.csv", "params.yaml"):
        with pytest.raises(UserError, match="this command reads"):
            check_output(Path(name), [None, "", "owner/name", "data/q.csv"])
    with pytest.raises(UserError, match="this command reads data"):
        check_output(Path("soft.csv"), ["data"])
    check_output(Path("data/new.csv"), ["data"])


def test_no_file_of_a_model_or_a_store_is_written_even_if_it_is_not_read(tmp_path):
    model, store = (shutil.copytree(DATA / name, tmp_path / name) for name in ("model_v1/model", "store_v1"))
    (tmp_path / "link.json").symlink_to(model / "config.json")
    for path in [*model.glob("*.*"), *store.glob("*/*.*"), tmp_path / "link.json", store / "new" / "manifest.json"]:
        with pytest.raises(UserError, match="is a file of the"):
            check_output(path)
    for folder in (model, store):
        put(folder, {"scores.json": "{}"})
        check_output(folder / "scores.json", [model, store])


def test_folders_and_pipes_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    put(tmp_path, {"file": ""})
    for name, cause in (("", "is a folder"), ("pipe", "a pipe"), ("file/below.json", "in the way")):
        with pytest.raises(UserError, match=cause), output_file(tmp_path / name):
            pass


def test_a_file_is_replaced_whole_or_not_at_all_and_stays_private(tmp_path):
    put(tmp_path, {"out": "old"})
    (tmp_path / "out").chmod(0o600)
    with pytest.raises(OSError, match="full"), output_file(tmp_path / "out") as temporary:
        temporary.write_text("ha")
        raise OSError(errno.ENOSPC, "full")
    assert contents(tmp_path) == {"out": "old"}
    with output_file(tmp_path / "out") as temporary:
        temporary.write_text("new")
    assert contents(tmp_path) == {"out": "new"} and (tmp_path / "out").stat().st_mode & 0o777 == 0o600


def test_a_folder_loses_only_what_m4c_wrote(tmp_path):
    rng, names = random.Random(0), ["a", "b", "sub/c", "sub/d", "sub/deep/e"]
    for trial in range(10):
        folder, users, ours = tmp_path / str(trial), {}, {}
        for turn in range(6):
            files = dict.fromkeys(rng.sample(names, rng.randint(1, 3)), f"turn {turn}")
            if rng.random() < 0.25:
                put(folder, files)
                users |= files
            elif files.keys() & users.keys():
                with pytest.raises(UserError, match="did not write it"):
                    publish(folder, files)
            else:
                publish(folder, files)
                ours = files
            assert contents(folder) == ours | users
            assert {name for name in names if is_ours(folder, name)} == ours.keys() - users.keys()


def test_a_receipt_cannot_name_files_outside_its_folder(tmp_path):
    publish(tmp_path / "out", {"a": "same"})
    put(tmp_path, {"precious": "same"})
    receipt = json.loads((tmp_path / "out" / RECEIPT).read_text())
    receipt["files"]["../precious"] = receipt["files"]["a"]
    put(tmp_path / "out", {RECEIPT: json.dumps(receipt)})
    publish(tmp_path / "out", {"b": "new"})
    assert contents(tmp_path) == {"precious": "same", "out/b": "new"}


def test_a_folder_that_holds_an_input_is_refused(tmp_path):
    publish(tmp_path, {"q.csv": "old"})
    with pytest.raises(UserError, match="this command reads"):
        publish(tmp_path, {"other": "new"}, reads=[tmp_path / "q.csv"])


def test_a_claimed_folder_is_refused_to_others_before_and_after_it_exists(tmp_path):
    folder = tmp_path / "out"
    for turn in ("first", "second"):
        with claimed(folder), ThreadPoolExecutor() as other:
            for _ in range(2):
                with pytest.raises(UserError, match="Another run is writing"):
                    other.submit(publish, folder, {"a": "theirs"}).result()
                publish(folder, {"a": turn})
        assert contents(tmp_path) == {"out/a": turn}


def test_a_store_can_be_read_while_its_folder_is_claimed(tmp_path):
    folder = shutil.copytree(DATA / "store_v1", tmp_path / "store")
    first = Store(folder)
    with claimed(folder):
        assert Store(folder).names == first.names


def test_outputs_of_two_kinds_share_a_folder(tmp_path):
    publish(tmp_path, {"a": "one"}, kind="model")
    publish(tmp_path, {"b": "two"})
    assert (tmp_path / "a").read_text() == "one"


@pytest.mark.parametrize("renames", range(5))
def test_a_folder_that_is_stopped_at_any_rename_reads_as_all_old_or_all_new(tmp_path, monkeypatch, renames):
    publish(tmp_path, {"a": "old", "b": "old"})
    left, replace = iter(range(renames)), Path.replace

    def stopping(source, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stopping)
        publish(tmp_path, {"a": "new", "b": "new"})
    assert len({published(tmp_path, name).read_text() for name in "ab"}) == 1
    publish(tmp_path, {"a": "last"})
    assert contents(tmp_path) == {"a": "last"}
