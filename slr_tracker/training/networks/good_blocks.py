"""The blocks of GOOD-Net."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr_tracker.training.networks.blocks import ConvBlock, Foldable, batch_norm, folded_conv

# The nine taps in row order, each taken from its neighbour one step back round the ring.
_TURNED_CLOCKWISE = [3, 0, 1, 6, 4, 2, 7, 8, 5]


class DetailConv(Foldable):
    """DECBS: a plain kernel and four difference kernels, summed into one convolution."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.plain, self.central, self.angular = (nn.Conv2d(channels, channels, 3) for _ in range(3))
        self.horizontal, self.vertical = (nn.Conv1d(channels, channels, 3) for _ in range(2))
        self.norm = batch_norm(channels)

    def difference_kernels(self) -> list[Tensor]:
        central, angular = self.central.weight.flatten(2), self.angular.weight.flatten(2)
        central = central - functional.pad(central.sum(2, keepdim=True), (4, 4))
        angular = angular - angular[..., _TURNED_CLOCKWISE]
        sides = central.new_tensor([1, 0, -1])
        horizontal, vertical = (
            self.horizontal.weight[..., None] * sides,
            self.vertical.weight[..., None, :] * sides[:, None],
        )
        return [central.unflatten(2, (3, 3)), angular.unflatten(2, (3, 3)), horizontal, vertical]

    def _summed(self) -> tuple[Tensor, Tensor]:
        parts = self.plain, self.central, self.angular, self.horizontal, self.vertical
        bias = torch.stack([part.bias for part in parts if part.bias is not None]).sum(0)
        return sum(self.difference_kernels(), self.plain.weight), bias

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.norm(functional.conv2d(x, *self._summed(), padding=1)))

    def folded(self) -> nn.Module:
        return nn.Sequential(folded_conv(*self._summed(), self.norm, padding=1), nn.SiLU())


class RepConv(Foldable):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.wide, self.narrow = ConvBlock(inputs, outputs, 3, linear=True), ConvBlock(inputs, outputs, 1, linear=True)

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(self.wide(x) + self.narrow(x))

    def folded(self) -> nn.Module:
        wide, narrow = self.wide.folded_conv(), self.narrow.folded_conv()
        assert wide.bias is not None and narrow.bias is not None
        wide.weight.data += functional.pad(narrow.weight.data, (1, 1, 1, 1))
        wide.bias.data += narrow.bias.data
        return nn.Sequential(wide, nn.SiLU())


class DeformableConv(nn.Module):
    """MDConv: a 3 x 3 convolution of stride 2 whose taps move and are weighted by the picture itself."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.side = nn.Conv2d(inputs, 27, 3, 2, 1)
        """Gives the nine x offsets, the nine y offsets and the nine logits."""
        self.main = nn.Conv2d(9 * inputs, outputs, 1)
        for parameter in (*self.side.parameters(), *list(self.main.parameters())[1:]):
            nn.init.zeros_(parameter)
        nn.init.uniform_(self.main.weight, -1 / math.sqrt(9 * inputs), 1 / math.sqrt(9 * inputs))

    def forward(self, x: Tensor) -> Tensor:
        dx, dy, logits = self.side(x).float().chunk(3, 1)
        taps = torch.arange(9, device=x.device)[:, None, None]
        rows, columns = (2 * torch.arange(size, device=x.device) for size in dx.shape[2:])
        across = (2 * (columns + taps % 3 - 1 + dx) + 1) / x.shape[3] - 1
        down = (2 * (rows[:, None] + taps // 3 - 1 + dy) + 1) / x.shape[2] - 1
        sampled = functional.grid_sample(x.float(), torch.stack([across, down], -1).flatten(1, 2), align_corners=False)
        return self.main((sampled.unflatten(2, (9, -1)) * logits.sigmoid()[:, None]).flatten(1, 2))


class StackedExcitation(nn.Module):
    """SSE. Its four parallel maps to a sixteenth of the channels are one map to a quarter."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        middle = 4 * (channels // 16)
        self.gate = nn.Sequential(
            nn.Linear(channels, middle, bias=False), nn.ReLU(), nn.Linear(middle, channels, bias=False), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[:, :, None, None]


class ReSSD(nn.Module):
    def __init__(self, inputs: int, outputs: int, ratio: float, depth: int) -> None:
        super().__init__()
        half, middle = outputs // 2, int(outputs // 2 * ratio)
        self.enter = ConvBlock(inputs, outputs, 1)
        excitations = (StackedExcitation(middle) for _ in range(depth - 1))
        self.chain = nn.ModuleList([RepConv(half, middle), *excitations, DetailConv(middle)])
        self.leave = ConvBlock(half + (depth + 1) * middle, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        first, x = self.enter(x).chunk(2, 1)
        steps = [first]
        for unit in self.chain:
            x = unit(x)
            steps.append(x)
        return self.leave(torch.cat(steps, 1))


def separable_down(inputs: int, outputs: int) -> nn.Module:
    """SCDown."""
    return nn.Sequential(ConvBlock(inputs, outputs, 1), ConvBlock(outputs, outputs, 3, 2, depthwise=True, linear=True))


class Ghost(nn.Module):
    def __init__(self, inputs: int, outputs: int, linear: bool = False) -> None:
        super().__init__()
        self.real = ConvBlock(inputs, outputs // 2, 1, linear=linear)
        self.ghost = ConvBlock(outputs // 2, outputs // 2, 5, depthwise=True, linear=linear)

    def forward(self, x: Tensor) -> Tensor:
        x = self.real(x)
        return torch.cat([x, self.ghost(x)], 1)


class _AttentionUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = ConvBlock(channels, 2 * channels, 1, linear=True)
        self.position = ConvBlock(channels, channels, 3, depthwise=True, linear=True)
        self.mix = ConvBlock(channels, channels, 1, linear=True)
        self.feed = nn.Sequential(Ghost(channels, 2 * channels), Ghost(2 * channels, channels, linear=True))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).flatten(2).unflatten(1, (-1, 128)).split([32, 32, 64], 2)
        attention = (query.transpose(2, 3) @ key / math.sqrt(32)).softmax(-1)
        x = x + self.mix((value @ attention.transpose(2, 3)).reshape(x.shape) + self.position(value.reshape(x.shape)))
        return x + self.feed(x)


class GhostAttention(nn.Module):
    """GPSA."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.enter, self.leave = Ghost(channels, channels), Ghost(channels, channels)
        self.units = nn.Sequential(*(_AttentionUnit(channels // 2) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        first, second = self.enter(x).chunk(2, 1)
        return self.leave(torch.cat([first, self.units(second)], 1))
