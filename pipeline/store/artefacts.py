"""Arrays that belong to a stage and to no image, such as the detector's layer fc7. Each set has a shard to itself."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from m4c.pipeline.store.codec import encode
from m4c.pipeline.store.shards import write_shard

Artefacts = Mapping[str, Mapping[str, np.ndarray]]  # such as {"fc7": {"weight": ..., "bias": ...}}


def write_artefacts(folder: Path, artefacts: Artefacts) -> dict[str, str]:
    """Gives the checksum of each one's shard."""
    return {name: write_shard(folder, {name: encode(dict(artefacts[name]))})[0] for name in sorted(artefacts)}
