"""Commands that make data and models."""

import json
import os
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
    from slr_tracker.simulation.pass_files import write_pass

    if not snr >= 0 or not rate > 0:
        raise Refusal("--snr and --rate must be numbers")
    truth = write_pass(folder, frames, snr, (height, width), rate, seed)
    print(f"Wrote {frames} frames to {folder} and the truth to {truth}")


def train(
    folder: Annotated[Path, typer.Argument(help="For checkpoints and curves. A run found there goes on.")] = Path(
        "runs/station"
    ),
    recipe: Annotated[str, typer.Option(help="A shipped recipe, or a TOML file.")] = "station",
    data: Annotated[Path | None, typer.Option(help="A labelled data set. Otherwise, the simulator.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", help="KEY=VALUE, to change the recipe.")] = None,
    start_from: Annotated[str | None, typer.Option(help="A checkpoint or shipped model to begin with.")] = None,
) -> None:
    """Train a detector, and print the path of its best checkpoint."""
    _require("torch", "matplotlib")
    from slr_tracker.detection.shipped import shipped_file
    from slr_tracker.training import train as training
    from slr_tracker.training.evaluation.charts import draw_training_curves
    from slr_tracker.training.recipe import load_recipe

    chosen = load_recipe(recipe, changes).changed({"data": str(data)} if data else {})
    best = training.train(chosen, folder, shipped_file(start_from, ".pt") if start_from else None)
    if os.environ.get("RANK", "0") == "0":
        draw_training_curves(folder / "curves.csv", folder / "curves.png")
        print(best)


def adapt(
    frames: Annotated[Path, typer.Argument(help="A folder of the station's own frames, without labels.")],
    destination: Annotated[Path, typer.Argument(help="The ONNX file to write, if the result is better.")],
    start_from: Annotated[str, typer.Option(help="A shipped model or a checkpoint.")] = "gmf-net",
    steps: Annotated[int, typer.Option(min=1)] = 1000,
    seed: Seed = 1,
) -> None:
    """Fine-tune a station model on simulated targets laid over the station's own backgrounds."""
    _require("torch", "onnx", "onnxscript")
    from slr_tracker.detection.shipped import shipped_file
    from slr_tracker.training import adapt as adapting

    outcome = adapting.adapt(frames, _onnx_name(destination), shipped_file(start_from, ".pt"), steps, seed)
    print(f"mAP50 in percent   station, {outcome.frames_apart} frames kept apart   simulator")
    for name, (own, general) in outcome.scores.items():
        print(f"{name:18} {100 * own:30.1f} {100 * general:11.1f}")
    print(
        f"Wrote {destination}; set detector.model to it."
        if outcome.written
        else "Not clearly better, so nothing was written."
    )


def evaluate(
    model: Annotated[str, typer.Option(help="A shipped model, or an ONNX file.")] = "gmf-net",
    data: Annotated[Path | None, typer.Option(help="A labelled data set. Otherwise, simulated frames.")] = None,
    split: Annotated[str, typer.Option(help="Which part of the data set.")] = "val",
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="How many to simulate.")] = 300,
    pictures: Annotated[Path | None, typer.Option(help="A folder for curves, confusion matrix and examples.")] = None,
    checkpoint: Annotated[
        str | None, typer.Option(help="The model's weights, to add feature maps and Grad-CAM.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Score a model through the same path as `detect`."""
    from slr_tracker.detection.onnx_network import OnnxNetwork
    from slr_tracker.detection.shipped import shipped_file
    from slr_tracker.training.evaluation import report

    if checkpoint and not pictures:
        raise Refusal("--checkpoint: needs --pictures")
    _require(*["matplotlib"] * bool(pictures), *["torch"] * bool(checkpoint))
    weights, network = checkpoint and shipped_file(checkpoint, ".pt"), OnnxNetwork(model)
    cases = report.labelled_cases(network, data, split) if data else report.simulated_cases(network, frames)
    result = report.evaluate(network, cases)
    print(json.dumps(result.figures) if as_json else report.as_text(result.figures))
    if pictures:
        from slr_tracker.training.evaluation.charts import draw_evaluation

        draw_evaluation(result, network.description.classes, pictures)
    if pictures and weights:
        from slr_tracker.training.evaluation.inside import draw_inside

        draw_inside(weights, [case for case, _ in result.examples], pictures)


def export(
    checkpoint: Annotated[Path, typer.Argument(help="As `train` wrote it.")],
    destination: Annotated[Path, typer.Argument(help="The ONNX file to write.")],
    second_look: Annotated[bool, typer.Option("--second-look", help="Judge each find again in eight views.")] = False,
) -> None:
    """Write a trained network as ONNX, and print its SHA-256."""
    _require("torch", "onnx", "onnxscript")
    from slr_tracker.training import export as exporting
    from slr_tracker.training.checkpoint import load_checkpoint

    print(f"{exporting.export(load_checkpoint(checkpoint), _onnx_name(destination), second_look)}  {destination}")


def _onnx_name(path: Path) -> Path:
    if path.suffix.lower() != ".onnx":
        raise Refusal(f"{path}: the name must end in .onnx")
    return path


def _require(*modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise Refusal(f"{missing[0]} is not installed; in the checkout, run: pip install '.[train]'")
