"""The networks, by the name that `model.network` gives."""

from typing import TYPE_CHECKING

from m4c.pipeline.base.parts import part_class

if TYPE_CHECKING:
    from m4c.model.networks.network import Network

NETWORKS = {
    "m4c": "m4c.model.networks.m4c.network:M4C",
    "lorra": "m4c.model.networks.classifiers.lorra:Lorra",
    "ramen": "m4c.model.networks.classifiers.ramen:Ramen",
    "updn": "m4c.model.networks.classifiers.updn:UpDn",
    "ban": "m4c.model.networks.classifiers.ban:Ban",
    "qcg": "m4c.model.networks.classifiers.qcg:Qcg",
    "rn": "m4c.model.networks.classifiers.rn:RelationNetwork",
    "mac": "m4c.model.networks.classifiers.mac:Mac",
    "question-only": "m4c.model.networks.classifiers.question_only:QuestionOnly",
    "ready": "m4c.model.networks.vlm.network:Ready",
}


def network_class(name: str) -> "type[Network]":
    from m4c.model.networks.network import Network  # which loads PyTorch

    return part_class(name, NETWORKS, Network)
