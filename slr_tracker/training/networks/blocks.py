"""Building blocks of the YOLOv8 family."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

COARSEST_STRIDE_PX = 32


def check_sides(x: Tensor) -> None:
    if x.shape[2] % COARSEST_STRIDE_PX or x.shape[3] % COARSEST_STRIDE_PX:
        raise ValueError(f"the sides of the input must be multiples of {COARSEST_STRIDE_PX}, not {tuple(x.shape[2:])}")


def doubled(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2.0)


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


class Foldable(nn.Module):
    """A block that is several steps in training and one convolution afterwards."""

    def folded(self) -> nn.Module:
        raise NotImplementedError


def fold(module: nn.Module) -> nn.Module:
    """Re-parameterise a trained network, in place."""
    if isinstance(module, Foldable):
        return module.folded()
    for name, child in module.named_children():
        setattr(module, name, fold(child))
    return module


@torch.no_grad()
def folded_conv(weight: Tensor, bias: Tensor | None, norm: nn.Module, groups: int = 1, **shape: Any) -> nn.Conv2d:
    assert isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None and norm.running_var is not None
    conv = nn.Conv2d(weight.shape[1] * groups, len(weight), (weight.shape[2], weight.shape[3]), groups=groups, **shape)
    conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
        weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    return conv


class ConvBlock(nn.Sequential, Foldable):
    """Convolution, BatchNorm and, unless `linear`, SiLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int],
        stride: int = 1,
        depthwise: bool = False,
        linear: bool = False,
    ) -> None:
        padding = (kernel - 1) // 2 if isinstance(kernel, int) else 0
        conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=inputs if depthwise else 1, bias=False)
        super().__init__(conv, batch_norm(outputs), nn.Identity() if linear else nn.SiLU())

    def folded_conv(self) -> nn.Conv2d:
        conv = self[0]
        assert isinstance(conv, nn.Conv2d)
        return folded_conv(conv.weight, None, self[1], conv.groups, stride=conv.stride, padding=conv.padding)

    def folded(self) -> nn.Module:
        return nn.Sequential(self.folded_conv(), self[2])


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool) -> None:
        super().__init__()
        self.residual = residual
        self.body = nn.Sequential(ConvBlock(channels, channels, 3), ConvBlock(channels, channels, 3))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x) if self.residual else self.body(x)


class CrossStage(nn.Module):
    """Half of the channels run through a chain of units, and every step is kept. With Bottlenecks this is C2f."""

    def __init__(self, inputs: int, outputs: int, depth: int, unit: Callable[[int], nn.Module]) -> None:
        super().__init__()
        self.half_channels = outputs // 2
        self.enter = ConvBlock(inputs, outputs, 1)
        self.chain = nn.ModuleList(unit(self.half_channels) for _ in range(depth))
        self.leave = ConvBlock((2 + depth) * self.half_channels, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        x = steps[0][:, self.half_channels :]
        for unit in self.chain:
            x = unit(x)
            steps.append(x)
        return self.leave(torch.cat(steps, 1))


class PyramidPooling(nn.Module):
    """SPPF."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = ConvBlock(channels, channels // 2, 1)
        self.leave = ConvBlock(2 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        steps = [self.enter(x)]
        for _ in range(3):
            steps.append(nn.functional.max_pool2d(steps[-1], 5, 1, 2))
        return self.leave(torch.cat(steps, 1))
