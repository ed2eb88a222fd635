"""Chooses where and in what precision to compute."""

from typing import TYPE_CHECKING, Literal

from m4c.pipeline.base.errors import UserError

if TYPE_CHECKING:
    import torch  # which takes seconds, so only the functions that need it import it


def usable_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's CPU quota."""
    from dask.system import cpu_count

    return cpu_count()


def choose_device(name: str = "auto") -> "torch.device":
    """`auto` is a GPU where there is one, else the CPU."""
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UserError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.") from None
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"The device is set to {name}, but PyTorch sees no such GPU. Set it to auto or cpu.")
    return device


def choose_dtype(precision: Literal["auto", "fp32", "bf16"], device: "torch.device") -> "torch.dtype":
    """`auto` is bfloat16 only where the hardware has instructions for it: emulated, it is slower than float32."""
    import torch

    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
