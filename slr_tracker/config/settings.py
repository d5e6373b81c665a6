"""Every setting, with its default, its range and its meaning. docs/settings.md is made from this."""

import difflib
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import ValidationError, model_validator
from pydantic.fields import FieldInfo

from slr_tracker.config.kinds import (
    Address,
    Count,
    FilePath,
    Host,
    Limit,
    Mask,
    Matrix,
    Name,
    Number,
    Pair,
    Place,
    Secret,
    Section,
    is_loopback,
    key,
)
from slr_tracker.config.plugins import OWN_KINDS
from slr_tracker.errors import Refusal


class SourceSettings(Section):
    kind: Name = key("zmq", f"`{'`, `'.join(OWN_KINDS)}`, or a kind that another package adds.", fixed=True)
    address: Address = key("tcp://127.0.0.1:5560", "For `zmq`: where the camera publishes.", fixed=True)
    path: FilePath | None = key(
        None, "For `folder`: the folder to watch. For `video`: a file, or a grabber such as /dev/video0.", path=True
    )
    url: Secret | None = key(
        None,
        "For `indi` and `alpaca`: the server, if not on this computer's usual port. For `video`: the stream. Never "
        "shown, as it may hold a password.",
        fixed=True,
    )
    device: Name | None = key(
        None,
        "Which camera: its INDI name, its Alpaca number, or its GenICam id or address. Otherwise the only one.",
        fixed=True,
        coerce_numbers_to_str=True,
    )
    options: dict[Name, Secret] = key(
        {}, "GenICam features or FFmpeg options to set on opening. Never shown.", fixed=True
    )
    time: Literal["header", "arrival"] = key(
        "header",
        "With `arrival`, the exposure ended `latency_s` before the frame came. GenICam, video and plain "
        "pictures are always timed so.",
    )
    stamp: Literal["start", "middle", "end"] = key("start", "What the header's time marks: `start`, `middle` or `end`.")
    latency_s: Number = key(0.0, "For frames timed by arrival.", ge=0, le=60)

    @model_validator(mode="after")
    def _has_its_place(self) -> Self:
        if (self.kind == "folder" and self.path is None) or (self.kind == "zmq" and self.path is not None):
            raise ValueError('kind = "folder" and path = "…" go together')
        if self.kind in ("zmq", "folder") and (self.url or self.device or self.options):
            raise ValueError(f'url, device and options are for a camera, but kind is "{self.kind}"')
        if self.kind == "video" and (self.path is None) == (self.url is None):
            raise ValueError('kind = "video" needs either path or url')
        return self


class CameraSettings(Section):
    exposure_s: Number | None = key(
        None, "If unset, 0.1 for INDI and Alpaca; a GenICam camera keeps its own.", ge=1e-6, le=3600
    )
    gain: Number | None = key(None, "In the camera's own units. Otherwise as the camera has it.", ge=-1e6, le=1e6)
    auto_exposure: bool = key(
        False, "Shorten the exposure while the sky would fill over a quarter of the camera's range."
    )
    dark: FilePath | None = key(None, "A dark frame of the camera's size.", path=True)
    flat: FilePath | None = key(None, "A flat frame, with its own dark taken off.", path=True)
    mask: Mask | None = key(
        None,
        "What is never sky: rectangles `[[left, top, right, bottom], …]` in pixels of the frames, edges included, or a "
        "picture of their size that is black where there is sky. It helps, and is never needed for safety.",
        path=True,
    )


