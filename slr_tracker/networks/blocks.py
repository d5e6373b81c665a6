"""Building blocks of the YOLOv8 family."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class ConvBlock(nn.Sequential):
    """Convolution, BatchNorm, SiLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int = 1, padded: bool = True
    ) -> None:
        padding = kernel // 2 if padded and isinstance(kernel, int) else 0
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
            nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03),
            nn.SiLU(),
        )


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
