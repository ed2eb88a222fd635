"""The `train` section of `params.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, WrapValidator

from m4c.pipeline.base.settings import Section


def _one_message(expected: str) -> WrapValidator:
    """Else a wrong value would get a message for each type that it could have had."""

    def check(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"{value!r} is not {expected}.") from None

    return WrapValidator(check)


Clip = Annotated[Annotated[float, Field(gt=0)] | Literal["none"], _one_message("a number above 0, or none")]
Interval = Annotated[Annotated[int, Field(ge=0)] | Literal["end"], _one_message("a number of updates, or end")]
Choice = Annotated[bool | Literal["auto"], _one_message("true, false or auto")]


class TrainSettings(Section):
    seed: int = Field(default=0, ge=0)
    """The same seed gives the same weights on one machine."""
    start_from: str = ""
    """A saved model to fine-tune, as a folder or a Hugging Face id. Its own `model` settings are used."""
    epochs: float = Field(default=8, gt=0)
    """Passes over the training questions."""
    min_steps: int = Field(default=200, ge=0)
    """A small training set gets more epochs, until it has had this many updates."""
    steps: int = Field(default=0, ge=0)
    """The number of updates, if not 0. It then replaces `epochs` and `min_steps`."""
    batch_size: int = Field(default=32, ge=1)
    """Questions in an update, over all processes."""
    micro_batch: int = Field(default=128, ge=1)
    """The most questions on one device at a time. Lower it to save memory: the gradient stays the same.
    On a CPU, M4C lowers it by itself for long inputs. Networks with batch norm, such as RAMEN, get whole batches."""
    optimiser: Literal["adam", "adamw", "adamax"] = "adamw"
    """The optimiser."""
    lr: float = Field(default=5e-4, gt=0)
    """The learning rate."""
    weight_decay: float = Field(default=0.01, ge=0)
    """With adamw: the decay of weight matrices."""
    clip: Clip = 1.0
    """The largest gradient norm; none for no clipping."""
    schedule: Literal["linear", "steps", "table"] = "linear"
    """After the warm-up the rate falls linearly to 0, or by `decay` at each milestone. table uses `epoch_factors`."""
    warmup: int = Field(default=200, ge=0)
    """Updates over which the rate rises from a fifth. With the linear schedule, at most a tenth of the run."""
    milestones: list[int] = Field(default=[])
    """With the steps schedule: the updates after which the rate is multiplied by `decay`."""
    decay: float = Field(default=0.1, gt=0)
    """See `milestones`."""
    epoch_factors: list[float] = Field(default=[1.0], min_length=1)
    """With the table schedule: what the rate is multiplied by in each epoch. The last one holds on."""
    average: float = Field(default=0.0, ge=0, lt=1)
    """If not 0, validate and keep a moving average of the weights, with this decay."""
    validate_every: Interval = 0
    """Updates between validations; 0 for once an epoch, end for only at the end. The best model is kept."""
    patience: int = Field(default=0, ge=0)
    """Stop after this many validations without a better score; 0 never stops early."""
    val_share: float = Field(default=0.1, gt=0, lt=1)
    """Without validation questions, this share of the training images validates."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """auto is bf16 where the hardware has it, else fp32. fp16, with loss scaling, is for cards such as the T4."""
    execution: Literal["auto", "plain", "graphs", "compiled"] = "plain"
    """For M4C on a GPU: graphs replays each update as a CUDA graph, and compiled also fuses its operations, which takes
    a minute at the start. auto chooses by the length of the run."""
    resident: Choice = False
    """For M4C: keep the features on the GPU. auto does if they take under half of its free memory."""
    checkpoint_seconds: float = Field(default=120, ge=0)
    """How often the state is saved for resuming."""
