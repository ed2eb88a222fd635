"""Any ResNet or ResNeXt in torchvision's layout, for inference: sizes come from the weights, batch norm is folded."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from m4c.pipeline.stages.regions.checkpoint import Weights

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Conv:
    """A convolution with its batch norm folded in. Maps are channels-last, which CPUs and tensor cores both want."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, groups: int) -> None:
        self.weight = weight.to(memory_format=torch.channels_last)
        self.bias = bias.to(weight)
        self.geometry = ([weight.shape[-1] // 2] * 2, [stride] * 2, [1, 1], groups)  # padding, stride, dilation
        # oneDNN adds the shortcut and applies ReLU while a tile is still in cache.
        self.fused = weight.is_cpu and _has_onednn(weight.dtype)

    def __call__(self, x: Tensor, *, relu: bool = True, shortcut: Tensor | None = None) -> Tensor:
        """relu(conv(x) + shortcut). May write its result over `shortcut`."""
        padding, stride, dilation, groups = self.geometry
        if x.is_cpu and stride[1] > 1 and x.shape[3] <= stride[1]:
            # With AMX, oneDNN's bfloat16 kernel gives wrong numbers when a strided result is one cell wide.
            x = F.conv2d(x.float(), self.weight.float(), self.bias.float(), stride, padding, dilation, groups).to(x)
        elif self.fused:
            arguments = (x, self.weight, self.bias, *self.geometry)
            activation: tuple = ("relu" if relu else "none", [], "")
            if shortcut is None:
                return torch.ops.mkldnn._convolution_pointwise(*arguments, *activation)
            return torch.ops.mkldnn._convolution_pointwise_.binary(shortcut, *arguments, "add", 1.0, *activation)
        else:
            x = F.conv2d(x, self.weight, self.bias, stride, padding, dilation, groups)
        if shortcut is not None:
            x += shortcut
        return x.relu_() if relu else x


class ResNet:
    def __init__(
        self, weights: Weights, prefix: str, *, epsilon: float, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.device, self.dtype = device, dtype

        def fold(conv: str, norm: str, channels: int, stride: int = 1) -> Conv:
            weight = weights[f"{prefix}{conv}.weight"].float()
            gain, bias, mean, variance = (
                weights[f"{prefix}{norm}.{name}"].float() for name in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain * (variance + epsilon).rsqrt()
            groups = channels // weight.shape[1]
            return Conv((weight * scale[:, None, None, None]).to(device, dtype), bias - mean * scale, stride, groups)

        self.stem = fold("conv1", "bn1", 3, stride=2)
        channels = len(self.stem.bias)
        depth = 3 if any(name.startswith(prefix) and ".conv3." in name for name in weights) else 2
        self.stages: list[list[tuple[list[Conv], Conv | None]]] = []
        self.widths: list[int] = []  # of the four stages
        for stage in range(1, 5):
            numbers = {
                name[len(prefix) :].split(".")[1] for name in weights if name.startswith(f"{prefix}layer{stage}.")
            }
            blocks = []
            for number in range(max(map(int, numbers), default=0) + 1):
                at, stride = f"layer{stage}.{number}.", 2 if stage > 1 and number == 0 else 1
                convs, given = [], channels
                for i in range(1, depth + 1):  # the stride is in the first 3x3
                    convs.append(fold(f"{at}conv{i}", f"{at}bn{i}", channels, stride if i == depth - 1 else 1))
                    channels = len(convs[-1].bias)
                projected = stride > 1 or channels != given
                blocks.append(
                    (convs, fold(f"{at}downsample.0", f"{at}downsample.1", given, stride) if projected else None)
                )
            self.stages.append(blocks)
            self.widths.append(channels)

    def __call__(self, image: Tensor) -> list[Tensor]:
        """The pooled stem and the four stages of a [1, 3, height, width] image, at strides 4, 4, 8, 16 and 32."""
        x = F.max_pool2d(self.stem(image.to(self.device, self.dtype, memory_format=torch.channels_last)), 3, 2, 1)
        maps = [x]
        for blocks in self.stages:
            for convs, projection in blocks:
                shortcut = projection(x, relu=False) if projection else x.clone() if x is maps[-1] else x
                for conv in convs[:-1]:
                    x = conv(x)
                x = convs[-1](x, shortcut=shortcut)
            maps.append(x)
        return maps


def same_on_any_threads(network: nn.Module) -> None:
    """torch picks a 1x1 convolution's kernel, and so its rounding, by the number of threads, unless it is dilated.

    Dilating a 1x1 filter changes nothing else.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and layer.weight.is_cpu:
            layer.dilation = (2, 2)


def _has_onednn(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
