"""Gives the tensors of MMF's M4C our names and shapes."""

from collections.abc import Mapping

from torch import Tensor

from m4c.model.networks.m4c.network import M4C
from m4c.model.networks.m4c.start.pretrained import embedding_weights, layer_weights

# Ours, and MMF's.
MODULES = {
    "text_out": "text_bert_out_linear",
    "objects.fc7": "obj_faster_rcnn_fc7.lc",
    "objects.features.0": "linear_obj_feat_to_mmt_in",
    "objects.features.1": "obj_feat_layer_norm",
    "objects.box.0": "linear_obj_bbox_to_mmt_in",
    "objects.box.1": "obj_bbox_layer_norm",
    "words.fc7": "ocr_faster_rcnn_fc7.lc",
    "words.features.0": "linear_ocr_feat_to_mmt_in",
    "words.features.1": "ocr_feat_layer_norm",
    "words.box.0": "linear_ocr_bbox_to_mmt_in",
    "words.box.1": "ocr_bbox_layer_norm",
    "previous.position": "mmt.prev_pred_embeddings.position_embeddings",
    "previous.source": "mmt.prev_pred_embeddings.token_type_embeddings",
    "previous.vocabulary_norm": "mmt.prev_pred_embeddings.ans_layer_norm",
    "previous.word_norm": "mmt.prev_pred_embeddings.ocr_layer_norm",
    "previous.norm": "mmt.prev_pred_embeddings.emb_layer_norm",
    "pointer.query": "ocr_ptr_net.query",
    "pointer.key": "ocr_ptr_net.key",
    "classifier": "classifier.module",
}


def from_mmf(tensors: Mapping[str, Tensor], network: M4C) -> dict[str, Tensor]:
    """A state for `network`. Raises KeyError with the end of MMF's name for a tensor that is missing."""

    def below(prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    parts = {
        "text": embedding_weights(below("text_bert.")),
        "question": layer_weights(below("text_bert."), range(len(network.question.layers))),
        "joint": layer_weights(below("mmt."), range(len(network.joint.layers))),
    }
    state = {f"{part}.{name}": tensor for part, own in parts.items() for name, tensor in own.items()}
    ours = network.state_dict()
    for name in ours.keys() - state.keys():
        module, _, kind = name.rpartition(".")
        state[name] = tensors[f"{MODULES[module]}.{kind}"]
    # MMF has table rows that it never reads, and columns that only ever meet zeros.
    for name in ("previous.position.weight", "previous.source.weight"):
        state[name] = state[name][: len(ours[name])]
    name = "words.features.0.weight"
    state[name] = state[name][:, : ours[name].shape[1]]
    return state
