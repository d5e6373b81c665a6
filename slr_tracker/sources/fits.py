"""FITS files: the first image in them, plain or compressed, as one frame or a cube."""

import math
import re
import time
import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from slr_tracker.errors import Refusal
from slr_tracker.messages import parse_time
from slr_tracker.sources.picture import LONGEST_EXPOSURE_S, Picture, check_size

_AHEAD_OF_UTC_S = {"TAI": 37.0, "GPS": 18.0, "TT": 69.184}
"""Since 2017. A later leap second would show as `bad-time`."""

_TAIL_BYTES, _SETTLE_S = 16, 0.1

# Camera software writes all sorts of slightly wrong cards, and what matters is checked here.
warnings.simplefilter("ignore", AstropyWarning)


def read_fits(path: Path) -> Iterator[Picture]:
    try:
        with path.open("rb") as file, fits.open(file, memmap=False) as units:
            unit = next(
                (unit for unit in units if unit.is_image and len(getattr(unit, "shape", ())) >= 2 and all(unit.shape)),
                None,
            )
            if unit is None:
                raise Refusal(f"{path}: holds no image")
            *planes, height, width = unit.shape
            check_size((height, width), str(path))
            first = _describe(ChainMap(unit.header, units[0].header))
            if not planes:
                yield first._replace(pixels=unit.data)
            elif planes == [3] and _is_colour(unit):
                yield first._replace(pixels=unit.data.mean(axis=0, dtype=np.float32))
            else:
                for number, index in enumerate(np.ndindex(*planes)):
                    yield first._replace(pixels=unit.section[index], stamp_ns=None if number else first.stamp_ns)
    except Refusal:
        raise
    except Exception as error:  # astropy and its decompressors raise many kinds for a damaged file
        cause = getattr(error, "strerror", None) or "not a FITS file, or cut short"
        raise Refusal(f"{path}: {cause}") from error


def _is_colour(unit: Any) -> bool:
    """Three planes are colours, unless they are compressed or the header counts frames or time along them."""
    header = unit.header
    timed = str(header.get("CTYPE3", "")).upper() in ("TIME", "UTC") or "NUMKIN" in header
    return "COLORSPC" in header or not (timed or isinstance(unit, fits.CompImageHDU))


def _describe(header: Mapping[str, Any]) -> Picture:
    exposure_s = _number(header, "EXPTIME", "EXPOSURE", "XPOSURE") or 0.0
    exposure_s = exposure_s if exposure_s <= LONGEST_EXPOSURE_S else 0.0
    across, down = _number(header, "XBINNING", "CCDXBIN"), _number(header, "YBINNING", "CCDYBIN")
    binning = (int(across), int(down)) if across and down and min(across, down) >= 1 else None
    left, top = _number(header, "XORGSUBF"), _number(header, "YORGSUBF")
    # These two cards count binned pixels.
    origin_px = (
        (int(left) * binning[0], int(top) * binning[1]) if binning and left is not None and top is not None else None
    )
    return Picture(np.empty(0), _start_ns(header, exposure_s), exposure_s, binning, origin_px)


def _number(header: Mapping[str, Any], *keys: str) -> float | None:
    for key in keys:
        try:
            if 0 <= (value := float(header[key])) < 1e9:
                return value
        except (KeyError, TypeError, ValueError, fits.VerifyError):
            continue
    return None


def _start_ns(header: Mapping[str, Any], exposure_s: float) -> int | None:
    ahead_s = _AHEAD_OF_UTC_S.get(str(header.get("TIMESYS", "")).strip().upper(), 0.0)
    for key, after_start_s in (("DATE-BEG", 0), ("DATE-OBS", 0), ("DATE-AVG", exposure_s / 2), ("OBSDATE", 0)):
        text = str(header.get(key, "")).strip()
        if old_style := re.fullmatch(r"(\d\d)/(\d\d)/(\d\d)", text):
            text = "19{2}-{1}-{0}".format(*old_style.groups())
        if ":" not in text:
            # A date alone would read as midnight.
            clock = next(
                (str(header[k]).strip() for k in ("TIME-OBS", "UT", "OBSSTART") if ":" in str(header.get(k))), ""
            )
            text = f"{text}T{clock}"
        try:
            return parse_time(text) - round((ahead_s + after_start_s) * 1e9)
        except ValueError:
            continue
    return None


def is_unfinished(path: Path) -> bool:
    """Whether a plain FITS file still lacks pixels. One made at full size, to be filled later, opens without error."""
    try:
        with path.open("rb") as file:
            if file.read(6) != b"SIMPLE":
                return False
            file.seek(0)
            header = fits.Header.fromfile(file)
            sides = [header[f"NAXIS{axis + 1}"] for axis in range(header["NAXIS"])]
            if len(sides) < 2:
                return False
            end = file.tell() + math.prod(sides) * abs(header["BITPIX"]) // 8
            file.seek(end - _TAIL_BYTES)
            tail = file.read(_TAIL_BYTES)
            # Unwritten bytes read as 32768 when there is a BZERO. Otherwise they may be a black sky or a masked edge.
            if len(tail) == _TAIL_BYTES and not any(tail) and not header.get("BZERO"):
                return time.time() - path.stat().st_mtime < _SETTLE_S
            return len(tail) < _TAIL_BYTES or not any(tail)
    except Exception:  # as above
        return True
