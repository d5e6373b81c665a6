"""Pictures of what goes on inside a network: the first feature maps, and Grad-CAM."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor, from_numpy

from slr_tracker.detection.imaging.tiles import cut, network_input, prepare
from slr_tracker.training.checkpoint import load_checkpoint
from slr_tracker.training.evaluation.report import Case
from slr_tracker.training.networks.gmf_net import GMFNet
from slr_tracker.training.recipe import Network

_MAPS_SHOWN = 8


def look_inside(network: Network, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For one tile of network input: the outputs of layers 0 and 1, and Grad-CAM at the finest input of the head."""
    layers = (
        list(network.to_stride_8)[:2] if isinstance(network, GMFNet) else [network.to_stride_2, network.to_stride_4[0]]
    )
    seen: list[Tensor] = []
    hooks = [layer.register_forward_hook(lambda _layer, _inputs, output: seen.append(output)) for layer in layers]
    hooks.append(network.head.register_forward_pre_hook(lambda _head, inputs: seen.append(inputs[0][0])))
    logits = network(from_numpy(tile[None]), True).class_logits
    for hook in hooks:
        hook.remove()
    first, second, finest = seen
    finest.retain_grad()
    logits[logits >= min(logits.max().item(), -1.1)].sum().backward()
    assert finest.grad is not None
    heat = (finest.grad.mean((2, 3), keepdim=True) * finest).sum(1).relu()
    return first[0].detach().numpy(), second[0].detach().numpy(), heat[0].detach().numpy()


def draw_inside(weights: Path, cases: Sequence[Case], folder: Path) -> None:
    """On a tile around the first label of each case."""
    checkpoint = load_checkpoint(weights)
    network, recipe, cases = checkpoint.network(), checkpoint.recipe, [case for case in cases if len(case.labels)]
    maps = Figure((1.2 * (1 + 2 * _MAPS_SHOWN), 1.3 * len(cases) + 0.5), layout="constrained")
    heats = Figure((2.5 * len(cases), 5.2), layout="constrained")
    rows, columns = (
        maps.subplots(len(cases), 1 + 2 * _MAPS_SHOWN, squeeze=False),
        heats.subplots(2, len(cases), squeeze=False).T,
    )
    for case, row, column in zip(cases, rows, columns, strict=True):
        x, y = (case.labels[0, 1:3] + case.labels[0, 3:5]) / 2
        tile = network_input(cut(prepare(case.pixels, recipe.input), x, y, recipe.tile_px)[0][None], recipe.input)[0]
        first, second, heat = look_inside(network, tile)
        grey, extent = tile.mean(axis=0), (0, 1, 1, 0)
        for axes, picture in zip(
            (*row, *column), (grey, *first[:_MAPS_SHOWN], *second[:_MAPS_SHOWN], grey, grey), strict=True
        ):
            axes.imshow(picture, cmap="gray" if picture is grey else "viridis", extent=extent)
            axes.set_axis_off()
        column[1].imshow(heat, cmap="jet", alpha=0.5, interpolation="bilinear", extent=extent)
    maps.suptitle(f"Input, then {_MAPS_SHOWN} channels of layer 0 and of layer 1")
    heats.suptitle("Input and Grad-CAM")
    maps.savefig(folder / "feature-maps.png")
    heats.savefig(folder / "grad-cam.png")
