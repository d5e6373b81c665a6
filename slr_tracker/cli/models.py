"""Commands that make data and models."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from slr_tracker.errors import Refusal

Seed = Annotated[int, typer.Option(min=0, max=2**63 - 1)]


def simulate(
    folder: Annotated[Path, typer.Argument(help="A new folder for the frames. The truth goes beside it, as CSV.")],
    frames: Annotated[int, typer.Option(min=1, max=1_000_000)] = 80,
    snr: Annotated[float, typer.Option(min=0, max=1e6, help="Of the satellite in one frame; 0 for none.")] = 10.0,
    width: Annotated[int, typer.Option(min=32, max=8000)] = 224,
    height: Annotated[int, typer.Option(min=32, max=8000)] = 160,
    rate: Annotated[float, typer.Option(min=0.01, max=1000, help="Frames a second.")] = 10.0,
    seed: Annotated[int, typer.Option(min=0, help="Chooses camera, sky and path.")] = 1,
) -> None:
    """Write a simulated pass as FITS files, with its truth."""
    from slr_tracker.outputs.simulated_pass import write_pass

    if not snr >= 0 or not rate > 0:
        raise Refusal("--snr and --rate must be numbers")
    print(f"Wrote {frames} frames to {folder} and the truth to {write_pass(folder, frames, snr, (height, width), rate, seed)}")


def train(
    folder: Annotated[Path, typer.Argument(help="Holds the checkpoint. A run found there goes on.")] = Path("runs/gmf-net"),
    steps: Annotated[int, typer.Option(min=1)] = 12000,
    batch: Annotated[int, typer.Option(min=2, max=4096)] = 64,
    tile_px: Annotated[int, typer.Option(min=32, max=640)] = 32,
    learning_rate: Annotated[float, typer.Option(min=1e-6, max=1)] = 2e-3,
    seed: Seed = 1,
    start_from: Annotated[Path | None, typer.Option(help="A checkpoint whose weights to begin with.")] = None,
) -> None:
    """Train GMF-Net on simulated tiles."""
    _require("torch")
    from slr_tracker.training import train as training

    print(training.train(training.Recipe(steps, batch, tile_px, learning_rate, seed), folder, start_from))


def export(
    checkpoint: Annotated[Path, typer.Argument(help="As `train` wrote it.")],
    destination: Annotated[Path, typer.Argument(help="The ONNX file to write.")],
) -> None:
    """Write a trained network as ONNX, and print its SHA-256."""
    _require("torch", "onnx", "onnxscript")
    from slr_tracker.training import export as exporting

    if destination.suffix.lower() != ".onnx":
        raise Refusal(f"{destination}: the name must end in .onnx")
    print(f"{exporting.export(checkpoint, destination)}  {destination}")


def _require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise Refusal(f"{missing[0]} is not installed; in the checkout, run: pip install '.[train]'")
