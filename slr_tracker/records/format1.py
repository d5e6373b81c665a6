"""Read a journal of format 1 as one of today. Its entries are named after the functions of 0.2.0."""

from collections.abc import Iterable, Iterator
from typing import Any

from slr_tracker.messages import Json, iso_time

_NAMES = {
    **{name: f"guidance/{name}" for name in ("arm", "disarm", "hold", "resume", "nudge", "zero", "scan")},
    **{"pick": "target/pick", "reject": "target/reject", "choose_freely": "target/auto", "set_aim": "aim"},
    **{"calibrate": "calibration", "configure": "config", "hear": "report", "observe": "frame"},
}
_WRAPPERS = {"nudge": "step_arcsec", "scan": "pattern", "configure": "changes", "hear": "report"}


def migrate_journal(lines: Iterable[Json]) -> Iterator[Json]:
    frame = None
    for line in lines:
        if "sent" in line:
            yield line
            continue
        name, arguments = line["do"], _untagged(line["with"])
        if name == "message":
            yield (
                frame | {"sent_ns": line["ns"]}
                if frame
                else line | {"do": "stop" if arguments.get("stopping") else "tick"}
            )
        elif frame:
            # A frame that was refused has no message.
            yield frame
        frame = line | {"do": "frame"} if name == "observe" else None
        if isinstance(arguments.get("prediction"), dict):
            yield line | {"do": "orbits", "with": migrate_orbits(arguments["prediction"])}
        if name == "begin_pass":
            yield line | {
                "do": "pass" if arguments["target_id"] else "pass/end",
                "with": {"target_id": arguments["target_id"]},
            }
        elif name not in ("observe", "message", "catch_up", "recover", "use_prediction"):
            body = arguments[_WRAPPERS[name]] if name in _WRAPPERS else arguments
            yield line | {
                "do": _NAMES[name],
                "with": body | {"time": iso_time(body["time_ns"])} if name == "hear" else body,
            }


def migrate_orbits(prediction: Json | None) -> Json:
    return {"predictions": [_untagged(prediction)] if prediction else []}


def _untagged(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "$complex" in value:
        return dict(zip(("axis1", "axis2"), value["$complex"], strict=True))
    tag = next((key for key in ("$array", "$report", "$scan", "$table", "$elements") if key in value), None)
    return _untagged(value[tag]) if tag else {key: _untagged(part) for key, part in value.items()}
