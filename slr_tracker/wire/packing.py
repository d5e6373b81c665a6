"""Dataclasses as JSON followed by the bytes of their arrays, for checkpoints and for the line between the processes.

The annotations are the format. What is read cannot name a class or run code, and must have the declared types and
shapes, which is what the compiled kernels rely on.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from slr_tracker.errors import Refusal
from slr_tracker.wire.values import adapter, checked

T = TypeVar("T")


@dataclass
class _Parcel:
    parts: list[Any]
    known: dict[Any, Any] = field(default_factory=dict)
    """What is `Given` or `Shared`, by its type, and lengths, by their names."""


class Array:
    """Without a `dtype`, any kind of number. A named length is the same wherever it stands; None is any length."""

    def __init__(self, dtype: Any, *shape: int | str | None) -> None:
        self._dtype, self._shape = dtype, shape

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        writing = core_schema.plain_serializer_function_ser_schema(self._write, info_arg=True)
        return core_schema.with_info_plain_validator_function(self._read, serialization=writing)

    def _write(self, array: np.ndarray, info: Any) -> Any:
        """Outside a parcel, as lists."""
        if info.context is None:
            return array.tolist()
        info.context.parts.append(np.ascontiguousarray(array, self._dtype).reshape(-1).view(np.uint8))
        return {"part": len(info.context.parts) - 1, "dtype": array.dtype.name, "shape": array.shape}

    def _read(self, told: Any, info: Any) -> np.ndarray:
        parcel = info.context or _Parcel([])
        try:
            if isinstance(told, list):
                array = np.array(told, self._dtype or float)
            else:
                array = np.frombuffer(parcel.parts[told["part"]], self._dtype or told["dtype"]).reshape(told["shape"])
        except LookupError, TypeError, OverflowError:
            raise ValueError("should be an array") from None
        for wanted, length in zip(self._shape, array.shape, strict=True):
            if (parcel.known.setdefault(wanted, length) if isinstance(wanted, str) else wanted) not in (None, length):
                raise ValueError(f"should have the shape {self._shape}")
        if self._dtype is None and array.dtype.kind not in "uif":
            raise ValueError("should hold numbers")
        return array


class _Unwritten:
    def __init__(self, read: Callable[[Any, dict[Any, Any]], Any]) -> None:
        self._read = read

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        writing = core_schema.plain_serializer_function_ser_schema(lambda _: None)
        return core_schema.with_info_plain_validator_function(
            lambda _, info: self._read(source, info.context.known), serialization=writing
        )


class _Owned:
    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_after_validator_function(
            lambda value, info: info.context.known.setdefault(source, value), handler(source)
        )


Given = Annotated[T, _Unwritten(lambda kind, known: known.get(kind))]
"""Not written. It is given to `unpack`, or is `Owned` by a field that comes earlier."""
Owned = Annotated[T, _Owned()]
LEFT_OUT = _Unwritten(lambda kind, known: None)
Pixels = Annotated[np.ndarray, Array(None, None, None)]
Image = Annotated[np.ndarray, Array(np.float32, None, None)]


def pack(value: Any) -> list[Any]:
    """The arrays are not copied."""
    parcel = _Parcel([None])
    plain = adapter(type(value)).dump_python(value, context=parcel, warnings=False)
    text = json.dumps(plain, default=lambda number: str(number) if isinstance(number, complex) else number.item())
    return [np.frombuffer(text.encode(), np.uint8), *parcel.parts[1:]]


def unpack[T](kind: type[T], parts: Sequence[Any], given: dict[Any, Any] | None = None) -> T:
    try:
        plain = json.loads(bytes(parts[0]))
    except IndexError, ValueError, RecursionError:
        raise Refusal("it does not begin with JSON") from None
    return checked(kind, plain, kind.__name__, _Parcel(list(parts), dict(given or {})))
