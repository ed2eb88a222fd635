"""The demo: seeded scenes of signs, and questions that each need one ability.

Every sign has a row to itself, so reading order says nothing of left and right. Colours, places and texts are drawn
independently, so none gives another away. Names, prices and years are split between training and validation.
"""

import random
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from m4c.pipeline.datasets.drawing import COLOURS, Sign, draw
from m4c.pipeline.formats.table import Row

SOLD_BY_TRADE = {
    "BAKERY": "bread",
    "CAFE": "coffee",
    "FLORIST": "flowers",
    "DAIRY": "milk",
    "BUTCHER": "meat",
    "PHARMACY": "medicine",
}


def make_demo(images: Path, split: str, count: int, seed: int) -> Iterator[Row]:
    """Draw `count` scenes into `images`, and yield their questions."""
    images.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        rng = random.Random(f"{seed} {split} {index}")  # its own generator: more images leave these unchanged
        signs = choose_signs(rng, split)
        name = f"{split}_{index:04d}"
        draw(signs, rng).save(images / f"{name}.jpg", quality=90)
        for number, (kind, question, answer) in enumerate(ask(signs, rng)):
            about = {"question_id": f"{name}_{number}", "image": f"{name}.jpg"}
            yield about | {"question": question, "answers": [answer.lower()], "type": kind}


def choose_signs(rng: random.Random, split: str) -> list[Sign]:
    """The shop's name, and one or two of its trade, a price and a year; from the top down."""

    def word_of_this_split(make: Callable[[random.Random], str]) -> str:
        while True:
            word = make(rng)
            if (zlib.crc32(word.encode()) % 5 == 0) == (split == "val"):
                return word

    case = rng.choice([str.upper, str.title])
    texts = {
        "name": case(" ".join(dict.fromkeys(word_of_this_split(_name) for _ in range(rng.choice([1, 2]))))),
        "trade": rng.choice(list(SOLD_BY_TRADE)),
        "price": word_of_this_split(lambda rng: f"${rng.randint(1, 49)}.{rng.randrange(0, 100, 5):02d}"),
        "year": word_of_this_split(lambda rng: str(rng.randint(1700, 2025))),
    }
    kinds = ["name", *rng.sample(["trade", "price", "year"], 2)] if rng.random() < 0.85 else ["name", "price"]
    rng.shuffle(kinds)
    places = ["left", "right", "middle"][: len(kinds)]
    rng.shuffle(places)
    colours = rng.sample(list(COLOURS), len(kinds))
    return [
        Sign(kind=kind, text=texts[kind], colour=colour, place=place)
        for kind, colour, place in zip(kinds, colours, places, strict=True)
    ]


def _name(rng: random.Random) -> str:
    syllables = (rng.choice("bdfkmnprstvz") + rng.choice("aeiou") for _ in range(2))
    return "".join(syllables) + rng.choice(["k", "x", "ra", "do", "va", "ni", "m", "ta"])


def ask(signs: list[Sign], rng: random.Random) -> Iterator[tuple[str, str, str]]:
    """Six of (type, question, answer)."""
    by_kind = {sign.kind: sign for sign in signs}
    copied = [sign for sign in signs if sign.kind != "trade"]  # a trade's word is also seen in training

    name = by_kind["name"].text
    yield "several words" if " " in name else "copy", "What is the shop called?", name

    sign = rng.choice([sign for sign in copied if sign.kind != "name"])
    yield "spelling", "What is the price?" if sign.kind == "price" else "Which year is shown?", sign.text

    if "trade" in by_kind and rng.random() < 0.75:
        yield "vocabulary", "What is sold here?", SOLD_BY_TRADE[by_kind["trade"].text]
    else:
        kind = rng.choice(["price", "year"])
        yield "vocabulary", f"Is there a {kind}?", "yes" if kind in by_kind else "no"

    sign = rng.choice([sign for sign in copied if sign.place != "middle"])
    yield "position", f"What does the sign on the {sign.place} say?", sign.text

    sign = rng.choice(copied)
    yield "colour", f"What does the {sign.colour} sign say?", sign.text

    sign = rng.choice(copied)
    yield "colour", f"What colour is the sign with the {sign.kind}?", sign.colour