class DetectorSettings(Section):
    model: FilePath = key("gmf-net", "Or `good-net`, or an ONNX file.", fixed=True)
    device: Literal["auto", "cpu", "cuda"] = key(
        "auto",
        "The faster for the work, which for the daemon is the CPU. Or `cpu`, or `cuda`, an error where there is none.",
        fixed=True,
    )
    min_score: Number = key(0.4, "To list a detection.", gt=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _without_sweep(cls, values: Any) -> Any:
        """Settings and recordings of release 0.2.0 have it."""
        return {name: values[name] for name in values if name != "sweep"} if isinstance(values, dict) else values


class TrackingSettings(Section):
    coast_s: Number = key(
        5.0,
        "How long to predict an unseen target; at least 2.5 frame intervals, and at most twice as long as it has been "
        "seen, or 8 intervals.",
        ge=0,
        le=600,
    )
    false_locks_per_hour: Number = key(0.01, "Sets the odds that a track must reach to be locked.", ge=1e-9, le=1000)


class OpticsSettings(Section):
    aim: Literal["fixed", "beam"] = key("fixed", "`fixed`; or `beam`, to follow the tip of the backscatter.")
    aim_px: Pair | None = key(None, "`[x, y]` of the beam's axis. With a fixed aim, arming is refused without it.")
    trim_px: Pair = key((0.0, 0.0), "Added to the aim point.")
    arcsec_per_px: Matrix | None = key(
        None,
        "A 2 × 2 matrix. Adding it times `error_px` to the offset puts the target on the aim point. If the field "
        "turns, as it would be at azimuth and elevation 0.",
    )
    frame_px: tuple[Count, Count] | None = key(
        None, "The `[x, y]` size of the frames that the three keys above refer to. Otherwise as the first frame."
    )
    binning: tuple[Count, Count] | None = key(None, "Their binning, likewise.")
    origin_px: tuple[Place, Place] | None = key(None, "Their unbinned origin on the sensor, likewise.")
    bottom_up: bool | None = key(None, "Whether their FITS `ROWORDER` is `BOTTOM-UP`, likewise.")
    turns_with_azimuth: Literal[-1, 0, 1] = key(
        0, "−1, 0 or 1: the matrix turns by this times the azimuth, from `axis1` toward `axis2`."
    )
    turns_with_elevation: Literal[-1, 0, 1] = key(0, "The same for the elevation.")


class MountSettings(Section):
    delay_s: Number = key(0.08, "From a message being sent to the mount starting to move.", ge=0, le=10)
    lag_s: Number = key(0.05, "The time constant of that move.", ge=0, le=10)
    axes: Literal["azel", "radec"] = key("azel", "`azel` or `radec`.")
    applies: Literal["offset_arcsec", "along_track"] = key(
        "offset_arcsec",
        "`offset_arcsec` or `along_track`: which of the two the mount keeps while messages are not valid.",
    )


class TargetLimits(Section):
    max_offset_arcsec: Limit | None = None
    max_rate_arcsec_s: Limit | None = None


class GuidanceSettings(Section):
    start_armed: bool = key(False, "Never applies after a crash.")
    max_offset_arcsec: Limit = key(300.0, "The length of the total offset.")
    max_rate_arcsec_s: Limit = key(100.0, "How fast it may change. Only the zero of a new pass is sent in one step.")
    targets: dict[Name, TargetLimits] = key(
        {}, "Those two limits for single targets, as in `[guidance.targets.lageos1]`."
    )
    largest_step_arcsec: Limit = key(
        8.0, "A larger move of the target within a second, that its motion so far does not explain, holds the steering."
    )
    autonomous: bool = key(
        False,
        "Once armed, search, trim the aim on echoes, and end every hold that no person caused. See "
        "[Unattended](unattended.md).",
    )
    point_ahead: bool = key(
        True, "With a prediction, hold the spot behind the beam's axis. `false` if the station leads the beam itself."
    )


class LaserSettings(Section):
    divergence_arcsec: Number = key(
        20.0, "The beam's full width where it falls to 1/e² of its peak. Within 30% is enough.", ge=1, le=600
    )


class SiteSettings(Section):
    latitude_deg: Number | None = key(None, "Geodetic; north is positive. Needed for predictions.", ge=-90, le=90)
    longitude_deg: Number | None = key(None, "East is positive.", ge=-180, le=360)
    height_m: Number = key(0.0, "Above the WGS 84 ellipsoid.", ge=-500, le=9000)


class OrbitsSettings(Section):
    path: FilePath | None = key(None, "A prediction file, or a folder of them. Each at most 64 MB.", path=True)
    target: Name | None = key(None, "The target at a start with no saved one, and in `replay`.")
    max_age_days: Number = key(7.0, "For element sets.", gt=0, le=36500)


class StationSettings(Section):
    address: Address | None = key(None, "Where the station, or the bridge, publishes its reports.", fixed=True)
    more_addresses: tuple[Address, ...] = key(
        (), "Of further senders, such as the station's own software beside the bridge.", fixed=True
    )
    silence_s: Number = key(
        2.0, "With no report from one of them for this long, steering is inhibited.", ge=0.1, le=600
    )

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.address, *self.more_addresses))))


