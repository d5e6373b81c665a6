"""SER, the raw video of astronomical capture programs: a header, the frames, then perhaps their times."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.sources.picture import Picture, check_size, grey

_HEADER = struct.Struct("<14s7i120s2q")
_UNIX_EPOCH_TICKS = 621_355_968_000_000_000
_QUARTER_HOUR_NS = 900 * 10**9
_MONO, _FIRST_COLOUR = 0, 100


def read_ser(path: Path) -> Iterator[Picture]:
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header[:14].rstrip(b"\0 ").isascii():
            raise Refusal(f"{path}: not a SER file")
        _, _, colour, flag, width, height, bits, count, notes, local_ticks, start_ticks = _HEADER.unpack(header)
        if min(width, height) < 1 or not 1 <= bits <= 16 or count < 0:
            raise Refusal(f"{path}: not a SER file, or its header is damaged")
        check_size((height, width), str(path))
        shape = (height, width, 3) if colour >= _FIRST_COLOUR else (height, width)
        frame_bytes = int(np.prod(shape)) * (1 + (bits > 8))
        present = (path.stat().st_size - _HEADER.size) // frame_bytes
        if present == 0:
            raise Refusal(f"{path}: holds no whole frame")
        # A capture that was broken off leaves its count at 0.
        count, order = count or present, ""
        trailer = _HEADER.size + count * frame_bytes
        stamped = path.stat().st_size >= trailer + 8 * count
        file.seek(trailer)
        zone_ns = _zone_ns(int.from_bytes(file.read(8), "little"), local_ticks, start_ticks) * stamped
        for number in range(min(count, present)):
            file.seek(trailer + 8 * number)
            ticks = int.from_bytes(file.read(8), "little") if stamped else start_ticks * (number == 0)
            file.seek(_HEADER.size + number * frame_bytes)
            content = file.read(frame_bytes)
            order = order or ("u1" if bits <= 8 else _byte_order(content, flag))
            pixels = np.frombuffer(content, order).reshape(shape)
            yield Picture(
                grey(pixels) if pixels.ndim == 3 else pixels,
                (time_ns := _time_ns(ticks)) and time_ns - zone_ns,
                _exposure_s(notes),
                bayer=_MONO < colour < _FIRST_COLOUR,
            )
    if present < count:
        raise Refusal(f"{path}: cut short after {present} of its {count} frames")


def _zone_ns(first_ticks: int, local_ticks: int, utc_ticks: int) -> int:
    """Some programs stamp the frames in local time. The header has the start in both."""
    first_ns, local_ns, utc_ns = map(_time_ns, (first_ticks, local_ticks, utc_ticks))
    if not (first_ns and local_ns and utc_ns) or abs(first_ns - utc_ns) <= abs(first_ns - local_ns):
        return 0
    return round((local_ns - utc_ns) / _QUARTER_HOUR_NS) * _QUARTER_HOUR_NS


def _byte_order(content: bytes, flag: int) -> str:
    """Programs disagree on what the header's flag means. Read the wrong way round, a picture is far rougher."""
    orders = (">u2", "<u2") if flag else ("<u2", ">u2")

    def roughness(order: str) -> float:
        values = np.frombuffer(content, order)[:400_000].astype(float)
        return float(np.abs(values[2:] - values[:-2]).sum())

    return orders[roughness(orders[1]) < 0.5 * roughness(orders[0])]


def _time_ns(ticks: int) -> int | None:
    """From steps of 100 ns since the year 1. The two top bits are flags."""
    utc_ns = ((ticks & (2**62 - 1)) - _UNIX_EPOCH_TICKS) * 100
    return utc_ns if 0 < utc_ns < 7 * 10**18 else None


def _exposure_s(notes: bytes) -> float:
    """FireCapture notes it, in milliseconds, in place of the telescope's name."""
    found = re.search(rb"exp=(\d{1,7}(\.\d+)?)", notes)
    return float(found[1]) / 1000 if found else 0.0
