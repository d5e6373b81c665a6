"""The message to the mount. Its JSON, its schema and the table in the manual are all made from this class."""

import json
from dataclasses import dataclass
from typing import Literal

from pydantic import ConfigDict, NonNegativeInt, with_config

from slr_tracker.messages import Basis, Json, Mode, State
from slr_tracker.wire.values import Offset, Pixel, Rounded, TimeNs, adapter

WIRE_NAMES = ConfigDict(alias_generator=lambda name: name.removesuffix("_ns"), serialize_by_alias=True)


@dataclass(frozen=True)
class Target:
    x: Rounded
    y: Rounded
    sigma_px: Rounded
    snr: Rounded
    score: Rounded
    age_s: Rounded = 0.0

    @property
    def place_px(self) -> complex:
        return complex(self.x, self.y)


@dataclass(frozen=True)
class AlongTrack:
    along_arcsec: Rounded
    cross_arcsec: Rounded
    time_bias_ms: Rounded


@dataclass(frozen=True)
class TimeBias:
    ms: Rounded
    sigma_ms: Rounded


@with_config(WIRE_NAMES | {"use_attribute_docstrings": True, "json_schema_serialization_defaults_required": True})
@dataclass(frozen=True, kw_only=True)
class Message:
    """A field that is added needs a default, since old recordings hold messages without it."""

    schema: Literal[1] = 1
    """Fields may be added without a change of this number."""
    run: str
    """A name that is new at each start of the real-time loop."""
    seq: NonNegativeInt
    """A count of that run's messages."""
    frame: NonNegativeInt | None = None
    """The source's frame number, else a count from 0. `null` if no frame caused the message; `target` and `error_px`
    are then those of the newest frame."""
    exposed_ns: TimeNs | None = None
    """The middle of that frame's exposure."""
    time_source: str | None = None
    """Where that time came from: the frame's `header`, our `command` to expose, or the frame's `arrival`."""
    sent_ns: TimeNs
    """By the daemon's clock."""
    expires_ns: TimeNs
    """Half a second after `sent`, or three frame intervals if that is longer."""
    pass_id: NonNegativeInt
    """Which pass this is for."""
    target_id: str | None = None
    """Which satellite; `null` until somebody names one."""
    state: State
    """`searching`; `locked` (seen in this frame or the newest stack of frames); `coasting` (predicted); `no-frames`
    (none for three intervals, and at least 0.25 s)."""
    mode: Mode
    """`watch` (disarmed), `guide`, `hold`, `calibrate` or `scan`."""
    valid: bool
    """Whether the mount should apply the offset."""
    guided_by: Basis | None = None
    """What a valid offset rests on: `camera` or `echoes`, which say that the beam is on the satellite; `model` (learnt,
    told or coasting, and not confirmed now); `search` (a probe too); or `operator` (a nudge, a zero or a
    calibration)."""
    reason: str | None = None
    """If not, why, as a code."""
    detail: str | None = None
    """For people: every cause, with its cure."""
    target: Target | None = None
    """`null` unless `locked` or `coasting`. `sigma_px` is the uncertainty per axis, `snr` the matched-filter
    signal-to-noise ratio of one frame, `score` the network's, and `age_s` how long before that frame the target was
    last seen."""
    aim_px: Pixel | None = None
    """The aim point, with trim, nudges and point-ahead. Without `optics.aim_px` it is the middle of the frame."""
    point_ahead_arcsec: Offset | None = None
    """How far the beam leads the spot in that aim point. `null` if there is no point-ahead in it."""
    error_px: Pixel | None = None
    """`target` minus `aim_px`, armed or not."""
    offset_arcsec: Offset | None = None
    """The **total** offset from the predicted path to hold from now on, in addition to the operator's paddle. In a
    message that is not valid, the offset that the mount is believed to hold, or `null`."""
    along_track: AlongTrack | None = None
    """The same offset along the motion and across it (positive a quarter turn on, in the sense from `axis1` to
    `axis2`). The time bias is minus the along-track angle over the angular rate: positive if the satellite is late. It
    includes the mount's own error, so it is an order and no measurement. `null` without a prediction."""
    time_bias: TimeBias | None = None
    """The orbit's own, apart from the pointing model, with its standard deviation. `null` until the satellite
    is found."""
    limited: str | None = None
    """What held the offset back: `total`, `rate`, `unproven` (the mount is being probed, to see that the picture
    follows) or `null`. """

    def as_dict(self) -> Json:
        return adapter(Message).dump_python(self, mode="json")

    def as_json(self) -> str:
        return json.dumps(self.as_dict(), allow_nan=False)


def message_schema() -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **adapter(Message).json_schema(mode="serialization"),
        "description": "slr-tracker's message to the mount",
        "if": {"properties": {"valid": {"const": True}}},
        "then": {"properties": {"offset_arcsec": {"type": "object"}, "reason": {"type": "null"}}},
    }
