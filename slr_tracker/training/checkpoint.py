"""Checkpoints: plain tensors and numbers, so that loading one runs no code."""

import io
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.training.networks.blocks import fold
from slr_tracker.training.networks.head import Decoded
from slr_tracker.training.recipe import Network, Recipe

FORMAT = 1


class Checkpoint(NamedTuple):
    recipe: Recipe
    classes: list[str]
    weights: dict[str, torch.Tensor]
    """Averaged over the last steps."""
    progress: dict[str, Any] | None = None
    """What a run needs to go on."""

    def network(self) -> Network:
        network = self.recipe.build(len(self.classes))
        network.load_state_dict(self.weights)
        return network.eval()

    def runner(self) -> Callable[[np.ndarray], np.ndarray]:
        """The network as its export would run."""
        decoded = Decoded(fold(self.network()).requires_grad_(False), self.recipe.finest_only).eval()
        return lambda tiles: decoded(torch.from_numpy(tiles)).numpy()

    def save(self, path: Path) -> None:
        torch.save(self._asdict() | {"format": FORMAT, "recipe": asdict(self.recipe)}, file := io.BytesIO())
        write_whole(path, file.getvalue())


def load_checkpoint(path: Path) -> Checkpoint:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if saved["format"] > FORMAT:
            raise Refusal(f"{path}: written by a newer slr-tracker")
        return Checkpoint(Recipe(**saved["recipe"]), saved["classes"], saved["weights"], saved["progress"])
    except FileNotFoundError:
        raise Refusal(f"{path}: no such file") from None
    except Refusal:
        raise
    except Exception as error:  # torch raises a dozen kinds for a damaged file
        raise Refusal(f"{path}: not a checkpoint written by `slr-tracker train`") from error