class PublisherSettings(Section):
    address: Address = key("tcp://127.0.0.1:5556", "The daemon binds this, and the mount subscribes.", fixed=True)


class BridgeSettings(Section):
    kind: Literal["pwi4", "indi"] | None = key(
        None, "The mount that `slr-tracker bridge` drives: `pwi4` or `indi`.", fixed=True
    )
    url: Secret | None = key(None, "Its server, if not on this computer's usual port.", fixed=True)
    device: Name | None = key(None, "Its INDI name. Otherwise the only mount.", fixed=True)
    reverse: tuple[bool, bool] = key(
        (False, False), "Whether each of the two axes moves against our sense.", fixed=True
    )
    longest_pulse_s: Number = key(0.4, "Of INDI's guide pulses.", fixed=True, ge=0.02, le=5)
    secret_key: FilePath | None = key(None, "The bridge's own CURVE key file.", path=True)
    daemon_key: FilePath | None = key(None, "The daemon's public key file.", path=True)

    @model_validator(mode="after")
    def _has_both_keys(self) -> Self:
        if (self.secret_key is None) != (self.daemon_key is None):
            raise ValueError("secret_key and daemon_key go together")
        return self


class CurveSettings(Section):
    secret_key: FilePath | None = key(None, "The daemon's own key file. With it, corrections are encrypted.", path=True)
    allowed_keys: FilePath | None = key(None, "A folder with the public keys of those who may subscribe.", path=True)
    camera_key: FilePath | None = key(None, "The camera's public key file, if it encrypts its frames.", path=True)
    station_key: FilePath | None = key(None, "The station's public key file, if it encrypts its reports.", path=True)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if any(dict(self).values()) and not (self.secret_key and self.allowed_keys):
            raise ValueError("needs secret_key and allowed_keys; `slr-tracker keys` makes them")
        return self


class ApiSettings(Section):
    host: Host = key("127.0.0.1", "Any address but loopback needs `token_file`.", fixed=True)
    port: int = key(8000, "Of the API and the console.", fixed=True, ge=1, le=65535)
    token_file: FilePath | None = key(None, "A file with the token that every caller must give.", path=True)
    names: tuple[Name, ...] = key((), "DNS names by which callers reach this computer.", fixed=True)
    tls_certificate: FilePath | None = key(None, "A PEM file, for HTTPS.", path=True)
    tls_key: FilePath | None = key(None, "Its private key, if that is in another file.", path=True)

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if (self.names or not is_loopback(self.host)) and not self.token_file:
            raise ValueError("names, or a host other than loopback, need token_file; `slr-tracker keys` makes one")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key needs tls_certificate")
        return self


class StorageSettings(Section):
    directory: FilePath = key(
        "~/.local/state/slr-tracker",
        "For state, uploads, history and recordings. On a local disk; one daemon each.",
        path=True,
    )
    message_days: Number | None = key(
        None,
        "Delete single messages from the history after this long. Passes, their charts and events stay. Otherwise "
        "all is kept.",
        fixed=True,
        ge=1,
        le=36500,
    )


class RecordingSettings(Section):
    when: Literal["on-demand", "lost-lock", "always"] = key(
        "on-demand", "`on-demand`, `always`, or `lost-lock`, which also saves the seconds around each loss of lock."
    )
    before_loss_s: Number = key(
        5.0,
        "How much time before a loss `lost-lock` keeps at least, up to 256 MB of frames.",
        ge=1,
        le=60,
    )
    budget_gb: Number = key(20.0, "The oldest recordings are deleted to stay below this.", fixed=True, ge=0.001, le=1e6)


