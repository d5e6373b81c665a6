"""Other ways to search a frame, on one core."""

import importlib.util
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from slr_tracker.cli.bench.table import spread_ms, table, times_of
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.simulation.quick_sky import QuickSky

_LARGEST_TILE_PX = 2048


def peers(sizes_px: list[int]) -> Iterator[str]:
    if not all(map(importlib.util.find_spec, ("torch", "sep"))):
        yield "The peers are left out: they need the `bench` extra."
        return
    rows = []
    for side_px in sizes_px:
        networks = (_whole_frame(side_px, ours) if side_px <= _LARGEST_TILE_PX else "not run" for ours in (False, True))
        rows.append((side_px, *networks, spread_ms(times_of(partial(_extract, QuickSky(side_px).frame(0, 0j, 0))))))
    yield f"Peers, ms a frame (median / 99th percentile)\n\n{table(('Side, px', 'YOLOv8n', 'GMF-Net', 'SEP'), rows)}"


def _whole_frame(side_px: int, ours: bool) -> str:
    """The network alone, untrained, which takes the same time."""
    from slr_tracker.training.checkpoint import Checkpoint
    from slr_tracker.training.export import export
    from slr_tracker.training.recipe import Recipe

    recipe = Recipe(gmconv=ours, csppc=ours, cfa=ours, tile_px=-(-side_px // 32) * 32)
    with tempfile.TemporaryDirectory() as folder:
        export(Checkpoint(recipe, ["a"], recipe.build(1).state_dict()), Path(folder, "whole.onnx"))
        network = OnnxNetwork(f"{folder}/whole.onnx")
    return spread_ms(times_of(partial(network, np.zeros((1, 1, recipe.tile_px, recipe.tile_px), np.float32))))


def _extract(pixels: np.ndarray) -> None:
    import sep

    image = pixels.astype(np.float32)
    background = sep.Background(image)
    background.subfrom(image)
    sep.extract(image, 1.5, err=background.globalrms)
