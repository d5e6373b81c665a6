"""Build a pipeline from settings: the parts of it that come from files."""

import secrets
from pathlib import Path

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.daemon.tuning import tune_process
from slr_tracker.detection.classifier import Network
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.sources.files import read_pictures
from slr_tracker.sources.live import LiveSource
from slr_tracker.sources.stream import StreamSource
from slr_tracker.wire.curve import Keys


def load_station_network(settings: Settings) -> OnnxNetwork:
    tune_process()
    network = OnnxNetwork(settings.detector.model, settings.detector.device)
    if not network.classifies_spots:
        raise Refusal(
            f"detector.model: {network.name} does not classify points and trails in station frames; try gmf-net"
        )
    return network


def build_pipeline(settings: Settings, network: Network, mount_follows: bool) -> Pipeline:
    return Pipeline(settings, network, secrets.token_hex(3), load_sensor(settings), mount_follows)


def load_sensor(settings: Settings) -> SensorCorrections:
    camera = settings.camera
    mask = _frame(camera.mask, "mask") if isinstance(camera.mask, str) else None
    return SensorCorrections.from_frames(_frame(camera.dark, "dark"), _frame(camera.flat, "flat"), mask)


def open_source(settings: Settings) -> LiveSource:
    """Each kind's libraries are loaded only if it is chosen."""
    source: LiveSource
    if settings.source.kind == "zmq":
        source = StreamSource(
            settings.source.address, Keys.load(settings.curve.secret_key, [settings.curve.camera_key])
        )
    elif settings.source.kind == "folder":
        from slr_tracker.sources.folder import FolderSource

        source = FolderSource(
            Path(str(settings.source.path)), recordings=Path(settings.storage.directory, "recordings")
        )
    else:
        from slr_tracker.cameras.source import CameraSource

        return CameraSource(settings.source, settings.camera)
    source.control(settings.camera)
    return source


def _frame(path: str | None, key: str) -> np.ndarray | None:
    try:
        return None if path is None else next(read_pictures(Path(path))).levelled()
    except Refusal as refusal:
        raise Refusal(f"camera.{key}: {refusal}") from None
