"""The parts of a session that come from files."""

import ctypes
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field

from slr_tracker.config.file import load_settings
from slr_tracker.config.settings import Settings, validate
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.messages import Json
from slr_tracker.session.orbit_files import OrbitFiles, orbit_places
from slr_tracker.sources.files import read_pictures
from slr_tracker.sources.picture import check_size
from slr_tracker.wire.values import checked

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_Score: Any = Annotated[float, Field(ge=0, le=1)]
_PIXEL_TYPES = {*map(np.dtype, ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"))}


def settings_from(given: Json | Settings | str | os.PathLike[str] | None) -> Settings:
    if isinstance(given, str | os.PathLike):
        return load_settings(Path(given))
    return given if isinstance(given, Settings) else validate({} if given is None else given)


def load_network(settings: Settings) -> OnnxNetwork:
    _tune_process()
    network = OnnxNetwork(settings.detector.model, settings.detector.device)
    if not network.classifies_spots:
        raise Refusal(f"detector.model: {network.name} cannot tell points and trails in station frames; try gmf-net")
    return network


def _tune_process() -> None:
    # Its threads would compete with the camera and the API for a second core.
    cv2.setNumThreads(1)
    # glibc gives large blocks back to the system, and the next frame then pays for every page again.
    with suppress(OSError, AttributeError):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def load_catalogue(settings: Settings) -> Catalogue:
    return OrbitFiles(orbit_places(settings)).read()


def load_sensor(settings: Settings) -> SensorCorrections:
    def read(key: str) -> np.ndarray | None:
        try:
            path = getattr(settings.camera, key)
            return next(read_pictures(Path(path))).levelled() if isinstance(path, str) else None
        except Refusal as refusal:
            raise Refusal(f"camera.{key}: {refusal}") from None

    return SensorCorrections.from_frames(read("dark"), read("flat"), read("mask"))


def own_pixels(pixels: np.ndarray, colour: bool = False) -> np.ndarray:
    """A copy, since a camera's library fills the same buffer again."""
    usable = isinstance(pixels, np.ndarray) and pixels.size and pixels.dtype.kind in "uif"
    if not usable or not (pixels.ndim == 2 or (colour and pixels.shape[2:] == (3,))):
        raise Refusal("pixels: should be a NumPy array of numbers, with rows and columns")
    check_size(pixels.shape, "pixels")
    native = pixels.dtype.newbyteorder("=")
    return np.array(pixels, native if native in _PIXEL_TYPES else float, order="C")


def detect(
    pixels: np.ndarray, model: str = "gmf-net", min_score: float | None = None, device: str = "auto"
) -> list[Json]:
    """What the detector finds in one frame, as `slr-tracker detect --json` prints it."""
    settings = validate({"detector": {"model": model, "device": device}}).detector
    least = settings.min_score if min_score is None else checked(_Score, min_score, "min_score")
    return [
        found.as_dict() for found in _network(settings.model, device).detect(own_pixels(pixels, colour=True), least)
    ]


_network = lru_cache(maxsize=4)(OnnxNetwork)
