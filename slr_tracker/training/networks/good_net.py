"""GOOD-Net (Scientific Reports 15, 19071), at its four scales."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr_tracker.training.networks.blocks import ConvBlock, PyramidPooling, check_sides, doubled
from slr_tracker.training.networks.good_blocks import DeformableConv, DetailConv, GhostAttention, ReSSD, separable_down
from slr_tracker.training.networks.head import Head, HeadOutput

SCALES = {"n": (0.33, 0.25, 512), "s": (0.5, 0.5, 512), "m": (0.75, 1.0, 256), "l": (1.0, 2.0, 128)}
"""Depth, width, and the cap on channels before widening."""


def _side_layers(inputs: int, width: int) -> list[nn.Module]:
    return [ConvBlock(inputs, width, 3), DetailConv(width)]


def _class_layers(inputs: int, width: int) -> list[nn.Module]:
    return [DetailConv(inputs), ConvBlock(inputs, width, 1), DetailConv(width), ConvBlock(width, width, 1)]


class GOODNet(nn.Module):
    def __init__(self, scale: str = "n", in_channels: int = 1, classes: int = 2) -> None:
        super().__init__()
        depth, width, cap = SCALES[scale]
        c1, c2, c3, c4, c5 = (int(min(base, cap) * width) for base in (64, 128, 256, 512, 1024))

        def stage(inputs: int, outputs: int, ratio: float) -> nn.Module:
            return ReSSD(inputs, outputs, ratio, max(round(3 * depth), 1))

        self.to_stride_2 = ConvBlock(in_channels, c1, 3, 2)
        self.to_stride_4 = nn.Sequential(ConvBlock(c1, c2, 3, 2), stage(c2, c2, 2))
        self.to_stride_8 = nn.Sequential(DeformableConv(c2, c3), stage(c3, c3, 1.5))
        self.to_stride_16 = nn.Sequential(separable_down(c3, c4), stage(c4, c4, 1))
        self.to_stride_32 = nn.Sequential(separable_down(c4, c5), stage(c5, c5, 0.25), PyramidPooling(c5))
        self.attention = GhostAttention(c5, max(round(2 * depth), 1))
        gathered = c1 + c2 + c3 + c4 + c5
        self.at_16, self.at_8, self.to_p2 = stage(gathered, c4, 0.5), stage(c4 + c3, c3, 0.5), stage(c3 + c2, c2, 1)
        self.down_from_p2, self.to_p3 = DeformableConv(c2, c2), stage(c2 + c4 + c3, c3, 0.5)
        self.down_from_p3, self.to_p5 = separable_down(c3, c3), stage(c3 + gathered + c5, c3, 0.5)
        self.head = Head((c2, c3, c3), (4, 8, 32), classes, _side_layers, _class_layers)

    def forward(self, x: Tensor, finest_only: bool = False) -> HeadOutput:
        check_sides(x)
        at_2 = self.to_stride_2(x)
        at_4 = self.to_stride_4(at_2)
        at_8 = self.to_stride_8(at_4)
        at_16 = self.to_stride_16(at_8)
        at_32 = self.to_stride_32(at_16)
        pooled = (functional.avg_pool2d(level, size) for level, size in ((at_2, 8), (at_4, 4), (at_8, 2)))
        gathered_16 = torch.cat([doubled(self.attention(at_32)), at_16, *pooled], 1)
        gathered_8 = torch.cat([doubled(self.at_16(gathered_16)), at_8], 1)
        p2 = self.to_p2(torch.cat([doubled(self.at_8(gathered_8)), at_4], 1))
        if finest_only:
            return self.head([p2])
        p3 = self.to_p3(torch.cat([self.down_from_p2(p2), gathered_8], 1))
        coarse = functional.avg_pool2d(torch.cat([self.down_from_p3(p3), gathered_16], 1), 2)
        return self.head([p2, p3, self.to_p5(torch.cat([coarse, at_32], 1))])
