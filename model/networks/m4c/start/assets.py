"""The sizes, tokenizer and vocabulary of a new M4C."""

from dataclasses import asdict, replace
from typing import Any

from m4c.model.networks.m4c.batches.vocabulary import build_lexicon, build_vocabulary
from m4c.model.networks.m4c.recipes import choose_recipe
from m4c.model.networks.m4c.sizes import PHOC_BITS, Sizes
from m4c.model.networks.m4c.start.pretrained import Encoder
from m4c.model.networks.m4c.start.survey import Survey, survey
from m4c.model.networks.network import Assets, Corpus
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import WIDTH, word_tokenizer
from m4c.pipeline.base.errors import UserError
from m4c.pipeline.formats.question import UNANSWERABLE


def make_assets(settings: ModelSettings, corpus: Corpus) -> Assets:
    own, record, found = settings.m4c, corpus.sample, survey(settings, corpus)
    encoder = Encoder(own.encoder)
    scratch = [own.width, own.heads, 4 * own.width]
    if own.question_from == "glove":
        tokenizer = word_tokenizer(question.text for question in corpus.questions)
    else:
        tokenizer = encoder.tokenizer()
    text: dict[str, Any] = {
        "pieces": tokenizer.get_vocab_size(),
        "piece_width": WIDTH if own.question_from == "glove" else own.width,
        "positions": settings.max_question,
        "question": scratch,
        "joint": scratch,
    }
    if "encoder" in (own.question_from, own.joint_from):
        config = encoder.config()
        if joint_layers(settings).stop > config["layers"]:
            raise UserError(f"{own.encoder} has only {config['layers']} layers. Lower question_layers or joint_layers.")
        if own.joint_from == "encoder":
            text["joint"] = config["sizes"]
        if own.question_from == "encoder":
            text |= {"pieces": config["pieces"], "piece_width": config["sizes"][0], "question": config["sizes"]}
            text["positions"] = config["positions"] - config["first_position"]
    boxes = record.ocr is not None and record.ocr.boxes is not None
    extra = record.words.extra if record.words else None
    if own.extra is True and extra is None:
        raise UserError("model.m4c.extra is true, but the store has no such features. Extract with words.features.")
    sizes = Sizes(
        **text,
        objects=record.regions.appearance.shape[1] if record.regions and own.objects else 0,
        word_appearance=record.regions.word_appearance.shape[1] if record.regions and own.appearance and boxes else 0,
        fc7=len(corpus.fc7[1]) if corpus.fc7 else 0,
        fasttext=record.words.fasttext.shape[1] if record.words and own.fasttext else 0,
        phoc=PHOC_BITS if record.words and own.phoc else 0,
        extra=extra.shape[1] if extra is not None and own.extra else 0,
        boxes=boxes and own.boxes,
        lexicon=build_lexicon(corpus.questions) if own.corrections and own.copying and not found.printed else [],
        printed=found.printed,
        steps=found.steps,
        read_once=found.read_once,
        topics=found.topics,
    )
    return Assets(vocabulary=_vocabulary(settings, found), tokenizer=tokenizer, sizes=asdict(sizes))


def widen_assets(assets: Assets, settings: ModelSettings, corpus: Corpus) -> Assets:
    """For fine-tuning. The old vocabulary keeps its places, and the new words follow it."""
    old = Sizes(**assets.sizes)
    found = survey(settings, corpus, old)
    words = _vocabulary(settings.model_copy(update={"answers_file": ""}), found)
    lexicon = build_lexicon(corpus.questions) + old.lexicon if old.lexicon and not found.printed else []
    sizes = replace(
        old,
        lexicon=list(dict.fromkeys(lexicon)),
        printed=found.printed,
        steps=max(old.steps, found.steps),
        read_once=found.read_once,
        topics=sorted({*old.topics, *found.topics}) if found.topics else [],
    )
    vocabulary = assets.vocabulary + sorted(set(words).difference(assets.vocabulary))
    return replace(assets, vocabulary=vocabulary, sizes=asdict(sizes))


def _vocabulary(settings: ModelSettings, found: Survey) -> list[str]:
    words = build_vocabulary(found.vocabulary_questions, settings, choose_recipe(settings.m4c).split)
    return words + [UNANSWERABLE] * (found.abstains and settings.m4c.vocabulary and UNANSWERABLE not in words)


def joint_layers(settings: ModelSettings) -> range:
    """Which of the encoder's layers the joint transformer takes: those after the question's."""
    own = settings.m4c
    first = own.question_layers if own.question_from == "encoder" else 0
    return range(first, first + (own.joint_layers if own.joint_from == "encoder" else 0))
