"""The starting weights of a new M4C."""

from typing import Protocol

import numpy as np
import torch
from torch import nn

from m4c.model.networks.kernels import Linear
from m4c.model.networks.m4c.decoder import PreviousChoice
from m4c.model.networks.m4c.embeddings import FieldEmbedding, RegionEmbedding, Standardise, TextEmbedding
from m4c.model.networks.m4c.start.assets import joint_layers
from m4c.model.networks.m4c.start.pretrained import Encoder, embedding_weights, layer_weights
from m4c.model.networks.m4c.transformer import Transformer
from m4c.model.networks.network import Assets, Corpus
from m4c.model.networks.settings import ModelSettings
from m4c.model.networks.word_table import word_table


class Blocks(Protocol):
    """The parts of M4C that do not simply start from random weights."""

    settings: ModelSettings
    assets: Assets
    text: TextEmbedding
    question: Transformer
    objects: RegionEmbedding | None
    words: RegionEmbedding
    field: FieldEmbedding | None
    previous: PreviousChoice
    joint: Transformer
    classifier: Linear


@torch.no_grad()
def load_starting_weights(network: Blocks, corpus: Corpus) -> None:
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
    _measure_features(network, corpus)
    if own.joint_from == "encoder":
        network.joint.load_state_dict(layer_weights(bert, joint_layers(settings)))
    if own.joint_from == "encoder" and own.word_pieces:
        _ease_in(network)


def _measure_features(network: Blocks, corpus: Corpus) -> None:
    records = list(corpus.records)
    extra = [record.words.extra for record in records if record.words and record.words.extra is not None]
    if network.words.extra and any(map(len, extra)):
        standardise = network.words.extra[0]
        assert isinstance(standardise, Standardise)
        standardise.measure(torch.from_numpy(np.concatenate(extra)), alike=False)
    stored = [record.regions for record in records if record.regions]
    objects = [regions.appearance[: network.settings.max_objects] for regions in stored]
    words = [regions.word_appearance[: network.settings.max_ocr] for regions in stored]
    for embedding, arrays in ((network.objects, objects), (network.words, words)):
        if embedding and isinstance(embedding.standardise, Standardise) and any(map(len, arrays)):
            embedding.standardise.measure(embedding.see(torch.from_numpy(np.concatenate(arrays)).float()))


def _ease_in(network: Blocks) -> None:
    """Pretrained layers expect inputs like their own embeddings, so the new parts start quietly beside them."""
    gain = network.text.norm.weight.mean().item()
    words = network.words
    looks = 0.6 if network.assets.sizes["word_appearance"] else 0.15  # the pieces say most of what spelling does
    shares = [(words.features, looks), (words.box, 0.6), (words.extra, 0.6)]
    for module, share in [(network.objects, 0.5), *shares, (network.previous, 0.7), (network.field, 0.7)]:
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
