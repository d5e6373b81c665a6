"""What the real-time loop tells the other process, for the history, the recorder and the console."""

from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Counts, Json
from slr_tracker.wire.message import Message
from slr_tracker.wire.packing import Array, Image, Pixels

STAMP_PX = 33


class Sent(NamedTuple):
    message: Message
    latency_ms: float | None = None
    """From the frame's arrival."""
    error_arcsec: float | None = None
    stamp: Image | None = None
    """The pixels around the target."""
    counts: Counts | None = None
    """Reported since the message before."""
    echoes_found: bool | None = None
    """None while no counts come."""
    pointing: str | None = None
    """While armed, until the satellite is found: what says where to look for it."""
    pointing_arcsec: complex | None = None
    follows_end: bool = False
    """It is the first since somebody ended the pass."""


class Preview(NamedTuple):
    pixels: Pixels
    overlay: Json


class SearchMap(NamedTuple):
    chances: Image
    """That the satellite is in each cell."""
    overlay: Json


class Begin(NamedTuple):
    """A recording can start here. From now on every entry of the journal is sent, frames and all."""

    checkpoint: list[Annotated[np.ndarray, Array(np.uint8, None)]]
    settings: Json
    sensor: SensorCorrections
    message: Message
    """The last one before."""
    orbits: Catalogue
    model_sha256: str


class Save(NamedTuple):
    """Write all since the last but one `Begin`, and go on writing."""

    cause: str


class End(NamedTuple):
    """No more entries will come. `lost` if some could not be sent."""

    lost: bool = False
