"""GMF-Net (Sensors 26(2), 407): YOLOv8n with GMConv, CSPPC and CFA.

The paper gives no layer table. Widths and the placing of the blocks are our reconstruction.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr_tracker.training.networks.blocks import Bottleneck, ConvBlock, CrossStage, PyramidPooling, check_sides, doubled
from slr_tracker.training.networks.head import Head, HeadOutput


class GMConv(nn.Module):
    """Four offset strips form a pinwheel that samples densely at the centre, as a Gaussian spot does."""

    # Padding as left, right, top, bottom, and the kernel as rows, columns.
    ARMS = (((3, 0, 1, 0), (1, 3)), ((0, 1, 3, 0), (3, 1)), ((0, 3, 0, 1), (1, 3)), ((1, 0, 0, 3), (3, 1)))

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.arms = nn.ModuleList(
            nn.Sequential(nn.ZeroPad2d(padding), ConvBlock(inputs, outputs // 4, kernel))
            for padding, kernel in self.ARMS
        )
        self.gate = nn.Sequential(
            nn.Linear(outputs, outputs, bias=False), nn.ReLU(), nn.Linear(outputs, outputs, bias=False)
        )
        self.merge = ConvBlock(outputs, outputs, 2, stride)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([arm(x) for arm in self.arms], 1)
        # The same maximum as amax, whose backward pass is several times slower.
        highest = functional.adaptive_max_pool2d(x, 1).flatten(1) if self.training else x.amax((2, 3))
        weights = (self.gate(highest) + self.gate(x.mean((2, 3)))).sigmoid()
        return self.merge(x * weights[:, :, None, None])


class PartialConv(nn.Module):
    """Convolves the first quarter of the channels and passes the rest through."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels // 4, channels // 4, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        active = self.conv.in_channels
        return torch.cat([self.conv(x[:, :active]), x[:, active:]], 1)


def _partial_pair(channels: int) -> nn.Module:
    return nn.Sequential(PartialConv(channels), PartialConv(channels))


class CrossFeatureAttention(nn.Module):
    """CFA: queries from P3, keys and values from P4, added to P5."""

    HEADS = 4

    def __init__(self, p3_channels: int, p4_channels: int, channels: int) -> None:
        super().__init__()
        self.from_p3 = nn.Sequential(nn.AvgPool2d(4), ConvBlock(p3_channels, channels, 1))
        self.from_p4 = nn.Sequential(nn.AvgPool2d(2), ConvBlock(p4_channels, channels, 1))
        self.query, self.key, self.value = (nn.Conv2d(channels, channels, 1) for _ in range(3))

    def forward(self, p3: Tensor, p4: Tensor, p5: Tensor) -> Tensor:
        p3, p4 = self.from_p3(p3), self.from_p4(p4)
        query, key, value = (
            x.flatten(2).unflatten(1, (self.HEADS, -1)) for x in (self.query(p3), self.key(p4), self.value(p4))
        )
        attention = (query.transpose(2, 3) @ key / query.shape[2] ** 0.5).softmax(-1)
        return p5 + (value @ attention.transpose(2, 3)).reshape(p5.shape)


class GMFNet(nn.Module):
    """With `gmconv`, `csppc` and `cfa` all off this is YOLOv8n, the paper's baseline.

    `fine_head` is our addition: a level at stride 4, for boxes of a few pixels.
    """

    def __init__(
        self,
        in_channels: int = 1,
        classes: int = 2,
        gmconv: bool = True,
        csppc: bool = True,
        cfa: bool = True,
        keep_p4: bool = False,
        fine_head: bool = False,
    ) -> None:
        super().__init__()

        def halve(inputs: int, outputs: int) -> nn.Module:
            return GMConv(inputs, outputs, 2) if gmconv else ConvBlock(inputs, outputs, 3, 2)

        def stage(inputs: int, outputs: int, depth: int = 1, residual: bool = False) -> nn.Module:
            unit = _partial_pair if csppc else partial(Bottleneck, residual=residual)
            return CrossStage(inputs, outputs, depth, unit)

        self.to_stride_8 = nn.Sequential(
            halve(in_channels, 16),
            halve(16, 32),
            stage(32, 32, 1, True),
            ConvBlock(32, 64, 3, 2),
            stage(64, 64, 2, True),
        )
        self.to_stride_16 = nn.Sequential(ConvBlock(64, 128, 3, 2), stage(128, 128, 2, True))
        self.to_stride_32 = nn.Sequential(ConvBlock(128, 256, 3, 2), stage(256, 256, 1, True), PyramidPooling(256))
        self.up_to_16, self.up_to_p3 = stage(384, 128), stage(192, 64)
        self.down_from_p3, self.to_p4 = ConvBlock(64, 64, 3, 2), stage(192, 128)
        self.down_from_p4, self.to_p5 = ConvBlock(128, 128, 3, 2), stage(384, 256)
        self.attention = CrossFeatureAttention(64, 128, 256) if cfa else None
        self.has_p4_head = keep_p4 or not cfa
        self.up_to_p2 = stage(96, 32) if fine_head else None
        strides_px = [
            stride for stride, used in ((4, fine_head), (8, True), (16, self.has_p4_head), (32, True)) if used
        ]
        self.head = Head([8 * stride for stride in strides_px], strides_px, classes)

    def forward(self, x: Tensor, finest_only: bool = False) -> HeadOutput:
        """`finest_only` skips the layers that cannot affect the finest predictions."""
        check_sides(x)
        at_4 = self.to_stride_8[:3](x)
        at_8 = self.to_stride_8[3:](at_4)
        at_16 = self.to_stride_16(at_8)
        at_32 = self.to_stride_32(at_16)
        middle = self.up_to_16(torch.cat([doubled(at_32), at_16], 1))
        p3 = self.up_to_p3(torch.cat([doubled(middle), at_8], 1))
        fine = [p3] if self.up_to_p2 is None else [self.up_to_p2(torch.cat([doubled(p3), at_4], 1)), p3]
        if finest_only:
            return self.head(fine[:1])
        p4 = self.to_p4(torch.cat([self.down_from_p3(p3), middle], 1))
        p5 = self.to_p5(torch.cat([self.down_from_p4(p4), at_32], 1))
        if self.attention is not None:
            p5 = self.attention(p3, p4, p5)
        return self.head([*fine, p4, p5] if self.has_p4_head else [*fine, p5])
