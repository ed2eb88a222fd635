"""The `evaluate` section of `params.yaml`."""

from typing import Literal

from pydantic import Field

from m4c.pipeline.base.settings import Precision, Section

Metric = Literal["auto", "soft", "exact", "vqa", "tdiuc"]


class EvaluateSettings(Section):
    metric: Metric = "auto"
    """auto is the model's own metric if it has one. Else public data sets, and questions with ten answers, are scored
    as on the leaderboards, and your own by a match that keeps signs and the separators in numbers."""
    batch_size: int = Field(default=64, ge=1)
    """The most questions answered at a time."""
    precision: Precision = "auto"
    """auto is bf16 where the hardware has it, else fp32."""
    execution: Literal["auto", "plain", "graphs", "compiled"] = "plain"
    """For M4C on a GPU: as `train.execution`, for the decoding of many questions."""
