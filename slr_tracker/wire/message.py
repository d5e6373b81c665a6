"""The message to the mount as a JSON Schema. docs/message.schema.json and the table in the manual are made from it."""

from typing import Any

from slr_tracker.messages import AXES, SCHEMA, Mode, Reason, State, Target

Json = dict[str, Any]
_TIME = {"type": "string", "format": "date-time"}
_COUNT = {"type": "integer", "minimum": 0}


def _numbers(*names: str) -> Json:
    return {"type": "object", "properties": {name: {"type": "number"} for name in names}, "required": list(names)}


def _or_null(kind: Json) -> Json:
    return {"anyOf": [kind, {"type": "null"}]}


FIELDS: dict[str, tuple[Json, str]] = {
    "schema": ({"const": SCHEMA}, "Fields may be added without a change of this number."),
    "run": ({"type": "string"}, "A name that is new at each start of the real-time loop."),
    "seq": (_COUNT, "A count of that run's messages."),
    "frame": (
        _or_null(_COUNT),
        "The source's frame number, else a count from 0. `null` if no frame caused the message; "
        "`target` and `error_px` are then those of the newest frame.",
    ),
    "exposed": (_or_null(_TIME), "The middle of that frame's exposure."),
    "time_source": (
        _or_null({"type": "string"}),
        "Where that time came from: the frame's `header`, our `command` to expose, or the frame's `arrival`.",
    ),
    "sent": (_TIME, "By the daemon's clock."),
    "expires": (_TIME, "Half a second after `sent`, or three frame intervals if that is longer."),
    "pass_id": (_COUNT, "Which pass this is for."),
    "target_id": (_or_null({"type": "string"}), "Which satellite; `null` until somebody names one."),
    "state": (
        {"enum": [state.value for state in State]},
        "`searching`; `locked` (seen in this frame or the newest stack of frames); `coasting` (predicted); "
        "`no-frames` (none for three intervals, and at least 0.25 s).",
    ),
    "mode": ({"enum": [mode.value for mode in Mode]}, "`watch` (disarmed), `guide`, `hold`, `calibrate` or `scan`."),
    "valid": ({"type": "boolean"}, "Whether the mount should apply the offset."),
    "reason": (
        _or_null({"type": "string", "examples": [reason.value for reason in Reason]}),
        "If not, why, as a code.",
    ),
    "detail": (_or_null({"type": "string"}), "For people: every cause, with its cure."),
    "target": (
        _or_null(_numbers(*Target._fields)),
        "`null` unless `locked` or `coasting`. `sigma_px` is the uncertainty per axis, `snr` the matched-filter "
        "signal-to-noise ratio of one frame, `score` the network's, and `age_s` how long before that frame the "
        "target was last seen.",
    ),
    "aim_px": (
        _or_null(_numbers("x", "y")),
        "The aim point, with trim, nudges and point-ahead. Without `optics.aim_px` it is the middle of the frame.",
    ),
    "error_px": (_or_null(_numbers("x", "y")), "`target` minus `aim_px`, armed or not."),
    "offset_arcsec": (
        _or_null(_numbers(*AXES)),
        "The **total** offset from the predicted path to hold from now on, in addition to the operator's paddle. "
        "In a message that is not valid, the offset that the mount is believed to hold, or `null`.",
    ),
    "along_track": (
        _or_null(_numbers("along_arcsec", "cross_arcsec", "time_bias_ms")),
        "The same offset along the motion and across it (positive a quarter turn on, in the sense from `axis1` to "
        "`axis2`). The time bias is minus the along-track angle over the angular rate: positive if the satellite is "
        "late. It includes the mount's own error. `null` without a prediction.",
    ),
    "limited": (
        _or_null({"type": "string"}),
        "What held the offset back: `total`, `rate`, `unproven` (the picture has not yet been seen to follow, or the "
        "spot to be on the sky) or `null`.",
    ),
}


def message_schema() -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "slr-tracker's message to the mount",
        "type": "object",
        "properties": {name: kind | {"description": meaning} for name, (kind, meaning) in FIELDS.items()},
        "required": list(FIELDS),
        "if": {"properties": {"valid": {"const": True}}},
        "then": {"properties": {"offset_arcsec": {"type": "object"}, "reason": {"type": "null"}}},
    }
