"""An INDI mount, by guide pulses. It knows no total, so the sum of the pulses is kept in a file."""

import logging
import math
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from slr_tracker.cameras.indi_device import MOUNT, IndiDevice
from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.files import write_whole
from slr_tracker.messages import offset_of
from slr_tracker.mounts.mount import Mount, MountStatus, reversed_as

log = logging.getLogger(__name__)
_SIDEREAL_ARCSEC_S = 15.041
_SHORTEST_MS, _OVERDUE_S = 10, 1.5
_PULSES = (("TELESCOPE_TIMED_GUIDE_WE", "E", "W"), ("TELESCOPE_TIMED_GUIDE_NS", "N", "S"))
_PLACE = "EQUATORIAL_EOD_COORD"
_ELSEWHERE_DEG = 0.2
_TELLING_ARCSEC = 1.5


class _Ledger(BaseModel):
    """Since the last slew."""

    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1] = 1
    total_arcsec: tuple[float, float] = (0.0, 0.0)
    place_deg: tuple[float, float] = (0.0, 0.0)
    """Where the mount pointed lately. If it has been slewed since, the pulses count no more."""
    busy_until_ns: int = 0
    first_dec_deg: float | None = None
    north: Literal[1, -1] | None = None
    """Which way a pulse to the north goes, once that has been looked at."""


def read_ledger(path: Path) -> _Ledger:
    try:
        return _Ledger.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Ledger()
    except ValueError:
        raise Refusal(f"{path}: damaged; delete it to count from where the mount is now") from None


