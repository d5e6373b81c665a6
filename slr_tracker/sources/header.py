"""A frame as a station's own software gives it, over ZeroMQ or to a `Session`: a header and the pixels."""

import json
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from slr_tracker.config.kinds import Count, Place
from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame, iso_time
from slr_tracker.sources.picture import LONGEST_EXPOSURE_S, Picture
from slr_tracker.wire.values import TimeNs, checked


class FrameHeader(BaseModel):
    frame: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    start: TimeNs | None = None
    exposure_s: float = Field(0.0, ge=0, le=LONGEST_EXPOSURE_S)
    binning: tuple[Count, Count] | None = None
    origin_px: tuple[Place, Place] | None = None
    bayer: bool = False

    def as_frame(self, pixels: np.ndarray, count: int, arrived_ns: int) -> Frame:
        picture = Picture(pixels, self.start, self.exposure_s, self.binning, self.origin_px, self.bayer)
        return picture.as_frame(count if self.frame is None else self.frame, arrived_ns)


class _StreamHeader(FrameHeader):
    shape: tuple[Count, Count]
    dtype: Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]


def decode_frame(parts: list[memoryview], count: int, arrived_ns: int) -> Frame:
    if len(parts) != 2 or len(parts[0]) > 65536:
        raise Refusal("a frame must have two parts: a short JSON header, then the pixels")
    header = checked(_StreamHeader, bytes(parts[0]), "the frame's header")
    dtype = np.dtype(header.dtype).newbyteorder("<")
    if len(parts[1]) != (expected := header.shape[0] * header.shape[1] * dtype.itemsize):
        raise Refusal(f"the frame has {len(parts[1])} bytes of pixels, but its shape and dtype need {expected}")
    return header.as_frame(np.frombuffer(parts[1], dtype).reshape(header.shape), count, arrived_ns)


def encode_frame(pixels: np.ndarray, number: int, start_ns: int, exposure_s: float) -> list[Any]:
    header = {"frame": number, "start": iso_time(start_ns), "exposure_s": exposure_s}
    header |= {"shape": pixels.shape, "dtype": pixels.dtype.name}
    return [json.dumps(header).encode(), np.ascontiguousarray(pixels).data.cast("B")]
