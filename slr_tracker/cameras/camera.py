"""What a camera driver is. Another package adds one under the entry point group `slr_tracker.cameras`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.metadata import entry_points
from pkgutil import resolve_name
from urllib.parse import urlsplit

from pydantic import SecretStr

from slr_tracker.config.plugins import GROUP, OWN_CAMERAS, check_kind
from slr_tracker.config.settings import SourceSettings
from slr_tracker.errors import Refusal
from slr_tracker.sources.picture import Picture

USUAL_EXPOSURE_S = 0.1
PATIENCE_S = 5.0
"""How long past the end of an exposure a frame may take, before the connection is made anew."""


class SpoiltFrame(Exception):
    """This frame is lost, but the camera is well."""


class Camera(ABC):
    """It is made with the `[source]` settings, and used by one thread, in which it may block for a few seconds.

    After any exception but `SpoiltFrame` it is closed, and a new one is made.
    """

    exposure_range_s: tuple[float, float] | None = None
    gain_range: tuple[float, float] | None = None
    """Each is None if it cannot be set."""
    exposure_s: float | None = None
    gain: float | None = None
    full_scale_adu: float | None = None

    @abstractmethod
    def read(self) -> Picture:
        """The next frame. Raises EOFError if there will never be another."""

    def set_exposure(self, exposure_s: float) -> None:
        self.exposure_s = exposure_s

    def set_gain(self, gain: float) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...


def find_driver(kind: str) -> Callable[[SourceSettings], Camera]:
    if kind in OWN_CAMERAS:
        return resolve_name(f"slr_tracker.cameras.{kind}:{kind.title().replace('_', '')}Camera")
    check_kind(kind, "source.kind")
    return entry_points(group=GROUP)[kind].load()


def host_and_port(url: SecretStr | None, usual_port: int, key: str) -> tuple[str, int]:
    """People give a server as a name, as name:port or as a URL."""
    text = url.get_secret_value().strip() if url else "127.0.0.1"
    try:
        parts = urlsplit(text if "//" in text else f"//{text}")
        if parts.hostname:
            return parts.hostname, parts.port or usual_port
    except ValueError:
        pass
    raise Refusal(f"{key}: should name a server, as in 192.168.1.20:{usual_port}")


def http_authority(url: SecretStr | None, usual_port: int, key: str) -> str:
    host, port = host_and_port(url, usual_port, key)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
