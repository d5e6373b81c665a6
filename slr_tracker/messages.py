"""What passes between the stages and out to the mount. docs/messages.md is the users' view of this."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

SCHEMA = 1
AXES = ("axis1", "axis2")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class State(StrEnum):
    SEARCHING = "searching"
    LOCKED = "locked"
    COASTING = "coasting"
    NO_FRAMES = "no-frames"


class Mode(StrEnum):
    WATCH = "watch"
    GUIDE = "guide"
    HOLD = "hold"
    CALIBRATE = "calibrate"
    SCAN = "scan"


class Reason(StrEnum):
    """Why a message is not valid."""

    DISARMED = "disarmed"
    RUNAWAY = "runaway"
    NOT_FOLLOWING = "not-following"
    UNKNOWN_OFFSET = "unknown-offset"
    HELD = "held"
    PADDLE = "paddle"
    STEP = "step"
    ECHOES = "echoes"
    INHIBITED = "inhibited"
    SLEWING = "slewing"
    UNCALIBRATED = "uncalibrated"
    GEOMETRY = "geometry"
    NO_AIM = "no-aim"
    NO_TARGET = "no-target"
    AMBIGUOUS = "ambiguous"
    SATURATED = "saturated"
    FROZEN = "frozen"
    NO_FRAMES = "no-frames"
    BAD_TIME = "bad-time"
    STALE = "stale"
    STOPPING = "stopping"


class InhibitReason(NamedTuple):
    reason: Reason
    detail: str
    """For people: the cause and, where there is one, the setting that mends it."""


@dataclass(frozen=True)
class Frame:
    pixels: np.ndarray
    number: int
    arrived_ns: int
    """UTC by this computer's clock."""
    stamp_ns: int | None = None
    """UTC as the camera wrote it."""
    exposure_s: float = 0.0
    binning: tuple[int, int] | None = None
    origin_px: tuple[int, int] | None = None
    """Where a subframe begins on the sensor, in unbinned pixels."""
    time_source: str = "header"
    bottom_up: bool = False
    """Its first row is drawn at the bottom."""


class Report(NamedTuple):
    """What the station says of itself. Offsets are axis1 + i axis2; None is "not said"."""

    time_ns: int
    applied_arcsec: complex | None = None
    manual_arcsec: complex | None = None
    az_deg: float | None = None
    el_deg: float | None = None
    tracking: bool | None = None
    target_id: str | None = None
    inhibit: bool | None = None
    returns: bool | None = None
    setpoint: bool = False
    """`applied_arcsec` is what the mount has accepted, not where it has got to."""


@dataclass(frozen=True)
class Detection:
    x: float
    y: float
    width: float
    height: float
    score: float
    kind: str
    """What one picture says: for a station model, `point` or `trail`."""
    snr: float | None = None
    motion: str | None = None
    """`target`, `star`, `other` or `undecided`: what several say."""

    def as_dict(self) -> dict[str, Any]:
        numbers = {name: round(getattr(self, name), 3) for name in ("x", "y", "width", "height")}
        extras = {"snr": self.snr and round(self.snr, 2), "motion": self.motion}
        return numbers | {"score": round(self.score, 6), "class": self.kind} | {k: v for k, v in extras.items() if v}


class Entry(NamedTuple):
    """One thing done to the pipeline."""

    name: str
    """`observe`, `message`, `catch_up`, or a function in `commands.py`."""
    now_ns: int
    arguments: dict[str, Any]
    who: str | None = None


class Target(NamedTuple):
    x: float
    y: float
    sigma_px: float
    snr: float
    score: float
    age_s: float = 0.0


class Message(NamedTuple):
    run: str
    seq: int
    sent_ns: int
    expires_ns: int
    state: State
    mode: Mode
    inhibit: InhibitReason | None
    pass_id: int
    target_id: str | None = None
    frame: int | None = None
    exposed_ns: int | None = None
    target: Target | None = None
    aim_px: complex | None = None
    """x + i y"""
    offset_arcsec: complex | None = None
    """axis1 + i axis2"""
    along_track: tuple[float, float, float] | None = None
    limited: str | None = None
    time_source: str | None = None

    @property
    def valid(self) -> bool:
        return self.inhibit is None and self.offset_arcsec is not None

    def as_dict(self) -> dict[str, Any]:
        target, aim = self.target, self.aim_px
        return {
            "schema": SCHEMA,
            "run": self.run,
            "seq": self.seq,
            "frame": self.frame,
            "exposed": None if self.exposed_ns is None else iso_time(self.exposed_ns),
            "time_source": self.time_source,
            "sent": iso_time(self.sent_ns),
            "expires": iso_time(self.expires_ns),
            "pass_id": self.pass_id,
            "target_id": self.target_id,
            "state": self.state.value,
            "mode": self.mode.value,
            "valid": self.valid,
            "reason": self.inhibit.reason.value if self.inhibit else None,
            "detail": self.inhibit.detail if self.inhibit else None,
            "target": _named(Target._fields, target),
            "aim_px": named_pair(("x", "y"), aim),
            "error_px": named_pair(
                ("x", "y"), complex(target.x, target.y) - aim if target and aim is not None else None
            ),
            "offset_arcsec": named_pair(AXES, self.offset_arcsec),
            "along_track": _named(("along_arcsec", "cross_arcsec", "time_bias_ms"), self.along_track),
            "limited": self.limited,
        }

    def as_json(self) -> str:
        return json.dumps(self.as_dict(), allow_nan=False)


def _named(names: tuple[str, ...], values: tuple[float, ...] | None) -> dict[str, float] | None:
    return None if values is None else {name: round(float(value), 4) for name, value in zip(names, values, strict=True)}


def named_pair(names: tuple[str, str], value: complex | None) -> dict[str, float] | None:
    return None if value is None else _named(names, (value.real, value.imag))


def iso_time(utc_ns: int) -> str:
    return (_EPOCH + timedelta(microseconds=utc_ns // 1000)).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str) -> int:
    """ISO 8601 as nanoseconds of UTC. A time without a zone is UTC."""
    moment = datetime.fromisoformat(text.strip())
    if not 1900 < moment.year < 2200:
        raise ValueError(f"the year {moment.year} is out of range")
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
