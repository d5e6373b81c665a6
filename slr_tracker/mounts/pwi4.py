"""A PlaneWave mount, through PWI4's HTTP interface. PWI4 keeps the totals, so the bridge need remember nothing."""

import math
from http.client import HTTPConnection, HTTPException
from typing import Any

from slr_tracker.cameras.camera import host_and_port
from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.messages import offset_of
from slr_tracker.mounts.mount import Mount, MountStatus, reversed_as

_LEAST_COSINE = math.cos(math.radians(88))
"""Near the pole of the first axis, an angle on the sky would take any amount of turning."""
_OFF_PATH_ARCSEC = 600.0


class Pwi4Mount(Mount):
    def __init__(self, settings: Settings) -> None:
        self._reverse, self._on_track = settings.bridge.reverse, settings.mount.applies == "along_track"
        self._equatorial = settings.mount.axes == "radec"
        self._axes = (
            ("path", "transverse") if self._on_track else ("ra", "dec") if self._equatorial else ("axis0", "axis1")
        )
        self._server = HTTPConnection(*host_and_port(settings.bridge.url, 8220, "bridge.url"), timeout=1)
        self._direction: complex | None = None
        self._ask("/status")

    def follow(self, message: dict[str, Any], remaining_s: float) -> None:
        offset = offset_of(message)
        if not self._on_track:
            totals = complex(offset.real / self._cosine(), offset.imag)
        elif message["along_track"]:
            totals = complex(message["along_track"]["along_arcsec"], message["along_track"]["cross_arcsec"])
            self._direction = offset / totals if abs(totals) > 0.05 else self._direction
        elif offset:
            raise Refusal('mount.applies = "along_track" needs an orbit prediction, and the daemon has none')
        else:
            totals = 0j
        totals = reversed_as(totals, self._reverse)
        # Setting a total leaves a rate running.
        orders = [f"{axis}_stop_rate=0" for axis in self._axes if float(self._offset(axis, "rate"))]
        orders += [f"{a}_set_total_arcsec={v:.4f}" for a, v in zip(self._axes, (totals.real, totals.imag), strict=True)]
        self._ask(f"/mount/offset?{'&'.join(orders)}")

    def status(self) -> MountStatus:
        self._ask("/status")
        said = self._said
        if self._axes[0] == "axis0" and said["mount.is_connected"] == "true" and said.get("mount.geometry", "0") != "0":
            raise Refusal('this mount is equatorial, so its axis0 is not azimuth; set mount.axes = "radec"')
        totals = reversed_as(complex(*(float(self._offset(axis, "total")) for axis in self._axes)), self._reverse)
        applied: complex | None = complex(totals.real * self._cosine(), totals.imag)
        if self._on_track:
            applied = totals * self._direction if self._direction else None if totals else 0j
        # PWI4 also says that it slews while it takes up one of our offsets.
        away_arcsec = max(abs(float(said.get(f"mount.axis{n}.dist_to_target_arcsec", math.inf))) for n in (0, 1))
        slewing = said["mount.is_slewing"] == "true" and away_arcsec > _OFF_PATH_ARCSEC
        tracking = said["mount.is_connected"] == said["mount.is_tracking"] == "true" and not slewing
        return MountStatus(tracking, applied, float(said["mount.azimuth_degs"]), float(said["mount.altitude_degs"]))

    def close(self) -> None:
        self._server.close()

    def _cosine(self) -> float:
        angle_deg = float(self._said["mount.dec_apparent_degs" if self._equatorial else "mount.altitude_degs"])
        return max(math.cos(math.radians(angle_deg)), _LEAST_COSINE)

    def _offset(self, axis: str, part: str) -> str:
        try:
            return self._said[f"mount.offsets.{axis}_arcsec.{part}"]
        except KeyError:
            raise Refusal("PWI4 does not report its offsets; 4.0.11 or later is needed") from None

    def _ask(self, path: str) -> None:
        """Every answer is the whole status."""
        try:
            self._server.request("GET", path)
            answer = self._server.getresponse()
            text = answer.read(1_000_000).decode(errors="replace")
        except OSError, HTTPException:
            self._server.close()
            raise ConnectionError("PWI4 does not answer") from None
        if answer.status != 200:
            raise OSError(f"PWI4 refuses: {' '.join(text.split())[:200]}")
        self._said = {
            key: value.strip().lower() for key, _, value in (line.partition("=") for line in text.splitlines())
        }
