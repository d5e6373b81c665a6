"""Everything that decides a training run. Recipes are TOML files; docs/training.md explains the keys."""

import dataclasses
import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes
from slr_tracker.training.networks.blocks import COARSEST_STRIDE_PX
from slr_tracker.training.networks.gmf_net import GMFNet
from slr_tracker.training.networks.good_net import GOODNet

_SHIPPED = Path(__file__).parent / "recipes"
_SHARES = ("simulated", "momentum", "mosaic", "mixup", "zoom", "shift", "mirror", "held_out", "merge_iou")
_KINDS: dict[Any, str] = {int: "a whole number", float: "a number", bool: "true or false", str: "text in quotes"}
Network = GMFNet | GOODNet


@dataclass(frozen=True)
class Recipe:
    network: Literal["gmf-net", "good-net-n", "good-net-s", "good-net-m", "good-net-l"] = "gmf-net"
    gmconv: bool = True
    csppc: bool = True
    cfa: bool = True
    keep_p4: bool = False
    fine_head: bool = False
    finest_only: bool = False
    tiny_box_loss: bool = False

    data: str = ""
    simulated: float = 0.0
    input: Literal["whitened", "grey", "colour"] = "whitened"
    held_out: float = 0.1
    tile_px: int = 32
    sampling: Literal["whole", "uniform", "targets"] = "targets"
    mosaic: float = 0.0
    mixup: float = 0.0
    zoom: float = 0.0
    shift: float = 0.0
    mirror: float = 0.5
    quarter_turns: bool = False
    hue: float = 0.0
    saturation: float = 0.0
    value: float = 0.0

    steps: int = 10000
    epochs: int = 0
    batch: int = 64
    accumulate: int = 1
    optimiser: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float = 2e-3
    momentum: float = 0.9
    weight_decay: float = 0.03
    precision: Literal["auto", "full", "mixed"] = "auto"
    validations: int = 4
    patience: int = 0
    merge_iou: float = 0.5
    seed: int = 1

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, name = getattr(self, field.name), field.name
            if get_origin(field.type) is Literal:
                if value not in get_args(field.type):
                    raise Refusal(f"{name}: should be one of {', '.join(get_args(field.type))}")
            elif type(value) is not field.type and not (field.type is float and type(value) is int):
                raise Refusal(f"{name}: should be {_KINDS[field.type]}")
            elif not isinstance(value, str) and not 0 <= value < (1.0001 if name in _SHARES else math.inf):
                raise Refusal(f"{name}: should be " + ("from 0 to 1" if name in _SHARES else "0 or more"))
        if self.tile_px % COARSEST_STRIDE_PX or not 0 < self.tile_px <= 2048:
            raise Refusal(f"tile_px: should be a multiple of {COARSEST_STRIDE_PX}, at most 2048")
        if self.batch < 2 or not (self.steps or self.epochs) or not self.accumulate or not self.validations:
            raise Refusal("batch should be at least 2, and steps, accumulate and validations at least 1")
        if self.simulated and self.input != "whitened":
            raise Refusal('simulated: needs input = "whitened"')

    def changed(self, changes: dict[str, Any]) -> "Recipe":
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := [key for key in changes if key not in known]:
            raise Refusal(f"{unknown[0]}: no such key in a recipe; the keys are {', '.join(known)}")
        # Epochs would overrule the steps that are asked for.
        changes = {"epochs": 0} | changes if "steps" in changes else changes
        return dataclasses.replace(self, **changes)

    def build(self, classes: int) -> Network:
        channels = 3 if self.input == "colour" else 1
        if self.network == "gmf-net":
            return GMFNet(channels, classes, self.gmconv, self.csppc, self.cfa, self.keep_p4, self.fine_head)
        return GOODNet(self.network[-1], channels, classes)


def load_recipe(name_or_file: str, settings: list[str] | None = None) -> Recipe:
    """`settings` are changes to it, each as key=value."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.toml")}
    path = shipped.get(name_or_file, Path(name_or_file))
    if not path.is_file():
        raise Refusal(f"{name_or_file}: no such recipe; give a TOML file or one of: {', '.join(sorted(shipped))}")
    try:
        recipe = Recipe().changed(tomllib.loads(decode(read_bytes(path, 1_000_000), str(path))))
    except (tomllib.TOMLDecodeError, Refusal) as error:
        raise Refusal(f"{path}: {error}") from None
    return recipe.changed({key.strip(): _value(text) for key, _, text in (s.partition("=") for s in settings or [])})


def _value(text: str) -> Any:
    """A shell has usually taken the quotes off a text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()
