"""Build a pipeline from settings: the parts of it that come from files."""

import secrets
from pathlib import Path

import cv2
import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.detection.judge import Network
from slr_tracker.errors import Refusal
from slr_tracker.imaging.corrections import SensorCorrections
from slr_tracker.pipeline import Pipeline
from slr_tracker.runtime.model import OnnxNetwork
from slr_tracker.sources.files import read_pictures


def load_station_network(settings: Settings) -> OnnxNetwork:
    network = OnnxNetwork(settings.detector.model, settings.detector.device)
    if not network.judges_spots:
        raise Refusal(f"detector.model: {network.name} does not judge points and trails in station frames; try gmf-net")
    return network


def build_pipeline(settings: Settings, network: Network, mount_follows: bool) -> Pipeline:
    cv2.setNumThreads(1)
    sensor = SensorCorrections.from_frames(_frame(settings.camera.dark, "dark"), _frame(settings.camera.flat, "flat"))
    return Pipeline(settings, network, secrets.token_hex(3), sensor, mount_follows)


def _frame(path: str | None, key: str) -> np.ndarray | None:
    try:
        return None if path is None else next(read_pictures(Path(path))).pixels
    except Refusal as refusal:
        raise Refusal(f"camera.{key}: {refusal}") from None
