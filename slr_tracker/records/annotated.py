"""Frames as pictures for people, with boxes drawn in."""

from pathlib import Path

import cv2
import numpy as np

from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.messages import Detection

_COLOURS = ((80, 255, 80), (90, 160, 255), (255, 200, 0), (255, 90, 255), (0, 230, 230), (255, 90, 70))


def visible(pixels: np.ndarray) -> np.ndarray:
    """8-bit RGB. Deeper frames are stretched, or a faint spot would not show."""
    if pixels.dtype != np.uint8:
        pixels = (60 + 45 * np.arcsinh(prepare(pixels, "whitened") / 2)).clip(0, 255).astype(np.uint8)
    return np.array(prepare(pixels, "colour"))


def save_annotated(path: Path, pixels: np.ndarray, detections: list[Detection], classes: list[str]) -> None:
    picture = visible(pixels)
    for d in detections:
        colour = _COLOURS[classes.index(d.kind) % len(_COLOURS)]
        left, top = round(d.x - d.width / 2) - 1, round(d.y - d.height / 2) - 1
        cv2.rectangle(picture, (left, top), (round(d.x + d.width / 2) + 1, round(d.y + d.height / 2) + 1), colour)
        if d.kind != "trail":
            cv2.putText(picture, f"{d.kind} {d.score:.2f}", (left, top - 3), cv2.FONT_HERSHEY_PLAIN, 0.8, colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", picture[..., ::-1])[1].tobytes())
