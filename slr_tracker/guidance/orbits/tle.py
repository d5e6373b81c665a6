"""Two-line element sets, with or without name lines."""

import re

from sgp4.api import Satrec
from sgp4.io import compute_checksum

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.elements import OTHER_THEORY, Elements, damaged, unless_all_damaged
from slr_tracker.messages import DAY_NS

_LINE_LENGTH = 69
_LONGEST_NAME = 26
LINE = re.compile(r"[12] +[0-9A-Z]{1,5}[A-Z]? .*\.\d")
# The checksum does not notice shifted columns, and the library would read them without complaint.
_COLUMNS = re.compile(
    r"1 .{16}\d\d[ \d]{3}\.\d{8} .\.\d{8} .[ \d]{5}.\d .[ \d]{5}.\d .{6}\d"
    r"2 .{6}[ \d]{3}\.\d{4} [ \d]{3}\.\d{4} [ \d]{7} [ \d]{3}\.\d{4} [ \d]{3}\.\d{4} [ \d]{2}\.[ \d]{13}\d"
)


def parse_tle(text: str, origin: str) -> list[Elements]:
    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip()]
    sets: list[Elements] = []
    halves: list[Elements] = []
    for (_, before), (number, first), (_, second) in zip([(0, ""), *lines], lines, [*lines[1:], (0, "")], strict=False):
        if _is_set(first, second):
            is_name = len(before) <= _LONGEST_NAME and not before.startswith("#")
            name = before.removeprefix("0 ") if is_name else ""
            sets.append(_elements(first[:_LINE_LENGTH], second[:_LINE_LENGTH], name, origin, number))
        elif LINE.match(first) and not _is_set(before, first):
            halves.append(damaged(origin, "", first[2:7].strip(), f"line {number}: the set's other line is missing"))
    if not sets:
        raise Refusal(f"{origin}: holds no whole element set: a line 1 must be followed by its line 2")
    return unless_all_damaged(sets) + halves


def _is_set(first: str, second: str) -> bool:
    return first[:1] + second[:1] == "12" and bool(LINE.match(first) and LINE.match(second))


def _elements(first: str, second: str, name: str, origin: str, number: int) -> Elements:
    if not (first + second).isascii() or not _COLUMNS.fullmatch(first + second) or first[2:7] != second[2:7]:
        cause = f"line {number}: the element set is cut short or its columns have shifted; copy it again"
        return damaged(origin, name, first[2:7].strip(), cause)
    satellite = Satrec.twoline2rv(first, second)
    epoch_ns = round(satellite.jdsatepoch - 2440587.5) * DAY_NS + round(satellite.jdsatepochF * DAY_NS)
    intact = all(compute_checksum(line) == int(line[-1]) for line in (first, second))
    return Elements(
        origin=origin,
        name=name or str(satellite.satnum),
        numbers=(str(satellite.satnum), first[2:7]),
        first_ns=epoch_ns,
        last_ns=epoch_ns,
        drag=satellite.bstar,
        eccentricity=satellite.ecco,
        perigee_rad=satellite.argpo,
        inclination_rad=satellite.inclo,
        anomaly_rad=satellite.mo,
        motion_rad_min=satellite.no_kozai,
        node_rad=satellite.nodeo,
        fault=f"has a wrong checksum (line {number})" if not intact else OTHER_THEORY if first[62] == "4" else None,
    )
