"""Frames over ZeroMQ: a JSON header, then the pixels."""

import json
import math
import time
from typing import Annotated, Any, Literal

import numpy as np
import zmq
from pydantic import BaseModel, Field, ValidationError

from slr_tracker.config.kinds import Count, Place
from slr_tracker.errors import Refusal
from slr_tracker.messages import Frame, iso_time, parse_time
from slr_tracker.sources.live import LiveSource
from slr_tracker.sources.picture import LARGEST_PICTURE_PX, LONGEST_EXPOSURE_S, Picture
from slr_tracker.wire.curve import Keys
from slr_tracker.wire.subscriber import Subscriber, first_problem

_IN_TURN_S = 0.05
"""No frame taken in turn has waited longer than this."""


class _Header(BaseModel):
    shape: tuple[Count, Count]
    dtype: Literal["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
    frame: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    start: str | None = None
    exposure_s: float = Field(0.0, ge=0, le=LONGEST_EXPOSURE_S)
    binning: tuple[Count, Count] | None = None
    origin_px: tuple[Place, Place] | None = None
    bayer: bool = False


class StreamSource(LiveSource):
    def __init__(self, address: str, keys: Keys | None = None) -> None:
        super().__init__()
        self._emptied_s = -math.inf
        self._subscriber, self._count = Subscriber(address, "source.address", 4 * LARGEST_PICTURE_PX, 8, keys), 0

    @property
    def waitable(self) -> zmq.Socket[bytes]:
        return self._subscriber.socket()

    def take(self, in_turn: bool = False) -> Frame | None:
        in_turn &= time.monotonic() - self._emptied_s < _IN_TURN_S
        waiting, arrived_ns = self._subscriber.drain(1 if in_turn else None), time.time_ns()
        if not (in_turn and self._subscriber.has_more):
            self._emptied_s = time.monotonic()
        self._count += len(waiting)
        for skipped, parts in enumerate(reversed(waiting)):
            try:
                frame = decode_frame(parts, self._count - 1 - skipped, arrived_ns)
            except Refusal as refusal:
                self.note_bad(str(refusal))
            else:
                self.dropped += len(waiting) - 1 - skipped
                return frame
        return None

    def close(self) -> None:
        self._subscriber.close()


def decode_frame(parts: list[memoryview], count: int, arrived_ns: int) -> Frame:
    if len(parts) != 2 or len(parts[0]) > 65536:
        raise Refusal("a frame must have two parts: a short JSON header, then the pixels")
    try:
        header = _Header.model_validate_json(bytes(parts[0]))
    except ValidationError as error:
        raise Refusal(f"the frame's header: {first_problem(error)}") from None
    dtype = np.dtype(header.dtype).newbyteorder("<")
    if len(parts[1]) != (expected := header.shape[0] * header.shape[1] * dtype.itemsize):
        raise Refusal(f"the frame has {len(parts[1])} bytes of pixels, but its shape and dtype need {expected}")
    try:
        stamp_ns = None if header.start is None else parse_time(header.start)
    except ValueError:
        raise Refusal("the frame's header: start: should be a time such as 2026-03-14T21:30:32.025+00:00") from None
    pixels = np.frombuffer(parts[1], dtype).reshape(header.shape)
    picture = Picture(pixels, stamp_ns, header.exposure_s, header.binning, header.origin_px, header.bayer)
    return picture.as_frame(count if header.frame is None else header.frame, arrived_ns)


def encode_frame(pixels: np.ndarray, number: int, start_ns: int, exposure_s: float) -> list[Any]:
    header = {"frame": number, "start": iso_time(start_ns), "exposure_s": exposure_s}
    return [
        json.dumps(header | {"shape": pixels.shape, "dtype": pixels.dtype.name}).encode(),
        np.ascontiguousarray(pixels).data.cast("B"),
    ]
