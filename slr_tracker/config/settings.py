"""Every setting, with its default and its range."""

import difflib
import ipaddress
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, ValidationError, model_validator

from slr_tracker.errors import Refusal


def _check_address(address: str) -> str:
    match = re.fullmatch(r"tcp://[^\s/]+:(\d+)|ipc://\S+", address)
    if not match or not 0 < int(match[1] or 1) < 65536:
        raise ValueError("should be a ZeroMQ address such as tcp://127.0.0.1:5556")
    return address


def _check_loopback(host: str) -> str:
    try:
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return host
    except ValueError:
        pass
    raise ValueError("should be 127.0.0.1, ::1 or localhost, as the API has no login; from elsewhere use an SSH tunnel")


def _check_matrix(matrix: "tuple[Pair, Pair]") -> "tuple[Pair, Pair]":
    (a, b), (c, d) = matrix
    size = a * a + b * b + c * c + d * d
    if not (1e-6 < size < 1e7 and abs(a * d - b * c) > 0.05 * size):
        raise ValueError("should turn and scale pixels into arcseconds, such as [[0.9, 0.0], [0.0, -0.9]]")
    return matrix


Number = Annotated[float, Strict()]
_Coordinate = Annotated[Number, Field(ge=-1e6, le=1e6)]
Pair = tuple[_Coordinate, _Coordinate]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Place = Annotated[int, Field(ge=0, le=1_000_000)]
Limit = Annotated[float, Strict(), Field(ge=0.1, le=36000)]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Address = Annotated[str, AfterValidator(_check_address)]
FilePath = Annotated[str, Field(min_length=1, pattern=r"^[^\x00-\x1f]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SourceSettings(Section):
    kind: Literal["zmq", "folder"] = "zmq"
    address: Address = "tcp://127.0.0.1:5560"
    path: FilePath | None = None
    time: Literal["header", "arrival"] = "header"
    stamp: Literal["start", "middle", "end"] = "start"
    latency_s: Number = Field(0.0, ge=0, le=60)

    @model_validator(mode="after")
    def _folder_has_path(self) -> Self:
        if (self.kind == "folder") != (self.path is not None):
            raise ValueError('kind = "folder" and path = "…" go together')
        return self


class CameraSettings(Section):
    dark: FilePath | None = None
    flat: FilePath | None = None


class DetectorSettings(Section):
    model: FilePath = "gmf-net"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    min_score: Number = Field(0.4, gt=0, lt=1)


class TrackingSettings(Section):
    coast_s: Number = Field(5.0, ge=0, le=600)
    false_locks_per_hour: Number = Field(0.01, ge=1e-9, le=1000)


class OpticsSettings(Section):
    aim: Literal["fixed", "beam"] = "fixed"
    aim_px: Pair | None = None
    trim_px: Pair = (0.0, 0.0)
    arcsec_per_px: Annotated[tuple[Pair, Pair], AfterValidator(_check_matrix)] | None = None
    frame_px: tuple[Count, Count] | None = None
    binning: tuple[Count, Count] | None = None
    origin_px: tuple[Place, Place] | None = None
    turns_with_azimuth: Literal[-1, 0, 1] = 0
    turns_with_elevation: Literal[-1, 0, 1] = 0


class MountSettings(Section):
    delay_s: Number = Field(0.08, ge=0, le=10)
    lag_s: Number = Field(0.05, ge=0, le=10)
    axes: Literal["azel", "radec"] = "azel"
    applies: Literal["offset_arcsec", "along_track"] = "offset_arcsec"


class TargetLimits(Section):
    max_offset_arcsec: Limit | None = None
    max_rate_arcsec_s: Limit | None = None


class GuidanceSettings(Section):
    start_armed: bool = False
    max_offset_arcsec: Limit = 300.0
    max_rate_arcsec_s: Limit = 100.0
    largest_step_arcsec: Limit = 8.0
    point_ahead: bool = True
    targets: dict[Name, TargetLimits] = {}


class SiteSettings(Section):
    latitude_deg: Number | None = Field(None, ge=-90, le=90)
    longitude_deg: Number | None = Field(None, ge=-180, le=360)
    height_m: Number = Field(0.0, ge=-500, le=9000)


class OrbitsSettings(Section):
    path: FilePath | None = None
    target: Name | None = None
    max_age_days: Number = Field(7.0, gt=0, le=36500)


class StationSettings(Section):
    address: Address | None = None
    silence_s: Number = Field(2.0, ge=0.1, le=600)


class PublisherSettings(Section):
    address: Address = "tcp://127.0.0.1:5556"


class ApiSettings(Section):
    host: Annotated[str, AfterValidator(_check_loopback)] = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)


class StorageSettings(Section):
    directory: FilePath = "~/.local/state/slr-tracker"


class Settings(Section):
    source: SourceSettings = SourceSettings()
    camera: CameraSettings = CameraSettings()
    detector: DetectorSettings = DetectorSettings()
    tracking: TrackingSettings = TrackingSettings()
    optics: OpticsSettings = OpticsSettings()
    mount: MountSettings = MountSettings()
    guidance: GuidanceSettings = GuidanceSettings()
    site: SiteSettings = SiteSettings()
    orbits: OrbitsSettings = OrbitsSettings()
    station: StationSettings = StationSettings()
    publisher: PublisherSettings = PublisherSettings()
    api: ApiSettings = ApiSettings()
    storage: StorageSettings = StorageSettings()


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
    for key, change in changes.items():
        if isinstance(change, dict) and isinstance(values.get(key, {}), dict):
            values[key] = _merge(values.get(key, {}), change)
        elif change is None and key in values:
            del values[key]
        else:
            values[key] = change
    return values


def _explain(problem: Any) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key, cause = ".".join(names), problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "extra_forbidden":
        return f"{key}: no such setting; {_hint(names)}"
    if problem["type"] in ("tuple_type", "too_long", "too_short", "missing") or len(names) < len(problem["loc"]):
        form = "[[0.9, 0.0], [0.0, -0.9]]" if names[-1] == "arcsec_per_px" else "[2, 2]"
        return f"{key}: should be numbers in the form {form}" + (f" ({cause})" if "should be" in cause else "")
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: holds a control character; write a Windows path in single quotes, as in 'C:\\frames'"
    if problem["type"] == "model_type":
        return f"{key}: should be a section, [{key}]"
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
