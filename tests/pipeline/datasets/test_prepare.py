import hashlib
import json
import os
import time
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from m4c.pipeline.base import download
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.datasets import textvqa
from m4c.pipeline.datasets.prepare import prepare
from m4c.pipeline.datasets.settings import PREPARED, DataSettings
from m4c.pipeline.formats.imported_ocr import read_ocr
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from tests import miniatures
from tests.file_server import file_server


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Stands in for TextVQA's servers, so that no test can reach the real ones."""
    with file_server() as server:
        files = miniatures.textvqa()
        server.files = {f"/{name}": content for name, content in files.items()}
        checksums = {Path(name).name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        monkeypatch.setattr(textvqa, "CHECKSUMS", {name: checksums[name] for name in textvqa.CHECKSUMS})
        monkeypatch.setattr(textvqa, "SITE", server.url)
        monkeypatch.setattr(textvqa, "OPEN_IMAGES", server.url)
        monkeypatch.setattr(download, "PAUSE", 0)
        yield server


def prepared(name, files=None, **values):
    """The summary, the inputs of the later stages, and the training and validation questions."""
    settings = DataSettings(name=name, source=str(miniatures.write("source", files)) if files else "", **values)
    summary, inputs = prepare(settings), settings.inputs()
    return summary, inputs, [q for file in inputs.train for q in read_questions(file)], read_questions(inputs.val)


def test_textvqa_is_downloaded_once_over_a_bad_connection(server):
    server.drops = [10, 10]
    summary, inputs, train, val = prepared("textvqa", test=True)
    assert summary["questions"] == {"train": 3, "val": 2, "test": 1}
    assert val[0] == Question(
        id=3, image="sale.jpg", text="what does it say?", answers=("sale",) * 10, public_dataset="textvqa"
    )
    assert (inputs.images / train[0].image).read_bytes() == miniatures.picture("stop")
    assert json.loads(inputs.rotations.read_text()) == {"exit.jpg": 180, "bank.jpg": 270}
    server.requests.clear()
    prepared("textvqa")
    assert not server.requests and not (inputs.images / "bank.jpg").exists()


def test_textvqa_words_alone(server):
    _, inputs, train, val = prepared("textvqa", photos=False)
    words = read_ocr(inputs.ocr_from)
    assert inputs.images is None and all(words[q.image].tokens == [q.answers[0]] for q in train + val)
    assert all(path.endswith(".json") for path, _ in server.requests)


def test_local_files_take_the_place_of_downloads(server):
    _, inputs, train, val = prepared("textvqa-stvqa", miniatures.textvqa() | miniatures.stvqa())
    assert not server.requests
    assert len(read_questions(inputs.train[0])) == 3 and 0 < len(read_questions(inputs.train[1])) < 12
    assert all((inputs.images / question.image).is_file() for question in train + val)
    assert [q.id for q in prepared("stvqa", miniatures.stvqa())[2]] == [q.id for q in train[3:]]


def test_a_failure_leaves_what_was_prepared(server):
    prepared("textvqa", photos=False)
    server.files["/images/train_val_images.zip"] += b"altered"
    with pytest.raises(UserError, match="wrong checksum"):
        prepared("textvqa")
    assert (PREPARED / "ocr.jsonl").exists() and not (PREPARED / "images").exists()


def test_the_split_moves_no_image_when_others_are_added_and_keeps_copies_together():
    def validating(count):
        """Images 2n and 2n + 1 are the same photo."""
        rows = [{"file_path": f"{n}.jpg", "question": "What?", "answers": ["x"]} for n in range(count)]
        photos = {f"{n}.jpg": b"photo %d" % (n // 2) for n in range(count)}
        val = prepared("stvqa", {"train_task_3.json": {"data": rows}} | photos, photos=False, val_share=0.3)[3]
        return {int(question.image.removesuffix(".jpg")) for question in val}

    before = validating(100)
    assert 10 < len(before) < 50 and before == {number ^ 1 for number in before}
    assert {number for number in validating(120) if number < 100} == before


def test_public_questions_keep_their_official_scorer_before_and_after_prepare(run):
    prepared("stvqa", miniatures.stvqa())
    for file in (Path("source/train_task_3.json"), PREPARED / "train.jsonl"):
        rows = [{"question_id": q.id, "answer": f"-{q.answers[0]}"} for q in read_questions(file)]
        Path("predictions.json").write_text(json.dumps(rows))
        assert run("score", "--questions", file, "--predictions", "predictions.json")["accuracy"] == 1


@pytest.mark.parametrize("place", ["v2_Annotations_Val/{}", "Questions/below/{}", "{}", "v2_Annotations_Val.zip"])
def test_vqa_s_annotations_are_found_where_their_own_zip_leaves_them(place):
    files, name = miniatures.vqa("vqa2"), "v2_mscoco_val2014_annotations.json"
    miniatures.write(
        "Questions",
        {"v2_OpenEnded_mscoco_val2014_questions.json": files["v2_OpenEnded_mscoco_val2014_questions.json"]},
    )
    if place.endswith(".zip"):
        with zipfile.ZipFile(place, "w") as archive:
            archive.writestr(name, json.dumps(files[name]))
    else:
        miniatures.write(".", {place.format(name): files[name]})
    questions = read_questions(Path("Questions/v2_OpenEnded_mscoco_val2014_questions.json"))
    assert [question.answers for question in questions] == [("taxi",) * 10, ("bank",) * 10]


def test_ocrvqa_keeps_the_questions_of_lost_covers(server):
    files = miniatures.ocrvqa(server)
    server.files["/covers/open.jpg"] = b"<html>Not here</html>"
    summary, inputs, train, val = prepared("ocrvqa", files)
    assert (summary["images"], len(train), len(val)) == (3, 8, 2)
    assert json.loads((PREPARED / "missing.json").read_text()) == ["0000.jpg", "0002.jpg"]
    assert train[2] == Question(
        id="0001-0", image="0001.gif", text=train[0].text, answers=("Exit",), public_dataset="ocrvqa"
    )
    assert Image.open(inputs.images / "0001.gif").format == "GIF"


def test_ocrvqa_retries_a_passing_failure(server):
    files = miniatures.ocrvqa(server)
    cover, server.files["/covers/taxi.jpg"] = server.files["/covers/taxi.jpg"], 503
    with pytest.raises(UserError, match="503"):
        prepared("ocrvqa", files)
    server.files["/covers/taxi.jpg"] = cover
    server.requests.clear()
    assert prepared("ocrvqa", files)[0]["images"] == 4
    assert sorted(path for path, _ in server.requests) == ["/covers/stop.jpg", "/covers/taxi.jpg"]


@pytest.mark.parametrize("name", ["vqa1", "vqa2", "tdiuc", "cvqa", "vqacp2"])
def test_vqa_and_its_relatives(name):
    summary, inputs, train, val = prepared(name, miniatures.vqa(name))
    resplit = name in ("cvqa", "vqacp2")
    assert train and val and summary["questions"].get("test") == (2 if resplit else None)
    assert (len(train + val) == 4) if resplit else (len(train), len(val)) == (4, 2)
    for question in train + val:
        word = miniatures.WORDS[question.id - 1000]
        assert (question.answers, question.kind) == (((word,), "color") if name == "tdiuc" else ((word,) * 10, "other"))
        assert question.image.startswith("COCO_")
        assert (inputs.images / question.image).read_bytes() == miniatures.picture(word)


@pytest.mark.parametrize(
    "name, split", [("clevr", "val"), ("clevr-humans", "val"), ("clevr-cogent-a", "valA"), ("clevr-cogent-b", "valB")]
)
def test_clevr_and_its_relatives(name, split):
    summary, _, _, val = prepared(name, miniatures.clevr(name))
    assert summary["images"] == 4
    assert [(q.id, q.image, q.answers) for q in val] == [(n, f"CLEVR_{split}_00000{n}.png", ("2",)) for n in range(2)]
    assert [q.kind for q in val] == ([None, None] if name == "clevr-humans" else ["count", "compare_numbers"])


@pytest.mark.parametrize(
    "without, message",
    [
        ("val2014_questions", "v2_OpenEnded_mscoco_val2014_questions.json is needed"),
        ("val2014_annotations", "val split of vqa2 has no answers"),
        ("COCO_val2014", "2 of the 2 val images are missing"),
    ],
)
def test_an_incomplete_source_is_refused(without, message):
    with pytest.raises(UserError, match=message):
        prepared("vqa2", {name: content for name, content in miniatures.vqa("vqa2").items() if without not in name})


def test_an_image_name_cannot_lead_out_of_the_folder(server):
    books = miniatures.ocrvqa(server)["dataset.json"]
    with pytest.raises(UserError, match="outside its folder"):
        prepared("ocrvqa", {"dataset.json": books | {"../../out": books["0002"]}})


@pytest.mark.parametrize("receipt", [True, False], ids=["with a receipt", "as version 0.1 left it"])
def test_only_files_that_prepare_wrote_are_removed(receipt):
    prepared("textvqa", test=True)
    if not receipt:
        (PREPARED / ".m4c-files.json").unlink()
        os.utime(PREPARED / "summary.json")
        time.sleep(0.02)  # the file system's clock is coarse
    miniatures.write(PREPARED, {"images/mine.jpg": b"mine", "images/stop.jpg": b"edited"})
    prepared("textvqa", photos=False)
    assert sorted(path.name for path in (PREPARED / "images").iterdir()) == ["mine.jpg", "stop.jpg"]
    assert not (PREPARED / "test.jsonl").exists()
    miniatures.write(PREPARED, {"train.jsonl": b"corrected"})
    with pytest.raises(UserError, match=r"train\.jsonl would be overwritten"):
        prepared("textvqa", photos=False)


def test_prepared_files_that_the_settings_name_are_not_removed():
    prepared("textvqa")
    with pytest.raises(UserError, match="this command reads"):
        prepare(DataSettings(images=str(PREPARED / "images")))


def test_own_files_turn_the_demo_off():
    inputs = DataSettings(name="demo", images="photos", train="mine.csv").inputs()
    assert (inputs.images, inputs.train, inputs.val) == (Path("photos"), [Path("mine.csv")], None)
    assert DataSettings().inputs().images is None
