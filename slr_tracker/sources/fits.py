"""FITS files: the first image in them, plain or compressed, as one frame or a cube."""

import gzip
import io
import math
import re
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from slr_tracker.errors import Refusal
from slr_tracker.sources.fits_header import describe
from slr_tracker.sources.picture import Picture, check_size, grey

_HEADER_BYTES, _BLOCK_BYTES, _TAIL_BYTES = 16 * 2880, 2880, 16
_SIZE_CARD = re.compile(rb"(BITPIX|NAXIS\d+|BZERO|PCOUNT) *= *([-+]?\d+)")
_END_CARD = re.compile(rb"(?:.{80})*?END(?: {5}|\0{5})", re.DOTALL)
_SETTLE_S = 0.1
_LONGEST_HEADER_BYTES, _MOST_UNZIPPED_BYTES, _MOST_UNITS = 1_000_000, 300_000_000, 100

# Camera software writes all sorts of slightly wrong cards, and what matters is checked here.
warnings.simplefilter("ignore", AstropyWarning)


def read_fits(path: Path) -> Iterator[Picture]:
    with path.open("rb") as file:
        yield from _read(file, str(path))


def decode_fits(content: bytes, origin: str) -> Picture:
    return next(_read(io.BytesIO(content), origin))


def _read(file: IO[bytes], origin: str) -> Iterator[Picture]:
    try:
        is_zipped = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        plain: Any = gzip.GzipFile(fileobj=file) if is_zipped else file
        end_bytes = _declared_bytes(plain, _MOST_UNZIPPED_BYTES if is_zipped else math.inf, origin)
        if is_zipped or end_bytes < min(file.seek(0, io.SEEK_END), _MOST_UNZIPPED_BYTES):
            # Astropy would search whatever follows the image for another header.
            plain.seek(0)
            plain = io.BytesIO(plain.read(end_bytes))
        plain.seek(0)
        with fits.open(plain, memmap=False) as units:
            unit = next(
                (unit for unit in units if unit.is_image and len(getattr(unit, "shape", ())) >= 2 and all(unit.shape)),
                None,
            )
            if unit is None:
                raise Refusal(f"{origin}: holds no image")
            header = unit.header
            if unit is not units[0]:
                header = header.copy()
                header.extend(units[0].header, unique=True)
            first = describe(header)
            for number, pixels in enumerate(_planes(unit, origin)):
                picture = first._replace(pixels=pixels)
                yield picture._replace(stamp_ns=None) if number else picture
    except Refusal:
        raise
    except Exception as error:  # astropy and its decompressors raise many kinds for a damaged file
        cause = getattr(error, "strerror", None) or "not a FITS file, or cut short"
        raise Refusal(f"{origin}: {cause}") from error


def _declared_bytes(file: Any, most_bytes: float, origin: str) -> int:
    """Up to the end of the first image. Astropy would unpack without end in search of an END card."""
    for keyword in (b"SIMPLE", *[b"XTENSION"] * _MOST_UNITS):
        if not (header := file.read(_BLOCK_BYTES)) and keyword == b"XTENSION":
            return file.tell()
        if not header.lstrip().startswith(keyword):
            raise ValueError("no header")
        while not _END_CARD.match(header[-_BLOCK_BYTES:]):
            if not (block := file.read(_BLOCK_BYTES)) or len(header) > _LONGEST_HEADER_BYTES:
                raise ValueError("no END")
            header += block
        cards = {card[1]: int(card[2]) for at in range(0, len(header), 80) if (card := _SIZE_CARD.match(header, at))}
        sides = [side for key, side in cards.items() if key.startswith(b"NAXIS")]
        size_bytes = (math.prod(sides) * bool(sides) + cards.get(b"PCOUNT", 0)) * abs(cards.get(b"BITPIX", 8)) // 8
        if not 0 <= size_bytes <= most_bytes - file.tell():
            raise Refusal(f"{origin}: unzips to more than the limit of {_MOST_UNZIPPED_BYTES // 10**6} MB")
        is_table = b"TABLE" in header[:80] and b"ZIMAGE" not in header
        end_bytes = file.tell() - (-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES
        if len(sides) >= 2 and all(sides) and not is_table:
            return end_bytes
        file.seek(end_bytes)
    raise Refusal(f"{origin}: holds no image in its first {_MOST_UNITS} parts")


def _planes(unit: Any, origin: str) -> Iterator[np.ndarray]:
    *planes, height, width = unit.shape
    if len(planes) == 1 and width == 3 < height:
        check_size(unit.shape, origin)
        yield grey(unit.data)
        return
    check_size((height, width), origin)
    if not planes:
        yield unit.data
        return
    colour = planes[-1] == 3 and _is_colour(unit)
    planes = planes[:-1] if colour else planes
    for number in range(math.prod(planes)):
        index = tuple(map(int, np.unravel_index(number, planes))) if planes else ()
        yield grey(unit.section[(*index, ...)], axis=0) if colour else unit.section[index]


def _is_colour(unit: Any) -> bool:
    """Three planes are colours, unless they are compressed or the header counts frames or time along them."""
    header = unit.header
    timed = str(header.get("CTYPE3", "")).upper() in ("TIME", "UTC") or "NUMKIN" in header
    return "COLORSPC" in header or not (timed or isinstance(unit, fits.CompImageHDU))


def is_unfinished(path: Path) -> bool:
    """Whether a plain FITS file still lacks pixels. One made at full size, to be filled later, opens without error."""
    try:
        with path.open("rb", buffering=0) as file:
            start, cards = file.read(_HEADER_BYTES), {}
            if not start.startswith(b"SIMPLE"):
                return False
            for place in range(0, len(start), 80):
                if start.startswith(b"END     ", place):
                    break
                if card := _SIZE_CARD.match(start, place):
                    cards[card[1]] = int(card[2])
            else:
                return len(start) < _HEADER_BYTES
            sides = [side for key, side in cards.items() if key.startswith(b"NAXIS")]
            if len(sides) < 2:
                return False
            size_bytes = math.prod(sides) * abs(cards.get(b"BITPIX", 8)) // 8
            file.seek((place // _BLOCK_BYTES + 1) * _BLOCK_BYTES + size_bytes - _TAIL_BYTES)
            tail = file.read(_TAIL_BYTES)
            # Unwritten bytes read as 32768 when there is a BZERO. Otherwise they may be a black sky or a masked edge.
            if len(tail) == _TAIL_BYTES and not any(tail) and not cards.get(b"BZERO"):
                return 0 <= time.time() - path.stat().st_mtime < _SETTLE_S
            return len(tail) < _TAIL_BYTES or not any(tail)
    except (OSError, OverflowError):
        return False
