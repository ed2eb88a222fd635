"""The networks, by the name that `model.network` gives."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from m4c.model.networks.network import Network

NETWORKS = {
    "m4c": "m4c.network:M4C",
    "lorra": "classifiers.lorra:Lorra",
    "ramen": "classifiers.ramen:Ramen",
    "updn": "classifiers.updn:UpDn",
    "ban": "classifiers.ban:Ban",
    "qcg": "classifiers.qcg:Qcg",
    "rn": "classifiers.rn:RelationNetwork",
    "mac": "classifiers.mac:Mac",
    "question-only": "classifiers.question_only:QuestionOnly",
}


def network_class(name: str) -> "type[Network]":
    return pkgutil.resolve_name(f"{__name__}.{NETWORKS[name]}")
