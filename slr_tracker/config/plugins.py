"""The kinds of source: our own, and the cameras that other packages add."""

from importlib.metadata import entry_points

from slr_tracker.errors import Refusal

GROUP = "slr_tracker.cameras"
OWN_CAMERAS = ("indi", "alpaca", "genicam", "video")


def check_kind(kind: str, key: str) -> None:
    own = ["zmq", "folder", *OWN_CAMERAS]
    if kind not in own and kind not in (added := entry_points(group=GROUP).names):
        raise Refusal(f"{key}: should be one of {', '.join([*own, *sorted(added)])}")