class IndiMount(Mount):
    def __init__(self, settings: Settings) -> None:
        self._reverse, self._path = settings.bridge.reverse, Path(settings.storage.directory, "pulses.json")
        self._longest_ms, self._has_warned = round(1000 * settings.bridge.longest_pulse_s), False
        self._ledger = read_ledger(self._path)
        self._device = IndiDevice(settings.bridge.url, settings.bridge.device, MOUNT, "bridge")
        self._pulsed: str | None = None
        self._before_pulse, self._new = self._ledger, True
        self._resting_dec_deg: float | None = None
        self._free_s = time.monotonic() + min(
            max(self._ledger.busy_until_ns - time.time_ns(), 0) / 1e9, self._longest_ms / 1000
        )

    def follow(self, message: dict[str, Any], remaining_s: float) -> None:
        if not self.status().tracking or self._is_pulsing() or self._is_finding_north():
            return
        total, dec_deg = complex(*self._ledger.total_arcsec), self._place_deg()[1]
        short = offset_of(message) - total
        speeds = self._speeds_arcsec_s()
        needed_ms = [
            1000 * part / max(speed, 0.1) for part, speed in zip((short.real, short.imag), speeds, strict=True)
        ]
        axis = int(abs(needed_ms[1]) > abs(needed_ms[0]))
        length_ms = round(min(abs(needed_ms[axis]), self._longest_ms, 1000 * remaining_s))
        if length_ms < _SHORTEST_MS:
            return
        step = math.copysign(length_ms / 1000 * speeds[axis], needed_ms[axis]) * (1j if axis else 1)
        vector, forward, backward = _PULSES[axis]
        turned = reversed_as(step, self._reverse)
        go, stay = (
            (forward, backward) if turned.real + turned.imag * (self._ledger.north or 1) > 0 else (backward, forward)
        )
        # Written first, since the mount finishes a pulse whether or not we live to see it.
        self._before_pulse, total = self._ledger, total + step
        self._save(
            total_arcsec=(total.real, total.imag),
            busy_until_ns=time.time_ns() + length_ms * 10**6,
            first_dec_deg=dec_deg if self._ledger.first_dec_deg is None else self._ledger.first_dec_deg,
        )
        self._device.send(vector, **{f"TIMED_GUIDE_{go}": length_ms, f"TIMED_GUIDE_{stay}": 0})
        self._pulsed, self._free_s = vector, time.monotonic() + length_ms / 1000

    def _is_finding_north(self) -> bool:
        """On one side of the pier, many German mounts go south when told north. A short pause shows it."""
        ledger, dec_deg = self._ledger, self._place_deg()[1]
        if ledger.north or ledger.first_dec_deg is None or abs(ledger.total_arcsec[1]) < _TELLING_ARCSEC:
            return False
        told_every = self._device.find(("POLLING_PERIOD",), "PERIOD_MS")
        reports = (time.monotonic() - self._free_s) / min(
            self._device.number(*told_every) / 1000 if told_every else 1, 1
        )
        if reports < 1.3 or self._resting_dec_deg is None:
            self._resting_dec_deg = dec_deg
        if reports < 2.5:
            return True
        east_arcsec, north_arcsec = ledger.total_arcsec
        # A mount that follows a moving target cannot tell our pulses from its own motion.
        at_rest = abs(dec_deg - self._resting_dec_deg) * 3600 < 0.1
        wrong = at_rest and abs((dec_deg - ledger.first_dec_deg) * 3600 / north_arcsec + 1) < 0.4
        self._save(north=-1 if wrong else 1, total_arcsec=(east_arcsec, -north_arcsec if wrong else north_arcsec))
        return False

    def status(self) -> MountStatus:
        device = self._device
        device.serve(0.001)
        if self._pulsed and (state := device.vector(self._pulsed).state) != "Busy":
            self._pulsed = None
            if state == "Alert":
                self._save(**dict(self._before_pulse))
                raise OSError("it refused a guide pulse")
        if self._is_pulsing() and time.monotonic() > self._free_s + _OVERDUE_S:
            raise TimeoutError("a guide pulse does not end")
        slewing = device.vector(_PLACE).state == "Busy"
        stopped = device.has("TELESCOPE_TRACK_STATE") and device.vector("TELESCOPE_TRACK_STATE")["TRACK_ON"] != "On"
        # Idle proves nothing: some drivers are so while they track.
        stopped |= device.vector(_PLACE).state == "Alert"
        stopped |= device.has("TELESCOPE_PARK") and device.vector("TELESCOPE_PARK")["PARK"] == "On"
        (ra_deg, dec_deg), (then_ra_deg, then_dec_deg) = self._place_deg(), self._ledger.place_deg
        east_deg = math.remainder(ra_deg - then_ra_deg, 360) * math.cos(math.radians(dec_deg))
        moved_deg = math.hypot(east_deg, dec_deg - then_dec_deg)
        if self._ledger.first_dec_deg is not None and (slewing or (moved_deg > _ELSEWHERE_DEG and self._new)):
            self._save(**dict(_Ledger()))
        elif moved_deg > _ELSEWHERE_DEG / 4:
            self._save()
        self._new = False
        # The axes take turns, and there is a pause between pulses.
        rate_arcsec_s = max(0.4 * max(self._speeds_arcsec_s()), 0.1)
        return MountStatus(not (slewing or stopped), complex(*self._ledger.total_arcsec), None, None, rate_arcsec_s)

    def close(self) -> None:
        """A pulse that has not ended in its time is stopped, since nobody will be watching it."""
        device = self._device
        with suppress(OSError):
            device.serve(max(self._free_s - time.monotonic(), 0))
            with suppress(TimeoutError):
                device.wait(lambda: not self._is_busy(), 0.3, "")
            if self._is_busy():
                for vector, *ways in _PULSES:
                    device.send(vector, **{f"TIMED_GUIDE_{way}": 0 for way in ways})
                device.send("TELESCOPE_ABORT_MOTION", ABORT="On")
                device.serve(0.1)
        device.close()

    def _is_pulsing(self) -> bool:
        """Some drivers call a pulse done at once, so its length is waited out too."""
        return time.monotonic() < self._free_s or self._is_busy()

    def _is_busy(self) -> bool:
        return any(self._device.vector(vector).state == "Busy" for vector, _, _ in _PULSES)

    def _speeds_arcsec_s(self) -> tuple[float, float]:
        """On the sky. Each driver has its own names for the one or two guide rates."""
        device, rates = self._device, [0.5]
        if device.has("GUIDE_RATE") and device.vector("GUIDE_RATE").vectortype == "NumberVector":
            names = sorted(device.vector("GUIDE_RATE"), key=lambda name: bool(re.search("NS$|DEC?$|^DEC?_", name)))
            rates = [device.number("GUIDE_RATE", name) for name in names]
        elif not self._has_warned:
            self._has_warned = True
            log.warning("the driver does not tell its guide rate, so it is taken as half the sidereal rate")
        # Some are in per cent.
        east, north = (_SIDEREAL_ARCSEC_S * (rate / 100 if rate > 2 else rate) for rate in (rates[0], rates[-1]))
        return east * math.cos(math.radians(self._place_deg()[1])), north

    def _place_deg(self) -> tuple[float, float]:
        return 15 * self._device.number(_PLACE, "RA"), self._device.number(_PLACE, "DEC")

    def _save(self, **changes: Any) -> None:
        ledger = self._ledger.model_copy(update=changes | {"place_deg": self._place_deg()})
        write_whole(self._path, ledger.model_dump_json().encode())
        self._ledger = ledger
