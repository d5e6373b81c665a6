"""Commands that work on files."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from slr_tracker.errors import Refusal

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one line for each result.")]


def replay(
    path: Annotated[Path, typer.Argument(help="A folder of frames, or a FITS cube.")],
    config: Annotated[Path | None, typer.Option(help="The settings, in TOML.")] = None,
) -> None:
    """Run the daemon's pipeline over frames on disk, and print one message a frame."""
    from slr_tracker.config.file import load_settings
    from slr_tracker.config.settings import Settings
    from slr_tracker.runtime import replay as replaying

    logging.basicConfig(format="slr-tracker: %(message)s")
    for message in replaying.replay(path, load_settings(config) if config else Settings()):
        print(message.as_json())


def detect(
    paths: Annotated[list[Path], typer.Argument(help="FITS or PNG files, or folders of them.")],
    model: Annotated[str, typer.Option(help="A shipped model, or an ONNX file.")] = "gmf-net",
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="Leave out what scores less.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    save: Annotated[Path | None, typer.Option(help="A folder for the frames with the detections drawn in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print what the detector finds in single frames."""
    from slr_tracker.config.settings import validate
    from slr_tracker.outputs.annotated import save_annotated
    from slr_tracker.runtime.model import OnnxNetwork
    from slr_tracker.sources.files import frame_files, read_pictures

    settings = validate({"detector": {"model": model, "device": device}}).detector
    network = OnnxNetwork(settings.model, settings.device)
    for file in [file for path in paths for file in frame_files(path)]:
        for number, picture in enumerate(read_pictures(file, keep_colour=True)):
            found = network.detect(picture.pixels, settings.min_score if min_score is None else min_score)
            if save:
                save_annotated(save / f"{file.name}.{number}.png", picture.pixels, found, network.description.classes)
            if as_json:
                print(json.dumps({"file": str(file), "frame": number, "detections": [d.as_dict() for d in found]}))
                continue
            print(f"{file}, frame {number}: {len(found)} found")
            for d in sorted(found, key=lambda detection: detection.kind):
                print(
                    f"  {d.kind}  x {d.x:8.2f}  y {d.y:8.2f}  score {d.score:.2f}"
                    + (f"  snr {d.snr:.1f}" if d.snr else "")
                )


def inspect(
    path: Annotated[Path, typer.Argument(help="A frame file or an orbit prediction.")], as_json: AsJson = False
) -> None:
    """Print what the tracker reads from a frame file or an orbit prediction."""
    from slr_tracker.orbits.prediction import summarise
    from slr_tracker.sources.files import is_frame_file
    from slr_tracker.sources.predictions import read_predictions

    summary = _summarise_frames(path) if is_frame_file(path) else summarise(read_predictions(path))
    if as_json:
        print(json.dumps(summary))
        return
    for name, value in summary.items():
        print(f"{name:8} {', '.join(value) if isinstance(value, list) else '-' if value is None else value}")


def _summarise_frames(path: Path) -> dict[str, Any]:
    import numpy as np

    from slr_tracker.messages import iso_time
    from slr_tracker.sources.files import read_pictures

    pictures = read_pictures(path)
    first = next(pictures, None)
    if first is None:
        raise Refusal(f"{path}: holds no image")
    finite = first.pixels[np.isfinite(first.pixels)]
    return {
        "frames": 1 + sum(1 for _ in pictures),
        "height": first.pixels.shape[0],
        "width": first.pixels.shape[1],
        "mean": float(finite.mean(dtype=float)) if finite.size else None,
        "start": None if first.stamp_ns is None else iso_time(first.stamp_ns),
    }
