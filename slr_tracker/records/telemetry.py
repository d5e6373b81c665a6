"""What the real-time loop tells the other process, for the history, the recorder and the console."""

from typing import Any, NamedTuple

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.messages import Detection, Message

STAMP_PX = 33


class Sent(NamedTuple):
    message: Message
    latency_ms: float | None
    """From the frame's arrival."""
    error_arcsec: float | None
    stamp: np.ndarray | None
    """The pixels around the target."""


class Preview(NamedTuple):
    pixels: np.ndarray
    bottom_up: bool
    message: Message
    detections: list[Detection]
    directions: dict[str, complex]
    """Of `axis1`, `axis2` and the `track` in the frame, as far as they are known."""
    beam_px: complex | None


class Begin(NamedTuple):
    """A recording can start here. From now on every entry of the journal is sent, frames and all."""

    state: list[Any]
    """The pipeline, as `storage/state.py` freezes it."""
    settings: Settings
    sensor: SensorCorrections
    message: Message
    """The last one before."""
    prediction: Any
    model_sha256: str


class Save(NamedTuple):
    """Write all since the last but one `Begin`, and go on writing."""

    cause: str


class End(NamedTuple):
    """No more entries will come. `lost` if some could not be sent."""

    lost: bool = False
