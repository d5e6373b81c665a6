"""A first configuration: the keys that one kind of station needs, each under its meaning."""

import textwrap
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from slr_tracker.config.settings import every_key, validate
from slr_tracker.errors import Refusal


class _Example(NamedTuple):
    """Written as a comment, for the engineer to fill in."""

    value: Any


def first_configuration(
    camera: str, at: str | None, mount: str, mount_at: str | None, site: str | None = None, point_ahead: bool = True
) -> str:
    sections: dict[str, dict[str, Any]] = {"source": {"kind": camera} | _source(camera, at)}
    if camera in ("indi", "alpaca", "genicam"):
        sections["camera"] = {"exposure_s": 0.1, "gain": _Example(100), "auto_exposure": False}
    sections["optics"] = {"aim_px": _Example([320.0, 240.0]), "aim": "fixed"}
    sections |= _mount(mount, mount_at)
    sections |= {
        "publisher": {"address": "tcp://127.0.0.1:5556"},
        "guidance": {
            "max_offset_arcsec": 300,
            "max_rate_arcsec_s": 100,
            "point_ahead": point_ahead,
        },
        "site": dict(zip(("latitude_deg", "longitude_deg", "height_m"), _site(site), strict=True)),
        "orbits": {"path": _Example("orbits")},
        "api": {"port": 8000},
        "storage": {"directory": "~/.local/state/slr-tracker"},
        "recording": {"when": "lost-lock", "budget_gb": 20},
    }
    validate({name: {k: v for k, v in keys.items() if not isinstance(v, _Example)} for name, keys in sections.items()})
    meanings = {(section, key): field.description or "" for section, key, field in every_key()}
    lines = ["# Settings of slr-tracker. Calibrations and changes made in the console are saved here; comments stay."]
    for section, keys in sections.items():
        lines += ["", f"[{section}]"]
        for key, value in keys.items():
            lines += textwrap.wrap(
                meanings[section, key].replace("`", ""), 100, initial_indent="# ", subsequent_indent="# "
            )
            example = isinstance(value, _Example)
            lines.append("# " * example + tomlkit.dumps({key: value.value if example else value}).strip())
    return "\n".join([*lines, ""])


def _site(text: str | None) -> list[Any]:
    if text is None:
        return [_Example(47.07), _Example(15.49), _Example(540)]
    try:
        latitude_deg, longitude_deg, height_m = map(float, text.replace(",", " ").split())
    except ValueError:
        raise Refusal("--site: should be three numbers with decimal points, such as 47.07,15.49,540") from None
    return [latitude_deg, longitude_deg, height_m]


def _source(camera: str, at: str | None) -> dict[str, Any]:
    if camera == "zmq":
        return {"address": at or "tcp://127.0.0.1:5560", "time": "header", "stamp": "start"}
    if camera == "folder":
        return {"path": str(Path(at).expanduser().absolute()) if at else "frames", "time": "header", "stamp": "start"}
    if camera == "genicam":
        return {"device": at or _Example("192.168.1.30"), "latency_s": 0.0}
    if camera == "video":
        place = {"url": at} if at and "://" in at else {"path": str(Path(at or "/dev/video0").expanduser().absolute())}
        return place | {"latency_s": 0.0}
    usual = {"indi": ("127.0.0.1:7624", "CCD Simulator"), "alpaca": ("127.0.0.1:11111", "0")}.get(camera, ("", ""))
    return {"url": at or usual[0] or _Example(""), "device": _Example(usual[1])}


def _mount(mount: str, at: str | None) -> dict[str, dict[str, Any]]:
    reports = "tcp://127.0.0.1:5557"
    if mount == "own":
        return {"mount": {"axes": "azel"}, "station": {"address": _Example(reports)}}
    if mount == "pwi4":
        bridge = {"kind": mount, "url": at or "127.0.0.1:8220"}
        return {
            "bridge": bridge,
            "mount": {"axes": "azel", "applies": "offset_arcsec"},
            "station": {"address": reports},
        }
    if mount == "indi":
        pulses = {"kind": mount, "url": at or "127.0.0.1:7624", "device": _Example("Telescope Simulator")}
        return {"bridge": pulses, "mount": {"axes": "radec", "lag_s": 0.3}, "station": {"address": reports}}
    raise Refusal("--mount: should be pwi4, indi or own")
