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


Number = Annotated[float, Strict(), Field(ge=-1e6, le=1e6)]
Pair = tuple[Number, Number]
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
    aim_px: Pair | None = None
    arcsec_per_px: Annotated[tuple[Pair, Pair], AfterValidator(_check_matrix)] | None = None


class MountSettings(Section):
    delay_s: Number = Field(0.08, ge=0, le=10)
    lag_s: Number = Field(0.05, ge=0, le=10)
    axes: Literal["azel", "radec"] = "azel"


class GuidanceSettings(Section):
    start_armed: bool = False
    max_offset_arcsec: Number = Field(300.0, gt=0, le=36000)
    max_rate_arcsec_s: Number = Field(100.0, gt=0, le=36000)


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
    publisher: PublisherSettings = PublisherSettings()
    api: ApiSettings = ApiSettings()
    storage: StorageSettings = StorageSettings()


def validate(values: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise Refusal("; ".join(dict.fromkeys(_explain(problem) for problem in error.errors()[:5]))) from None


def _explain(problem: Any) -> str:
    names = [part for part in problem["loc"] if isinstance(part, str)]
    key = ".".join(names)
    if problem["type"] == "extra_forbidden":
        return f"{key}: no such setting; {_hint(names)}"
    if names[-1:] in (["aim_px"], ["arcsec_per_px"]) and problem["type"] != "value_error":
        return f"{key}: should be numbers like " + ("[111.5, 79.5]" if names[-1] == "aim_px" else "[[0.9, 0], [0, -0.9]]")
    if problem["type"] == "string_pattern_mismatch":
        return f"{key}: holds a control character; write a Windows path in single quotes, as in 'C:\\frames'"
    if problem["type"] == "model_type":
        return f"{key}: should be a section, [{key}]"
    return f"{key}: " + problem["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _hint(names: list[str]) -> str:
    sections = {name: list(field.default.model_dump()) for name, field in Settings.model_fields.items()}
    homes = [section for section, keys in sections.items() if names[-1] in keys]
    if homes:
        return "it belongs under " + " or ".join(f"[{home}]" for home in homes)
    known = sections.get(names[0], []) if len(names) > 1 else list(sections)
    close = difflib.get_close_matches(names[-1].lower(), known, 1)
    return f"did you mean {close[0]}?" if close else "the choices are " + ", ".join(known)
