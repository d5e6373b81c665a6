"""The live source that the settings name. Each kind's libraries are loaded only if it is chosen."""

from pathlib import Path

from slr_tracker.config.settings import Settings
from slr_tracker.sources.live import LiveSource
from slr_tracker.sources.stream import StreamSource
from slr_tracker.wire.curve import Keys


def open_source(settings: Settings) -> LiveSource:
    source: LiveSource
    wanted, curve = settings.source, settings.curve
    if wanted.kind == "zmq":
        source = StreamSource(wanted.address, Keys.load(curve.secret_key, [curve.camera_key]))
    elif wanted.kind == "folder":
        from slr_tracker.sources.folder import FolderSource

        source = FolderSource(Path(str(wanted.path)), recordings=Path(settings.storage.directory, "recordings"))
    else:
        from slr_tracker.cameras.source import CameraSource

        return CameraSource(wanted, settings.camera)
    source.control(settings.camera)
    return source
