"""The kinds of value that settings have."""

import ipaddress
import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, Strict

MASK = str(SecretStr("."))
"""What a secret reads as, wherever settings are shown or stored."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def key(default: Any, description: str, fixed: bool = False, path: bool = False, **limits: Any) -> Any:
    """A `fixed` key opens a file or a socket, which no caller of the API may choose. Every `path` is fixed."""
    return Field(default, description=description, json_schema_extra={"fixed": fixed or path, "path": path}, **limits)


def is_loopback(host: str) -> bool:
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


def _check_host(host: str) -> str:
    try:
        is_loopback(host)
    except ValueError:
        raise ValueError("should be an IP address of this computer, such as 127.0.0.1, or 0.0.0.0 for all") from None
    return host


def _check_address(address: str) -> str:
    match = re.fullmatch(r"tcp://[^\s/]+:(\d+)|ipc://\S+", address)
    if not match or not 0 < int(match[1] or 1) < 65536:
        raise ValueError("should be a ZeroMQ address such as tcp://127.0.0.1:5556")
    return address


def _check_matrix(matrix: tuple[Pair, Pair]) -> tuple[Pair, Pair]:
    (a, b), (c, d) = matrix
    size = a * a + b * b + c * c + d * d
    if not (1e-6 < size < 1e7 and abs(a * d - b * c) > 0.05 * size):
        raise ValueError("should turn and scale pixels into arcseconds, such as [[0.9, 0.0], [0.0, -0.9]]")
    return matrix


def _check_mask(mask: Any) -> Any:
    if isinstance(mask, str) and mask.strip() and mask.isprintable():
        return mask
    single = isinstance(mask, str) or (isinstance(mask, list | tuple) and mask and isinstance(mask[0], int | float))
    rectangles = [mask] if single else mask
    try:
        checked = tuple((left, top, right, bottom) for left, top, right, bottom in rectangles)
        if all(0 <= left <= right <= 1e6 and 0 <= top <= bottom <= 1e6 for left, top, right, bottom in checked):
            return tuple(tuple(round(edge) for edge in rectangle) for rectangle in checked)
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(
        "should be a picture's path, or rectangles [left, top, right, bottom] such as [[0, 0, 199, 23]], "
        "with 0 <= left <= right and 0 <= top <= bottom"
    )


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


Number = Annotated[float, Strict()]
_Coordinate = Annotated[Number, Field(ge=-1e6, le=1e6)]
Pair = tuple[_Coordinate, _Coordinate]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Place = Annotated[int, Field(ge=0, le=1_000_000)]
Limit = Annotated[float, Strict(), Field(ge=0.1, le=36000)]
Name = Annotated[str, Field(min_length=1, max_length=100)]
Address = Annotated[str, AfterValidator(_check_address)]
FilePath = Annotated[str, Field(min_length=1, pattern=r"^[^\x00-\x1f]*$"), BeforeValidator(_as_text)]
Mask = Annotated[FilePath | tuple[tuple[Place, Place, Place, Place], ...], BeforeValidator(_check_mask)]
Host = Annotated[str, AfterValidator(_check_host)]
Matrix = Annotated[tuple[Pair, Pair], AfterValidator(_check_matrix)]
Secret = Annotated[SecretStr, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
