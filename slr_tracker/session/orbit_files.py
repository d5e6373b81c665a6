"""Orbit predictions from files and folders."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes
from slr_tracker.guidance.orbits.catalogue import Catalogue, Orbit
from slr_tracker.guidance.orbits.parse import LARGEST_FILE_BYTES, parse_predictions
from slr_tracker.messages import DAY_NS, UNIX_EPOCH_MJD

log = logging.getLogger(__name__)


def predictions_in(content: bytes, origin: str) -> Sequence[Orbit]:
    if len(content) > LARGEST_FILE_BYTES:
        raise Refusal(f"{origin}: larger than the limit of {LARGEST_FILE_BYTES // 10**6} MB")
    return parse_predictions(decode(content, origin).encode(errors="replace").decode(), origin)


def read_predictions(path: Path) -> Sequence[Orbit]:
    return predictions_in(read_bytes(path, LARGEST_FILE_BYTES), str(path))


def orbit_places(settings: Settings) -> list[Path]:
    if settings.orbits.path and not Path(settings.orbits.path).exists():
        raise Refusal(f"orbits.path: {settings.orbits.path} does not exist")
    return [Path(settings.orbits.path)] if settings.orbits.path else []


class OrbitFiles:
    """Reads its places again whenever it is asked, so that files fetched during the night are used."""

    def __init__(self, places: list[Path]) -> None:
        self._places = places
        self._files: dict[tuple[Path, int, int], Sequence[Orbit] | Refusal] = {}
        self._catalogue = Catalogue()

    def read(self) -> Catalogue:
        paths = [path for place in self._places for path in (sorted(place.rglob("*")) if place.is_dir() else [place])]
        known, self._files = self._files, {}
        for path in paths:
            if path.is_file() and not path.name.startswith("."):
                status = path.stat()
                key = path, status.st_mtime_ns, status.st_size
                self._files[key] = known.get(key) or _read_or_refusal(path)
        if self._files.keys() != known.keys():
            found = (each for file in self._files.values() if not isinstance(file, Refusal) for each in file)
            refused = (str(file) for file in self._files.values() if isinstance(file, Refusal))
            self._catalogue = Catalogue(tuple(found), tuple(refused))
        return self._catalogue


def _read_or_refusal(path: Path) -> Sequence[Orbit] | Refusal:
    try:
        return read_predictions(path)
    except Refusal as refusal:
        log.warning("%s", refusal)
        return refusal


def ut1_minus_utc_s(utc_ns: int) -> float:
    """From the table that astropy ships. Beyond its end the last value is used, which is good to a second."""
    days, values_s = _earth_rotation()
    day = utc_ns / DAY_NS + UNIX_EPOCH_MJD
    after = int(np.searchsorted(days, day, side="right").clip(1, len(days) - 1))
    change_s = values_s[after] - values_s[after - 1]
    # A leap second is a step at midnight, not a slope.
    return float(values_s[after - 1] + (change_s - round(change_s)) * np.clip(day - days[after - 1], 0, 1))


@lru_cache
def _earth_rotation() -> tuple[np.ndarray, np.ndarray]:
    from astropy_iers_data import IERS_A_FILE

    rows = [(line[7:15], line[58:68]) for line in Path(IERS_A_FILE).read_text().splitlines() if line[58:68].strip()]
    days, values_s = np.array(rows, float).T
    return days, values_s
