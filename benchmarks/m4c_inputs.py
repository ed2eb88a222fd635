"""A paper-size store, questions and network for the M4C benchmarks. The features and weights are random."""

import random
import string
from dataclasses import asdict

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from benchmarks.timing import Options
from m4c.model.data.examples import Item
from m4c.model.networks.m4c.batches.vocabulary import build_vocabulary, paper_words
from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.start.pretrained import Encoder
from m4c.model.networks.network import Assets
from m4c.model.params import Params
from m4c.pipeline.formats.imported_ocr import read_ocr
from m4c.pipeline.formats.question import Question
from m4c.pipeline.formats.questions import read_questions
from m4c.pipeline.store.reader import Store
from m4c.pipeline.store.records import Ocr, Recipe, Record, Regions, Stage, Words
from m4c.pipeline.store.writer import write_store

STAGES: tuple[Stage, ...] = ("ocr", "regions", "words")
Texts = tuple[list[Question], dict[str, list[str]], Tokenizer]


def paper_size(options: Options, params: Params, count: int) -> tuple[M4C, list[Item]]:
    """`count` questions, each about an image of its own, so that no work is shared between them."""
    questions, tokens, tokenizer = _textvqa(options, params) if options.data else _generated()
    vocabulary = build_vocabulary(questions, params.model, paper_words)
    asked = list({question.image: question for question in questions}.values())
    asked = random.Random(0).sample(asked, min(count, len(asked)))
    rng = np.random.default_rng(0)
    records = ((question.image, _record(tokens[question.image], rng)) for question in asked)
    write_store(options.scratch / "store", records, {stage: Recipe(settings={}, identity={}) for stage in STAGES})
    store = Store(options.scratch / "store")
    bert = [768, 12, 3072]
    sizes = Sizes(pieces=30522, piece_width=768, positions=512, question=bert, joint=bert)
    features = {"objects": 2048, "word_appearance": 2048, "fc7": 2048, "fasttext": 300, "phoc": 604, "boxes": True}
    network = M4C(params.model, Assets(vocabulary=vocabulary, tokenizer=tokenizer, sizes=asdict(sizes) | features))
    return network, [(question, store) for question in asked]


def _textvqa(options: Options, params: Params) -> Texts:
    """The validation set has what the paper trains on: Rosetta's words, and ten answers."""
    assert options.data
    folder = options.data / "textvqa" if (options.data / "textvqa").is_dir() else options.data
    tokens = {image: row.to_ocr(None).tokens for image, row in read_ocr([folder / "ocr.jsonl"]).items()}
    return read_questions(folder / "val.jsonl"), tokens, Encoder(params.model.m4c.encoder).tokenizer()


def _generated() -> Texts:
    """About TextVQA's lengths: 8 words a question, 13 in an image and 1.6 in an answer."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(8000)]
    questions, tokens = [], {}
    for index in range(8000):
        own = tokens[f"{index}.jpg"] = rng.choices(words, k=1 + int(rng.expovariate(1 / 13)))
        answers = [" ".join(own[: 1 + int(rng.expovariate(1))]) for _ in range(2)] * 5
        text = " ".join(rng.choices(words, k=rng.randint(4, 12)))
        questions.append(Question(id=index, image=f"{index}.jpg", text=text, answers=tuple(answers)))
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words, 3)} | {"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return questions, tokens, tokenizer


def _record(tokens: list[str], rng: np.random.Generator) -> Record:
    def random(*shape: int) -> np.ndarray:
        return rng.random(shape, np.float32)

    n, size = len(tokens), (1024, 768)
    return Record(
        ocr=Ocr(tokens=tokens, boxes=random(n, 4), confidences=random(n), lines=np.zeros(n, np.int32), size=size),
        regions=Regions(
            boxes=random(100, 4),
            labels=["object"] * 100,
            scores=random(100),
            appearance=random(100, 2048).astype(np.float16),
            word_appearance=random(n, 2048).astype(np.float16),
            size=size,
        ),
        words=Words(fasttext=random(n, 300) - 0.5, phoc=np.packbits(random(n, 604) < 0.05, axis=1)),
    )
