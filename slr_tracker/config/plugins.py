"""The kinds of source: our own, and the cameras that other packages add."""

from slr_tracker.errors import Refusal

GROUP = "slr_tracker.cameras"
OWN_CAMERAS = ("indi", "alpaca", "genicam", "video")
OWN_KINDS = ("zmq", "folder", *OWN_CAMERAS)


def check_kind(kind: str, key: str) -> None:
    from importlib.metadata import entry_points

    if kind not in OWN_KINDS and kind not in (added := entry_points(group=GROUP).names):
        raise Refusal(f"{key}: should be one of {', '.join([*OWN_KINDS, *sorted(added)])}")
