"""How times and pairs are written in JSON, and checking what comes in."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import Field, GetPydanticSchema, PlainSerializer, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, core_schema

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time, parse_time


def _written_as(form: CoreSchema, read: Callable[[Any], Any], write: Callable[[Any], Any]) -> GetPydanticSchema:
    writing = core_schema.plain_serializer_function_ser_schema(write, return_schema=form)
    return GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(read, form, serialization=writing))


def _pair(first: str, second: str, most: float | None = None) -> GetPydanticSchema:
    number = core_schema.typed_dict_field(core_schema.float_schema(ge=most and -most, le=most, allow_inf_nan=False))
    form = core_schema.typed_dict_schema({first: number, second: number}, extra_behavior="forbid")
    return _written_as(form, lambda pair: complex(pair[first], pair[second]), lambda z: named_pair(z, first, second))


def named_pair(value: complex | None, first: str = "axis1", second: str = "axis2") -> dict[str, float] | None:
    return None if value is None else {first: _rounded(value.real), second: _rounded(value.imag)}


def _rounded(value: float) -> float:
    return round(float(value), 4)


Rounded = Annotated[float, PlainSerializer(_rounded)]
Pixel = Annotated[complex, _pair("x", "y")]
Offset = Annotated[complex, _pair("axis1", "axis2", most=648_000)]
TimeNs = Annotated[
    int, _written_as(core_schema.str_schema(), parse_time, iso_time), Field(json_schema_extra={"format": "date-time"})
]


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def checked[T](kind: type[T], value: Any, what: str = "body", context: Any = None) -> T:
    """From plain data, or from the bytes of its JSON. `what` names the whole in a refusal."""
    try:
        read = adapter(kind).validate_json if isinstance(value, bytes) else adapter(kind).validate_python
        return read(value, context=context)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc'])) or what}: {problem['msg']}" for problem in error.errors()[:5])
        raise Refusal("; ".join(problems)) from None
