"""Commands that work on files."""

import json
import logging
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from slr_tracker.errors import Refusal

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one line for each result.")]


def replay(
    path: Annotated[Path, typer.Argument(help="A folder of frames, a cube, a video or a recording.")],
    config: Annotated[Path | None, typer.Option(help="The settings. For a recording, those to change.")] = None,
    model: Annotated[str | None, typer.Option(help="In place of detector.model.")] = None,
) -> None:
    """Run the daemon's pipeline over frames on disk, and print one message a frame."""
    from slr_tracker.config.file import load_changes
    from slr_tracker.config.settings import Settings, merged
    from slr_tracker.records.recording import ABOUT, JOURNAL
    from slr_tracker.records.replay_frames import replay as replay_frames
    from slr_tracker.records.replay_recording import RecordingReplay

    if path.suffix.lower() == ".zip":
        raise Refusal(f"{path}: unzip it, and give the folder")
    logging.basicConfig(format="slr-tracker: %(message)s")
    changes = load_changes(config) if config else {}
    if model:
        changes["detector"] = changes.get("detector", {}) | {"model": model}
    recording = RecordingReplay(path, changes) if (path / ABOUT).exists() or (path / JOURNAL).exists() else None
    for message in recording.messages() if recording else replay_frames(path, merged(Settings(), changes)):
        print(message.as_json())
    if recording:
        print(f"slr-tracker: {recording.compared}", file=sys.stderr)


def detect(
    paths: Annotated[list[Path], typer.Argument(help="Frame files, or folders of them.")],
    model: Annotated[str, typer.Option(help="A shipped model, or an ONNX file.")] = "gmf-net",
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="Leave out what scores less.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    save: Annotated[Path | None, typer.Option(help="A folder for the frames with the detections drawn in.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print what the detector finds in single frames."""
    from slr_tracker.config.settings import validate
    from slr_tracker.detection.onnx_network import OnnxNetwork
    from slr_tracker.records.annotated import save_annotated
    from slr_tracker.sources.files import frame_files, read_pictures

    settings = validate({"detector": {"model": model, "device": device}}).detector
    network = OnnxNetwork(settings.model, settings.device)
    for file in [file for path in paths for file in frame_files(path)]:
        for number, picture in enumerate(read_pictures(file, keep_colour=True)):
            found = network.detect(picture.levelled(), settings.min_score if min_score is None else min_score)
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
    from slr_tracker.guidance.orbits.prediction import summarise
    from slr_tracker.session.orbit_files import read_predictions
    from slr_tracker.sources.files import file_kind

    summary = _summarise_frames(path) if file_kind(path.name) else summarise(read_predictions(path))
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
    first = next(pictures)
    finite = first.pixels[np.isfinite(first.pixels)]
    return {
        "frames": 1 + sum(1 for _ in pictures),
        "height": first.pixels.shape[0],
        "width": first.pixels.shape[1],
        "mean": float(finite.mean(dtype=float)) if finite.size else None,
        "start": None if first.stamp_ns is None or first.time_source == "arrival" else iso_time(first.stamp_ns),
    }


def report(
    config: Annotated[Path, typer.Option(help="The settings, which say where the history is.")],
    of_pass: Annotated[int | None, typer.Option("--pass", min=0, max=2**62, help="Its id in the history.")] = None,
    night: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The date of its evening.")] = None,
    output: Annotated[Path | None, typer.Option(help="The HTML file. Otherwise, named for what it shows.")] = None,
) -> None:
    """Describe a pass or a night in one HTML page. Without either, the newest night."""
    from slr_tracker.config.file import load_settings
    from slr_tracker.records.history_reader import HistoryReader
    from slr_tracker.records.report import newest_night, report_night, report_pass

    settings = load_settings(config)
    reader, longitude_deg = HistoryReader(Path(settings.storage.directory)), settings.site.longitude_deg
    if of_pass is not None and night:
        raise Refusal("give --pass or --night, not both")
    if of_pass is None:
        evening = night.date() if night else newest_night(reader, longitude_deg)
        page, name = report_night(reader, evening, longitude_deg), f"night-{evening}.html"
    else:
        page, name = report_pass(reader, of_pass), f"pass-{of_pass}.html"
    (output := output or Path(name)).write_text(page, encoding="utf-8")
    print(output)