class Settings(Section):
    source: SourceSettings = SourceSettings()
    camera: CameraSettings = CameraSettings()
    detector: DetectorSettings = DetectorSettings()
    tracking: TrackingSettings = TrackingSettings()
    optics: OpticsSettings = OpticsSettings()
    mount: MountSettings = MountSettings()
    guidance: GuidanceSettings = GuidanceSettings()
    laser: LaserSettings = LaserSettings()
    site: SiteSettings = SiteSettings()
    orbits: OrbitsSettings = OrbitsSettings()
    station: StationSettings = StationSettings()
    publisher: PublisherSettings = PublisherSettings()
    bridge: BridgeSettings = BridgeSettings()
    curve: CurveSettings = CurveSettings()
    api: ApiSettings = ApiSettings()
    storage: StorageSettings = StorageSettings()
    recording: RecordingSettings = RecordingSettings()


def every_key(marked: str | None = None) -> Iterator[tuple[str, str, FieldInfo]]:
    """Section, name and field of all keys, or of those marked `fixed` or `path`."""
    for section, holder in Settings.model_fields.items():
        for name, field in type(holder.default).model_fields.items():
            if marked is None or field.json_schema_extra[marked]:
                yield section, name, field


def differences(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Of two dumps of the settings, as a partial change."""
    changes: dict[str, Any] = dict.fromkeys(before.keys() - after.keys())
    for name, value in after.items():
        if value != before.get(name):
            changes[name] = differences(before.get(name, {}), value) if isinstance(value, dict) else value
    return changes


def check_changeable(settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    """Returns what would really change."""
    changes = differences(settings.model_dump(), merged(settings, changes).model_dump())
    for section, name, _ in every_key("fixed"):
        if name in changes.get(section, {}):
            raise Refusal(f"{section}.{name}: cannot be changed while running; edit the file and restart")
    return changes


def validate(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise Refusal("; ".join(dict.fromkeys(_explain(problem) for problem in error.errors()[:5]))) from None


def merged(settings: Settings, changes: dict[str, Any]) -> Settings:
    """The settings with a partial change, checked as a whole. None returns a key to its default."""
    return validate(_merge(settings.model_dump(), changes))


def _merge(values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    values = dict(values)
    for name, change in changes.items():
        if isinstance(change, dict) and isinstance(values.get(name, {}), dict):
            values[name] = _merge(values.get(name, {}), change)
        elif change is None and name in values:
            del values[name]
        else:
            values[name] = change
    return values


def _explain(problem: Any) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)] or [*map(str, problem["loc"])]
    key, cause = ".".join(names), problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "extra_forbidden":
        return f"{key}: no such setting; {_hint(names)}"
    if names[-1:] in (["names"], ["reverse"], ["more_addresses"]) and "ZeroMQ" not in cause:
        return f"{key}: should be a list such as " + {"names": '["dome.example"]', "reverse": "[true, false]"}.get(
            names[-1], '["tcp://127.0.0.1:5558"]'
        )
    if problem["type"] in ("tuple_type", "too_long", "too_short", "missing") or len(names) < len(problem["loc"]):
        form = "[[0.9, 0.0], [0.0, -0.9]]" if names[-1] == "arcsec_per_px" else "[2, 2]"
        return f"{key}: should be numbers in the form {form}" + (f" ({cause})" if "should be" in cause else "")
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: holds a control character; write a Windows path in single quotes, as in 'C:\\frames'"
    if problem["type"] == "model_type":
        return f"{key}: should be a section, [{key}]" if key else "the settings should be a dict of sections"
    return f"{key}: {cause}"


def _hint(names: list[str]) -> str:
    sections = {name: list(field.default.model_dump()) for name, field in Settings.model_fields.items()}
    if len(names) > 2:
        return "the choices are " + ", ".join(TargetLimits.model_fields)
    homes = [section for section, keys in sections.items() if names[-1] in keys]
    if homes:
        return "it belongs under " + " or ".join(f"[{home}]" for home in homes)
    known = sections.get(names[0], []) if len(names) > 1 else list(sections)
    close = difflib.get_close_matches(names[-1].lower(), known, 1)
    return f"did you mean {close[0]}?" if close else "the choices are " + ", ".join(known)
