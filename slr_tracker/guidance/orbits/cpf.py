"""ILRS Consolidated Prediction Format, versions 1 and 2: tables of Earth-fixed positions."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.prediction import Prediction
from slr_tracker.messages import DAY_NS, UNIX_EPOCH_MJD, iso_time
from slr_tracker.wire.packing import Array

_POINTS = 10
_FRAME_FIELD = 19
_Row = tuple[int, int, float, float, float]
"""Time, leap flag and position."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PositionTable(Prediction):
    seconds: Annotated[np.ndarray, Array(float, None)]
    """From the first record, which keeps the precision."""
    table_m: Annotated[np.ndarray, Array(float, None, 3)]
    leap_flags: Annotated[np.ndarray, Array(int, None)]

    def check(self, utc_ns: int, max_age_days: float) -> None:
        if len(self.seconds) < _POINTS:
            raise self.refusal(f"has {len(self.seconds)} positions, too few to interpolate ({_POINTS} are needed)")
        if not self.first_ns <= utc_ns <= self.last_ns:
            cause = "is stale" if utc_ns > self.last_ns else "has not begun"
            raise self.refusal(f"{cause}: it covers {self.span()}, not {iso_time(utc_ns)[:19]}Z")
        window = self._windows(np.array([(utc_ns - self.first_ns) / 1e9]))[0]
        if np.ptp(self.leap_flags[window]):
            raise self.refusal("has a leap second near this time")
        if (steps_s := np.diff(self.seconds[window])).max() > 2.5 * steps_s.min():
            raise self.refusal("lacks records near this time")

    def nearest_covered_ns(self, utc_ns: int) -> int:
        return min(max(utc_ns, self.first_ns), self.last_ns)

    def positions_m(self, utc_ns: np.ndarray, ut1_minus_utc_s: float) -> np.ndarray:
        """Lagrange interpolation of degree 9, as the format prescribes."""
        at_s = (utc_ns - self.first_ns) / 1e9
        windows = self._windows(at_s)
        nodes_s, same = self.seconds[windows], np.eye(_POINTS, dtype=bool)
        factors = (at_s[:, None] - nodes_s)[:, None, :] / (nodes_s[:, :, None] - nodes_s[:, None, :] + same)
        return np.einsum("nk,nkd->nd", np.where(same, 1, factors).prod(axis=2), self.table_m[windows])

    def rank(self, utc_ns: int) -> tuple[int, ...]:
        """Tables are far better than element sets, and the newest is the best."""
        return 0, -self.issue, -self.first_ns

    def _windows(self, at_s: np.ndarray) -> np.ndarray:
        first = (np.searchsorted(self.seconds, at_s) - _POINTS // 2).clip(0, len(self.seconds) - _POINTS)
        return first[:, None] + np.arange(_POINTS)


def parse_cpf(text: str, origin: str) -> list[PositionTable]:
    tables: list[PositionTable] = []
    rows: list[_Row] = []
    name, numbers, issue = None, None, 0
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        kind = fields[0].upper() if fields else ""
        try:
            if kind == "H1":
                if name is not None:
                    break
                name, issue = _name(fields), _issue(fields)
            elif kind == "H2":
                if int(fields[_FRAME_FIELD]) != 0:
                    raise ValueError("only Earth-fixed positions (frame 0) are supported")
                numbers = (str(int(fields[3])), fields[1])
            elif kind == "10":
                rows.append(_position(fields, rows[-1][0] if rows else None))
            elif kind == "99":
                if name is None or numbers is None or not rows:
                    raise ValueError("the file ends before it has H1, H2 and a position")
                tables.append(_table(origin, name, numbers, issue, rows))
                name, numbers, rows = None, None, []
        except (ValueError, IndexError, OverflowError) as error:
            cause = "fields are missing; the file may be cut short" if isinstance(error, IndexError) else error
            raise Refusal(f"{origin}: line {number}: {cause}") from None
    if name is not None or not tables:
        raise Refusal(f"{origin}: the prediction is cut short: it has no end record (99)")
    return tables


def _name(fields: list[str]) -> str:
    version = int(fields[2])
    if version not in (1, 2):
        raise ValueError(f"CPF version {version} is not supported")
    return fields[8 + version]


def _issue(fields: list[str]) -> int:
    """The date and hour of production, then the sequence number and, in version 2, that within the day."""
    year, month, day, hour, sequence, *within = (
        int(text) if text.isdecimal() else 0 for text in fields[4 : 8 + int(fields[2])]
    )
    return (
        (((year % 10_000 * 13 + month % 13) * 32 + day % 32) * 25 + hour % 25) * 10**5 + sequence % 10**5
    ) * 100 + sum(within) % 100


def _position(fields: list[str], previous_ns: int | None) -> _Row:
    if int(fields[1]) != 0:
        raise ValueError("transmit and receive legs (Moon, transponders) are not supported")
    utc_ns = (int(fields[2]) - UNIX_EPOCH_MJD) * DAY_NS + round(float(fields[3]) * 1e9)
    x, y, z = float(fields[5]), float(fields[6]), float(fields[7])
    if not 0 < utc_ns < 80_000 * DAY_NS or (previous_ns is not None and utc_ns <= previous_ns):
        raise ValueError("the time is out of range or out of order")
    if not 6.3e6 < math.hypot(x, y, z) < 2e9:
        raise ValueError("the position is not that of a satellite, in metres from Earth's centre")
    return utc_ns, int(fields[4]), x, y, z


def _table(origin: str, name: str, numbers: tuple[str, ...], issue: int, rows: list[_Row]) -> PositionTable:
    return PositionTable(
        origin=origin,
        name=name,
        numbers=numbers,
        issue=issue,
        first_ns=rows[0][0],
        last_ns=rows[-1][0],
        seconds=np.array([(row[0] - rows[0][0]) / 1e9 for row in rows]),
        table_m=np.array([row[2:] for row in rows]),
        leap_flags=np.array([row[1] for row in rows]),
    )
