"""What passes between the stages and out to the mount. docs/messages.md is the users' view of this."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

SCHEMA = 1
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class State(StrEnum):
    SEARCHING = "searching"
    LOCKED = "locked"
    COASTING = "coasting"
    NO_FRAMES = "no-frames"


class Mode(StrEnum):
    WATCH = "watch"
    GUIDE = "guide"


class Reason(StrEnum):
    """Why a message is not valid."""

    DISARMED = "disarmed"
    UNCALIBRATED = "uncalibrated"
    NO_TARGET = "no-target"
    AMBIGUOUS = "ambiguous"
    SATURATED = "saturated"
    FROZEN = "frozen"
    NO_FRAMES = "no-frames"
    BAD_TIME = "bad-time"
    STALE = "stale"
    STOPPING = "stopping"


class Obstacle(NamedTuple):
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


@dataclass(frozen=True)
class Detection:
    x: float
    y: float
    width: float
    height: float
    score: float
    kind: str
    """`point` or `trail`: what one picture says."""
    snr: float
    motion: str | None = None
    """`target`, `star`, `other` or `undecided`: what several say."""

    def as_dict(self) -> dict[str, Any]:
        numbers = {name: round(getattr(self, name), 3) for name in ("x", "y", "width", "height", "score", "snr")}
        return numbers | {"class": self.kind} | ({"motion": self.motion} if self.motion else {})


class Target(NamedTuple):
    x: float
    y: float
    sigma_px: float
    snr: float
    score: float


@dataclass(frozen=True)
class Message:
    run: str
    seq: int
    sent_ns: int
    expires_ns: int
    state: State
    mode: Mode
    obstacle: Obstacle | None
    pass_id: int
    target_id: str | None = None
    frame: int | None = None
    exposed_ns: int | None = None
    target: Target | None = None
    aim_px: tuple[float, float] | None = None
    offset_arcsec: tuple[float, float] | None = None

    @property
    def valid(self) -> bool:
        return self.obstacle is None and self.offset_arcsec is not None

    def as_dict(self) -> dict[str, Any]:
        target, aim = self.target, self.aim_px
        return {
            "schema": SCHEMA,
            "run": self.run,
            "seq": self.seq,
            "frame": self.frame,
            "exposed": None if self.exposed_ns is None else iso_time(self.exposed_ns),
            "sent": iso_time(self.sent_ns),
            "expires": iso_time(self.expires_ns),
            "pass_id": self.pass_id,
            "target_id": self.target_id,
            "state": self.state.value,
            "mode": self.mode.value,
            "valid": self.valid,
            "reason": self.obstacle.reason.value if self.obstacle else None,
            "detail": self.obstacle.detail if self.obstacle else None,
            "target": _named(Target._fields, target),
            "aim_px": _named(("x", "y"), aim),
            "error_px": _named(("x", "y"), (target.x - aim[0], target.y - aim[1]) if target and aim else None),
            "offset_arcsec": _named(("axis1", "axis2"), self.offset_arcsec),
            "along_track": None,
        }

    def as_json(self) -> str:
        return json.dumps(self.as_dict(), allow_nan=False)


def _named(names: tuple[str, ...], values: tuple[float, ...] | None) -> dict[str, float] | None:
    return None if values is None else {name: round(float(value), 4) for name, value in zip(names, values, strict=True)}


def iso_time(utc_ns: int) -> str:
    return (_EPOCH + timedelta(microseconds=utc_ns // 1000)).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str) -> int:
    """ISO 8601 as nanoseconds of UTC. A time without a zone is UTC."""
    moment = datetime.fromisoformat(text.strip())
    if not 1900 < moment.year < 2200:
        raise ValueError(f"the year {moment.year} is out of range")
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
