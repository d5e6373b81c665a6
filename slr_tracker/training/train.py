"""Train GMF-Net on simulated tiles. `python -m slr_tracker.training.train` runs it with torch and numpy alone."""

import json
import math
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, IterableDataset

from slr_tracker.errors import Refusal
from slr_tracker.networks.gmf_net import COARSEST_STRIDE_PX, GMFNet
from slr_tracker.training.loss import detection_loss
from slr_tracker.training.simulated_tiles import CLASSES, tile_set

_BATCHES_PER_SET = 25
_STEPS_PER_SAVE = 250
_COARSE_WEIGHT = 0.2


@dataclass(frozen=True)
class Recipe:
    steps: int = 12000
    batch: int = 64
    tile_px: int = 32
    learning_rate: float = 2e-3
    seed: int = 1


class _Batches(IterableDataset[tuple[np.ndarray, np.ndarray]]):
    """Endless fresh tiles. Each set has its own seed, so a resumed run goes on with the data it would have had."""

    def __init__(self, recipe: Recipe, first_step: int) -> None:
        self._recipe, self._first_step = recipe, first_step

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        recipe = self._recipe
        for step in range(self._first_step, recipe.steps, _BATCHES_PER_SET):
            batches = min(_BATCHES_PER_SET, recipe.steps - step)
            tiles, labels = tile_set(np.random.default_rng([recipe.seed, step]), recipe.tile_px, batches * recipe.batch)
            yield from zip(np.split(tiles, batches), np.split(labels, batches), strict=True)


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        Recipe(**checkpoint["recipe"])
    except FileNotFoundError:
        raise Refusal(f"{path}: no such file") from None
    except Exception as error:  # torch raises a dozen kinds for a damaged file
        raise Refusal(f"{path}: not a checkpoint written by `slr-tracker train`") from error
    return checkpoint


def step_loss(network: GMFNet, tiles: Tensor, labels: Tensor) -> Tensor:
    """Each level is assigned on its own, because the exported model keeps only the finest."""
    prediction = network(tiles)
    finest, *coarser = (detection_loss(prediction.at_stride(stride), labels) for stride in network.head.strides_px)
    return finest + _COARSE_WEIGHT * sum(coarser)


def train(recipe: Recipe, folder: Path, start_from: Path | None = None) -> Path:
    """Train, or go on with the run in `folder`, and return its checkpoint."""
    if recipe.tile_px % COARSEST_STRIDE_PX:
        raise Refusal(f"--tile-px: must be a multiple of {COARSEST_STRIDE_PX}, not {recipe.tile_px}")
    torch.manual_seed(recipe.seed)
    torch.set_flush_denormal(True)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = GMFNet(classes=len(CLASSES)).to(device)
    if start_from:
        network.load_state_dict(load_checkpoint(start_from)["averaged"])
    averaged = AveragedModel(network, avg_fn=_moving_average, use_buffers=True)
    groups = [
        {"params": [p for p in network.parameters() if (p.ndim > 1) == decays], "weight_decay": 0.03 * decays}
        for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    path, step = folder / "checkpoint.pt", 0
    folder.mkdir(parents=True, exist_ok=True)
    if path.exists():
        saved = load_checkpoint(path)
        if saved["recipe"] != asdict(recipe):
            raise Refusal(f"{folder}: holds a run with other settings, {saved['recipe']}; choose another folder")
        network.load_state_dict(saved["network"])
        averaged.module.load_state_dict(saved["averaged"])
        optimiser.load_state_dict(saved["optimiser"])
        step = saved["step"]
        averaged.n_averaged.fill_(step)

    losses, began = [], time.monotonic()
    loader = DataLoader(_Batches(recipe, step), None, num_workers=1, prefetch_factor=2 * _BATCHES_PER_SET)
    for tiles, labels in loader:
        for group in optimiser.param_groups:
            group["lr"] = recipe.learning_rate * _schedule(step, recipe.steps)
        terms = step_loss(network, tiles.to(device), labels.to(device))
        optimiser.zero_grad()
        terms.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0)
        optimiser.step()
        step += 1
        if step % 5 == 0 or step == recipe.steps:
            averaged.update_parameters(network)
        losses.append(terms.detach())
        if step % _STEPS_PER_SAVE == 0 or step == recipe.steps:
            state = {"network": network.state_dict(), "averaged": averaged.module.state_dict()}
            state |= {"optimiser": optimiser.state_dict()}
            torch.save({"recipe": asdict(recipe), "step": step, **state}, path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
            box, classes, sides = torch.stack(losses).mean(0).tolist()
            rate = len(losses) * recipe.batch / (time.monotonic() - began)
            line = f"step {step}/{recipe.steps}  box {box:.3f}  class {classes:.3f}  sides {sides:.3f}"
            print(f"{line}  {rate:.0f} tiles/s", file=sys.stderr, flush=True)
            losses, began = [], time.monotonic()
    return path


def _schedule(step: int, steps: int) -> float:
    """A short warm-up, then half a cosine down to 1%."""
    return min(1, (step + 1) / min(200, steps / 10)) * (0.505 + 0.495 * math.cos(math.pi * step / steps))


def _moving_average(average: Tensor, newest: Tensor, count: Tensor | int) -> Tensor:
    """The memory grows with the run, so that a short one is not dominated by its random start."""
    return average.lerp(newest, max(0.02, 9 / (9 + int(count)))) if average.is_floating_point() else newest


if __name__ == "__main__":
    train(Recipe(**json.loads(sys.argv[2] if len(sys.argv) > 2 else "{}")), Path(sys.argv[1]))
