import json
from pathlib import Path

import numpy as np

from m4c.model.data.training import fixed_fields, read_data, validation_questions
from m4c.pipeline.formats.question import Question
from m4c.pipeline.store.records import Recipe
from m4c.pipeline.store.writer import write_store
from tests.model.tiny import tiny_record


def collection(name, photos):
    """A store and its questions. `photos` maps each image's name to a number that stands for its content."""
    records = [(image, tiny_record([f"w{n}"], np.random.default_rng(n))) for image, n in photos.items()]
    write_store(Path(name), records, {"ocr": Recipe(settings={}, identity={})})
    rows = [{"image": image, "question": f"about {image}", "answer": str(n)} for image, n in photos.items()]
    Path(f"{name}.json").write_text(json.dumps(rows))
    return Path(name), Path(f"{name}.json")


def sides(*collections):
    data = read_data(*zip(*collections, strict=True), None, 0.2)
    return data, {q.answers[0] for q, _ in data.items}, {q.answers[0] for q in data.validation}


def test_equal_photos_stay_on_one_side_under_any_name_and_in_any_store():
    twice = collection("twice", {f"{copy}{n}.jpg": n for n in range(60) for copy in "ab"})
    other = collection("other", {f"c{n}.jpg": n for n in range(30, 90)})
    data, trained, validated = sides(twice, other)
    assert not trained & validated and len(trained | validated) == 90 and 5 < len(validated) < 20
    assert {question.answers[0] for question in data.first_file}.isdisjoint(validated)


def test_more_photos_move_none_and_the_slice_is_found_again_without_its_names():
    few, trained, validated = sides(collection("few", {f"{n}.jpg": n for n in range(60)}))
    more, trained_now, validated_now = sides(collection("more", {f"new{n}.jpg": n for n in range(120)}))
    assert trained < trained_now and validated < validated_now
    assert ".jpg" not in json.dumps(few.source)
    again = validation_questions(few.source | {"file": "more.json"}, more.stores[0])
    assert {question.answers[0] for question in again} == validated


def test_validation_images_that_are_trained_on_are_pointed_out(capsys):
    store, questions = collection("all", {"a.jpg": 0, "b.jpg": 1, "copy.jpg": 1, "c.jpg": 2})
    rows = json.loads(questions.read_text())
    questions.write_text(json.dumps(rows[:2]))
    Path("val.json").write_text(json.dumps(rows[2:]))
    read_data([store], [questions], Path("val.json"), 0.1)
    assert "1 of the 2 images in val.json are trained on too" in capsys.readouterr().err


def test_fields_are_kept_in_order_and_free_questions_are_not():
    def asked(text, images, field_name=None):
        return [Question(id=0, image=f"{n}.jpg", text=text, field_name=field_name) for n in range(images)]

    fixed = asked("Total?", 20) + asked("Date?", 15)
    assert list(fixed_fields(fixed + asked("Is this Ann's bill?", 1))) == ["Total?", "Date?"]
    assert fixed_fields(asked("What is the shop?", 1, "Shop")) == {"Shop": "What is the shop?"}
    free = [Question(id=n, image=f"{n}.jpg", text=f"Who is person {n}?") for n in range(20)]
    assert fixed_fields(free) == fixed_fields(free + asked("What brand?", 10)) == {}


def test_fine_tuning_validates_on_what_the_starting_model_held_out():
    store, questions = collection("all", {f"{n}.jpg": n for n in range(40)})
    source = {"images": ["3.jpg", "4.jpg", "5.jpg"]}  # as format 1 has it
    for _ in range(2):
        data = read_data([store], [questions], None, 0.2, source)
        assert [question.image for question in data.validation] == ["3.jpg", "4.jpg", "5.jpg"]
        source = data.source
    unrelated = read_data([store], [questions], None, 0.2, {"images": ["3.jpg", "x.jpg", "y.jpg"]})
    assert unrelated.validation == read_data([store], [questions], None, 0.2).validation
