"""The anchor-free head, and the decoding of its output into boxes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from slr_tracker.training.networks.blocks import ConvBlock

BINS = 16


class HeadOutput(NamedTuple):
    """In box coordinates: pixel j spans j to j + 1."""

    side_logits: Tensor
    """(batch, anchors, 4, BINS) for the distances to the left, top, right and bottom, in strides."""
    class_logits: Tensor
    """(batch, anchors, classes)"""
    anchors_px: Tensor
    """(anchors, 2) as x, y"""
    strides_px: Tensor
    """(anchors, 1)"""

    def at_stride(self, stride_px: int) -> "HeadOutput":
        chosen = self.strides_px[:, 0] == stride_px
        return HeadOutput(
            self.side_logits[:, chosen], self.class_logits[:, chosen], self.anchors_px[chosen], self.strides_px[chosen]
        )

    def boxes_px(self) -> Tensor:
        """(batch, anchors, 4) as left, top, right, bottom."""
        bins = torch.arange(BINS, dtype=torch.float32, device=self.side_logits.device)
        sides = (self.side_logits.float().softmax(-1) @ bins) * self.strides_px
        return torch.cat([self.anchors_px - sides[..., :2], self.anchors_px + sides[..., 2:]], -1)


def _two_convolutions(inputs: int, width: int) -> list[nn.Module]:
    return [ConvBlock(inputs, width, 3), ConvBlock(width, width, 3)]


class Head(nn.Module):
    def __init__(
        self,
        channels: Sequence[int],
        strides_px: Sequence[int],
        classes: int,
        side_layers: Callable[[int, int], list[nn.Module]] = _two_convolutions,
        class_layers: Callable[[int, int], list[nn.Module]] = _two_convolutions,
    ) -> None:
        super().__init__()
        self.strides_px = tuple(strides_px)
        box_width, class_width = max(64, channels[0] // 4), max(channels[0], min(classes, 100))
        # Equal bins would start every box 15 strides wide, and a tiny label would get no gradient.
        side_bias = -torch.arange(BINS, dtype=torch.float32).repeat(4)
        self.sides = nn.ModuleList(_branch(side_layers(inputs, box_width), box_width, side_bias) for inputs in channels)
        self.classes = nn.ModuleList(
            _branch(
                class_layers(inputs, class_width),
                class_width,
                torch.full((classes,), math.log(5 / classes / (640 / stride) ** 2)),
            )
            for inputs, stride in zip(channels, strides_px, strict=True)
        )

    def forward(self, levels: Sequence[Tensor]) -> HeadOutput:
        """`levels` may stop short of the coarser ones."""
        sides, classes, anchors, strides = [], [], [], []
        for x, stride, side_branch, class_branch in zip(
            levels, self.strides_px, self.sides, self.classes, strict=False
        ):
            sides.append(side_branch(x).flatten(2))
            classes.append(class_branch(x).flatten(2))
            rows, columns = ((torch.arange(size, device=x.device) + 0.5) * stride for size in x.shape[2:])
            anchors.append(torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1).reshape(-1, 2))
            strides.append(torch.full_like(anchors[-1][:, :1], stride))
        return HeadOutput(
            torch.cat(sides, 2).transpose(1, 2).unflatten(2, (4, BINS)),
            torch.cat(classes, 2).transpose(1, 2),
            torch.cat(anchors),
            torch.cat(strides),
        )


def _branch(layers: list[nn.Module], width: int, bias: Tensor) -> nn.Sequential:
    last = nn.Conv2d(width, len(bias), 1)
    last.bias = nn.Parameter(bias.clone())
    return nn.Sequential(*layers, last)


class Decoded(nn.Module):
    """Tiles to (batch, 4 + classes, anchors): left, top, right and bottom in box coordinates, then the scores."""

    def __init__(self, network: nn.Module, finest_only: bool) -> None:
        super().__init__()
        self.network, self._finest_only = network, finest_only

    def forward(self, tiles: Tensor) -> Tensor:
        prediction = self.network(tiles, self._finest_only)
        return torch.cat([prediction.boxes_px(), prediction.class_logits.sigmoid()], 2).transpose(1, 2)
