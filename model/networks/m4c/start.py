"""What a new M4C is made from: its sizes, vocabulary and starting weights."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from m4c.model.networks.m4c.embeddings import Standardise
from m4c.model.networks.m4c.pretrained import Encoder, embedding_weights, layer_weights
from m4c.model.networks.m4c.sizes import Sizes
from m4c.model.networks.m4c.vocabulary import build_lexicon, build_vocabulary
from m4c.model.networks.network import Assets, Corpus
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import WIDTH, word_table, word_tokenizer
from m4c.pipeline.base.errors import UserError

if TYPE_CHECKING:
    from m4c.model.networks.m4c.network import M4C

PHOC_BITS = 604


def make_assets(settings: ModelSettings, corpus: Corpus) -> Assets:
    own, record = settings.m4c, corpus.sample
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
        if _joint_layers(settings).stop > config["layers"]:
            raise UserError(f"{own.encoder} has only {config['layers']} layers. Lower question_layers or joint_layers.")
        if own.joint_from == "encoder":
            text["joint"] = config["sizes"]
        if own.question_from == "encoder":
            text |= {"pieces": config["pieces"], "piece_width": config["sizes"][0], "question": config["sizes"]}
            text["positions"] = config["positions"] - config["first_position"]
    if settings.max_question > text["positions"]:
        raise UserError(f"model.max_question is over the {text['positions']} positions of {own.encoder}.")
    boxes = record.ocr is not None and record.ocr.boxes is not None
    sizes = Sizes(
        **text,
        objects=record.regions.appearance.shape[1] if record.regions and own.objects else 0,
        word_appearance=record.regions.word_appearance.shape[1] if record.regions and own.appearance and boxes else 0,
        fc7=len(corpus.fc7[1]) if corpus.fc7 else 0,
        fasttext=record.words.fasttext.shape[1] if record.words and own.fasttext else 0,
        phoc=PHOC_BITS if record.words and own.phoc else 0,
        boxes=boxes and own.boxes,
        lexicon=build_lexicon(corpus.questions) if own.corrections and own.copying else [],
    )
    vocabulary = build_vocabulary(corpus.vocabulary_questions, settings)
    return Assets(vocabulary=vocabulary, tokenizer=tokenizer, sizes=asdict(sizes))


@torch.no_grad()
def load_starting_weights(network: "M4C", corpus: Corpus) -> None:
    settings, own = network.settings, network.settings.m4c
    encoder = Encoder(own.encoder)
    bert = encoder.weights() if "encoder" in (own.question_from, own.joint_from) else {}
    if own.question_from == "encoder":
        network.text.load_state_dict(embedding_weights(bert, encoder.config()["first_position"]))
        network.question.load_state_dict(layer_weights(bert, range(own.question_layers)))
    if own.question_from == "glove":
        network.text.piece.weight.copy_(word_table(network.assets.tokenizer, settings, corpus))
    for regions in (network.objects, network.words):
        if regions and regions.fc7 and corpus.fc7:
            regions.fc7.load_state_dict({"weight": torch.tensor(corpus.fc7[0]), "bias": torch.tensor(corpus.fc7[1])})
    if own.standardise:
        _measure_appearance(network, corpus)
    if own.joint_from == "encoder":
        network.joint.load_state_dict(layer_weights(bert, _joint_layers(settings)))
    if own.joint_from == "encoder" and own.word_pieces:
        _ease_in(network)


def _measure_appearance(network: "M4C", corpus: Corpus) -> None:
    stored = [record.regions for record in corpus.records if record.regions]
    objects = [regions.appearance[: network.settings.max_objects] for regions in stored]
    words = [regions.word_appearance[: network.settings.max_ocr] for regions in stored]
    for embedding, arrays in ((network.objects, objects), (network.words, words)):
        if embedding and isinstance(embedding.standardise, Standardise) and any(map(len, arrays)):
            embedding.standardise.measure(embedding.see(torch.from_numpy(np.concatenate(arrays)).float()))


def _joint_layers(settings: ModelSettings) -> range:
    """Which of the encoder's layers the joint transformer takes: those after the question's."""
    own = settings.m4c
    first = own.question_layers if own.question_from == "encoder" else 0
    return range(first, first + (own.joint_layers if own.joint_from == "encoder" else 0))


def _ease_in(network: "M4C") -> None:
    """Pretrained layers expect inputs like their own embeddings, so the new parts start quietly beside them."""
    gain = network.text.norm.weight.mean().item()
    words = network.words
    looks = 0.6 if network.batcher.sizes.word_appearance else 0.15  # the pieces already say most of what spelling does
    for module, share in ((network.objects, 0.5), (words.features, looks), (words.box, 0.6), (network.previous, 0.7)):
        for norm in module.modules() if module else []:
            if isinstance(norm, nn.LayerNorm):
                norm.weight.fill_(gain * share)
    for regions in (network.objects, words):
        if regions and regions.box:  # measured from the image's middle, left and right are opposites
            weight, bias = regions.box[0].parameters()
            bias.mul_(0.3).sub_(weight.sum(dim=1) / 2)
    # A vocabulary word starts as the mean of its pieces, so that it is like the same word in the image.
    table = network.text.piece.weight
    for row, word in zip(network.classifier.weight, network.assets.vocabulary, strict=True):
        if ids := network.assets.tokenizer.encode(word, add_special_tokens=False).ids:
            row.copy_(table[ids].mean(dim=0))
