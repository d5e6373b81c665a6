"""A network with its optimiser and its averaged copy: one step of training, on any device."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.optim.swa_utils import AveragedModel

from slr_tracker.training.loss import detection_loss
from slr_tracker.training.networks.head import Decoded
from slr_tracker.training.recipe import Network, Recipe

_COARSE_WEIGHT = 0.2
_AVERAGE_EVERY = 5


class Learner:
    def __init__(self, recipe: Recipe, network: Network, steps: int, device: torch.device) -> None:
        self._recipe, self._steps, self._device = recipe, steps, device
        # Convolutions are about a sixth faster with the channels innermost.
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.averaged = AveragedModel(network, avg_fn=_moving_average, use_buffers=True)
        self._shared: nn.Module = network
        if distributed.is_initialized():
            self._shared = nn.parallel.DistributedDataParallel(network)
        groups = [
            {
                "params": [p for p in network.parameters() if (p.ndim > 1) == decays],
                "weight_decay": recipe.weight_decay * decays,
            }
            for decays in (True, False)
        ]
        self._optimiser: torch.optim.Optimizer = (
            torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.momentum > 0)
            if recipe.optimiser == "sgd"
            else torch.optim.AdamW(groups, betas=(recipe.momentum, 0.99), fused=True)
        )
        self._mixed = recipe.precision == "mixed" or (recipe.precision == "auto" and device.type == "cuda")
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._mixed and device.type == "cuda")

    def learn(self, step: int, tiles: Tensor, labels: Tensor) -> Tensor:
        """Returns the three terms of the loss."""
        recipe = self._recipe
        with torch.autocast(self._device.type, enabled=self._mixed):
            prediction = self._shared(tiles.to(self._device))
        labels = labels.to(self._device)
        if recipe.finest_only:
            # Each level is assigned on its own, because the exported model keeps only the finest.
            levels = (prediction.at_stride(stride) for stride in self.network.head.strides_px)
            finest, *coarser = (detection_loss(level, labels, recipe.tiny_box_loss) for level in levels)
            terms = finest + _COARSE_WEIGHT * sum(coarser)
        else:
            terms = detection_loss(prediction, labels, recipe.tiny_box_loss)
        # The papers' rate of 0.01 is for a loss summed over the batch.
        self._scaler.scale(terms.sum() * (len(tiles) if recipe.optimiser == "sgd" else 1)).backward()
        if (step + 1) % recipe.accumulate == 0:
            self._set_rates(step)
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), 10.0)
            self._scaler.step(self._optimiser)
            self._scaler.update()
            self._optimiser.zero_grad()
        if (step + 1) % _AVERAGE_EVERY == 0 or step + 1 == self._steps:
            self.averaged.update_parameters(self.network)
        return terms.detach()

    def _set_rates(self, step: int) -> None:
        """A warm-up, then down to 1%: along half a cosine for AdamW, and in a line for SGD as the papers did."""
        recipe, done = self._recipe, step / self._steps
        weights, others = self._optimiser.param_groups
        if recipe.optimiser == "adamw":
            warm = min(1, (step + 1) / min(200, self._steps / 10))
            weights["lr"] = others["lr"] = recipe.learning_rate * warm * (0.505 + 0.495 * math.cos(math.pi * done))
            return
        warm = min(1, step / max(100, 3 * self._steps / (recipe.epochs or 100)))
        weights["lr"] = warm * recipe.learning_rate * (1 - 0.99 * done)
        others["lr"] = weights["lr"] + (1 - warm) * 0.1
        weights["momentum"] = others["momentum"] = recipe.momentum + (1 - warm) * min(0.8 - recipe.momentum, 0)

    @torch.no_grad()
    def run_averaged(self, tiles: np.ndarray) -> np.ndarray:
        decoded = Decoded(self.averaged.module, self._recipe.finest_only).eval()
        return decoded(torch.from_numpy(tiles).to(self._device)).cpu().numpy()

    def state(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimiser": self._optimiser, "scaler": self._scaler}
        return {name: part.state_dict() for name, part in parts.items()} | {"averages": self.averaged.n_averaged}

    def restore(self, state: dict[str, Any], averaged_weights: dict[str, Tensor]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self.averaged.module.load_state_dict(averaged_weights)
        self.averaged.n_averaged.copy_(state["averages"])


def _moving_average(average: Tensor, newest: Tensor, count: Tensor | int) -> Tensor:
    """The memory grows with the run, so that a short one is not dominated by its random start."""
    return average.lerp(newest, max(0.02, 9 / (9 + int(count)))) if average.is_floating_point() else newest
