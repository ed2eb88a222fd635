import random
from collections import Counter
from pathlib import Path

from benchmarks.clevr_task import ATTRIBUTES, TRIES, generate
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store


def scene(name, rng):
    things = [
        {key: rng.choice(values) for key, values in ATTRIBUTES.items()}
        | {"pixel_coords": [rng.uniform(50, 430), rng.uniform(50, 270), 10], "3d_coords": [0, 0, 0.35]}
        for _ in range(5)
    ]
    x, y, _ = zip(*(thing["pixel_coords"] for thing in things), strict=True)
    sides = {"left": (x, -1), "right": (x, 1), "behind": (y, -1), "front": (y, 1)}
    relationships = {
        side: [[j for j in range(5) if (along[j] - along[i]) * sign > 0] for i in range(5)]
        for side, (along, sign) in sides.items()
    }
    return {"image_filename": name, "objects": things, "relationships": relationships}


def test_answers_are_true_of_the_store_and_balanced_and_splits_share_no_scene():
    rng = random.Random(0)
    scenes = [scene(f"{index}.png", rng) for index in range(90)]
    generate(scenes[:60], scenes[60:], Path("task"), each=50)
    train, val, test = (read_questions(Path(f"task/{split}.jsonl")) for split in ("train", "val", "test"))
    images = [{question.image for question in split} for split in (train, val, test)]
    assert len(set.union(*images)) == sum(map(len, images))
    assert {question.kind for question in train} == {family.__name__ for family in TRIES}
    votes = Counter((question.text, question.answers[0]) for question in train)
    assert all(votes[text, "yes"] == votes[text, "no"] for text, _ in votes)

    store = Store("task/features")

    def find(regions, words):
        wanted = {word.removesuffix("s") for word in words.split()} - {"thing"}
        return [index for index, label in enumerate(regions.labels) if wanted <= set(label.split())]

    checked = Counter()
    for question in train:
        regions, (answer,) = store.read(question.image).regions, question.answers
        if question.kind == "count":
            checked["count"] += 1
            assert len(find(regions, question.text.removeprefix("how many ").removesuffix(" are there"))) == int(answer)
        if " left of the " in question.text:
            checked["left"] += 1
            target, anchor = question.text.split(" is the ")[1].split(" left of the ")
            (anchor,), centres = find(regions, anchor), regions.boxes[:, 0] + regions.boxes[:, 2]
            (found,) = [index for index in find(regions, target) if centres[index] < centres[anchor]]
            assert answer in regions.labels[found].split()
    assert len(checked) == 2
