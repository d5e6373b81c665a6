"""The plain values that pass between the stages. What crosses a socket is in `wire/`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

Json = dict[str, Any]
DAY_NS = 86_400_000_000_000
UNIX_EPOCH_MJD = 40587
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


class Basis(StrEnum):
    """What a valid offset rests on."""

    CAMERA = "camera"
    ECHOES = "echoes"
    MODEL = "model"
    SEARCH = "search"
    OPERATOR = "operator"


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
    NO_PREDICTION = "no-prediction"
    NO_TARGET = "no-target"
    AMBIGUOUS = "ambiguous"
    SATURATED = "saturated"
    FROZEN = "frozen"
    NO_FRAMES = "no-frames"
    BAD_TIME = "bad-time"
    STALE = "stale"
    NO_API = "no-api"
    STOPPING = "stopping"


class InhibitReason(NamedTuple):
    code: Reason
    detail: str
    """For people: the cause and, where there is one, the setting that mends it."""


class Frame(NamedTuple):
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


class Counts(NamedTuple):
    """In the range gate."""

    photons: int = 0
    noise: float = 0.0
    """What the station expects of the background alone."""
    span_s: float = 0.0
    """Of the shots."""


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

    def as_dict(self) -> Json:
        numbers = {name: round(getattr(self, name), 3) for name in ("x", "y", "width", "height")}
        extras = {"snr": self.snr and round(self.snr, 2), "motion": self.motion}
        return numbers | {"score": round(self.score, 6), "class": self.kind} | {k: v for k, v in extras.items() if v}


def offset_of(message: Json) -> complex:
    return complex(message["offset_arcsec"]["axis1"], message["offset_arcsec"]["axis2"])


def target_key(target_id: str) -> str:
    """LAGEOS-1, lageos 1 and lageos1 are one target, as are 08820 and 8820."""
    key = re.sub(r"[\W_]", "", target_id.casefold())
    return key.lstrip("0") if key.isdigit() else key


def utc_moment(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def iso_time(time_ns: int) -> str:
    return utc_moment(time_ns).isoformat(timespec="microseconds")[:-6] + "Z"


def parse_time(text: str) -> int:
    """ISO 8601 as nanoseconds of UTC. A time without a zone is UTC."""
    return utc_ns(datetime.fromisoformat(text.strip()))


def utc_ns(moment: datetime) -> int:
    if not 1900 < moment.year < 2200:
        raise ValueError(f"the year {moment.year} is out of range")
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
