"""The settings of the networks that choose one whole answer. The defaults are the published ones."""

from typing import Literal

from pydantic import Field

from m4c.pipeline.base.settings import Section


class ClassifierSettings(Section):
    width: int = Field(default=1024, ge=8, le=8192, multiple_of=8)
    """Each hidden layer is this wide, or half, twice or three times as wide, in the published proportions."""
    dropout_scale: float = Field(default=1.0, ge=0, le=1.9)
    """Multiplies each of the network's published dropout rates."""
    softmax: bool = False
    """Train with a softmax over the answers, not a sigmoid for each. MAC always does."""
    random_words: bool = False
    """Start the question's word vectors at random, not from GloVe or FastText. MAC always does."""
    spatial_grid: int = Field(default=16, ge=0, le=64)
    """Append to each region the coordinates of this many by this many points across its box; 0 for none."""
    unit_appearance: bool = True
    """Scale each region's appearance to length 1. RAMEN's code does so exactly when it appends the grid."""
    appearance_dropout: float = Field(default=0.0, ge=0, le=0.9)
    """Extra dropout on each region's appearance, for data sets with few images. LoRRA has none."""
    early_fusion: bool = True
    """RAMEN: join the question to each region before the projector."""
    late_fusion: bool = True
    """RAMEN: join the question to each region again before aggregating."""
    aggregation: Literal["gru", "mean"] = "gru"
    """RAMEN: gru or mean."""
    question_dropout: float = Field(default=0.0, ge=0, le=0.5)
    """RAMEN: dropout on the question vector."""
    glimpses: int = Field(default=8, ge=1, le=64)
    """BAN: attention maps."""
    counter: bool = True
    """BAN: use the counting module."""
    neighbours: int = Field(default=16, ge=1)
    """QCG: edges kept for each region."""
    edge_rate: float = Field(default=1.0, gt=0)
    """QCG: multiplies the learning rate of the layers that choose edges, whose softmax saturates at high rates."""
    reasoning_steps: int = Field(default=12, ge=1, le=64)
    """MAC: how often its cell runs."""
    joint_width: int = Field(default=5000, ge=1, le=20000)
    """LoRRA: the width at which attention and fusion multiply."""
