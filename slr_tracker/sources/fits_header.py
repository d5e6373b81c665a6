"""What a FITS header says of its frame, in the spellings that camera programs use."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from astropy.io.fits import VerifyError

from slr_tracker.messages import DAY_NS, UNIX_EPOCH_MJD, parse_time
from slr_tracker.sources.picture import LONGEST_EXPOSURE_S, Picture

_AHEAD_OF_TAI_S = {"TAI": 0.0, "IAT": 0.0, "GPS": -19.0} | dict.fromkeys(("TT", "TDT", "ET", "TDB"), 32.184)
_OTHER_SCALES = ("LOCAL", "TCG", "TCB")
_DATES = {"DATE-BEG": 0, "DATE-OBS": 0, "DATE_OBS": 0, "DATEOBS": 0, "DATE-AVG": 0.5, "DATE-END": 1, "OBSDATE": 0}
"""With the share of the exposure that has gone by at that time."""
_CLOCKS = ("TIME-OBS", "TIME_OBS", "TIME-BEG", "UT", "UTC", "UT-START", "UTSTART", "UTC-OBS", "OBSSTART")
_DAYS = {"MJD-BEG": 0, "MJD-OBS": 0, "MJD-AVG": 0.5, "MJD-END": 1, "MJD": 0, "JD-OBS": 0, "JD": 0}
_EXPOSURES = ("EXPTIME", "EXPOSURE", "XPOSURE", "EXP_TIME", "EXP-TIME", "ITIME", "INTTIME")
_UNITS_S = {"ms": 1e-3, "msec": 1e-3, "millisecond": 1e-3, "us": 1e-6, "usec": 1e-6, "microsecond": 1e-6}
_UNIT = re.compile(rf"\b({'|'.join(_UNITS_S)})s?\b", re.IGNORECASE)
_MJD_ZERO_JD, _SECOND_NS = 2_400_000.5, 10**9
Cards = Mapping[str, Any]


def describe(header: Any) -> Picture:
    """All but the pixels, from an astropy header."""
    cards = _Readable(header)
    exposure_s = _exposure_s(cards, header)
    across, down = _number(cards, "XBINNING", "CCDXBIN"), _number(cards, "YBINNING", "CCDYBIN")
    binning = (int(across), int(down)) if across and down and min(across, down) >= 1 else None
    left, top = _number(cards, "XORGSUBF"), _number(cards, "YORGSUBF")
    # These two cards count binned pixels, but for pyobs, which is known by DET-BIN1.
    across, down = (1, 1) if _text(cards, "DET-BIN1") else binning or (1, 1)
    origin_px = (int(left * across), int(top * down)) if binning and left is not None and top is not None else None
    bayer = any(sorted(_text(cards, key).upper()) == list("BGGR") for key in ("BAYERPAT", "COLORTYP"))
    bottom_up = _text(cards, "ROWORDER").upper() == "BOTTOM-UP"
    return Picture(
        np.empty(0), _start_ns(cards, exposure_s), exposure_s, binning, origin_px, bayer, "header", bottom_up
    )


class _Readable(dict[str, Any]):
    """A card that is missing or malformed reads as empty. Astropy is slow to say that one is missing."""

    def __init__(self, header: Any) -> None:
        self._header, self._keys = header, set(header)

    def __missing__(self, key: str) -> Any:
        try:
            return self._header[key] if key in self._keys else ""
        except VerifyError:
            # A program in a German or French locale writes a number with a comma, and no quotes.
            card = self._header.cards[key]
            card.verify("silentfix")
            return card.value


def _text(cards: Cards, key: str) -> str:
    return str(cards[key]).strip()


def _number(cards: Cards, *keys: str) -> float | None:
    for key in keys:
        try:
            if 0 <= (value := float(_text(cards, key).replace(",", "."))) < 1e9:
                return value
        except ValueError:
            continue
    return None


def _exposure_s(cards: Cards, header: Any) -> float:
    for key in _EXPOSURES:
        if (value := _number(cards, key)) is not None:
            unit = _UNIT.search(header.comments[key])
            exposure_s = value * (_UNITS_S[unit[1].lower()] if unit else 1)
            return exposure_s if exposure_s <= LONGEST_EXPOSURE_S else 0.0
    return 0.0


def _start_ns(cards: Cards, exposure_s: float) -> int | None:
    scale = _text(cards, "TIMESYS").upper().partition("(")[0].strip()
    told = (
        (key, share, (_date_ns if key in _DATES else _day_ns)(cards, key)) for key, share in (_DATES | _DAYS).items()
    )
    starts = (
        (stamp_ns - round(share * exposure_s * 1e9), stamp_ns) for _, share, stamp_ns in told if stamp_ns is not None
    )
    if scale in _OTHER_SCALES or not (first := next(starts, None)):
        return None
    start_ns = first[0]
    if not first[1] % _SECOND_NS:
        # Another card may have the fraction that this one lacks.
        start_ns = next(
            (ns for ns, stamp_ns in starts if stamp_ns % _SECOND_NS and abs(ns - start_ns) < _SECOND_NS), start_ns
        )
    ahead_s = _AHEAD_OF_TAI_S.get(scale)
    return start_ns if ahead_s is None else _tai_to_utc_ns(start_ns - round(ahead_s * 1e9))


def _tai_to_utc_ns(tai_ns: int) -> int:
    steps = ((tai_ns - leap_ns, day_ns) for day_ns, leap_ns in _leap_seconds())
    return next((utc_ns for utc_ns, day_ns in steps if utc_ns >= day_ns), tai_ns)


@cache
def _leap_seconds() -> list[tuple[int, int]]:
    """Newest first: since when, and TAI minus UTC. The table ships with astropy, so nothing is fetched."""
    from astropy.utils.iers import LeapSeconds

    rows = LeapSeconds.from_iers_leap_seconds().iterrows("mjd", "tai_utc")
    return [((int(mjd) - UNIX_EPOCH_MJD) * DAY_NS, int(leap_s) * 10**9) for mjd, leap_s in rows][::-1]


def _date_ns(cards: Cards, key: str) -> int | None:
    if not (text := _text(cards, key)):
        return None
    text = re.sub(r"^(\d\d)/(\d\d)/(\d\d)$", r"19\3-\2-\1", text)
    text = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text).removesuffix("UTC")
    if "." not in text:
        clock = next((_text(cards, name) for name in _CLOCKS if ":" in _text(cards, name)), "")
        clock = "0" * (clock.find(":") == 1) + clock
        # A date alone would read as midnight, and whole seconds are too coarse for video.
        if ":" not in text or clock.startswith(text[11:19] + "."):
            text = f"{text[:10] if ':' in text else text}T{clock}"
    # A writer that rounds 59.9996 s does not always carry the minute.
    text, carried = re.subn(r"(:\d\d):60(?!\d)", r"\1:00", text)
    try:
        return parse_time(text) + carried * 60 * 10**9
    except ValueError:
        return None


def _day_ns(cards: Cards, key: str) -> int | None:
    mjd = (_number(cards, key) or 0) - _MJD_ZERO_JD * key.startswith("JD")
    # A whole number is a date, not a time.
    return round((mjd - UNIX_EPOCH_MJD) * DAY_NS / 1000) * 1000 if 15_000 < mjd < 120_000 and mjd % 1 else None
