"""Orbit predictions from files and folders."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes
from slr_tracker.guidance.orbits.catalogue import Catalogue, Orbit
from slr_tracker.guidance.orbits.elements import Elements
from slr_tracker.guidance.orbits.parse import LARGEST_FILE_BYTES, parse_predictions
from slr_tracker.guidance.orbits.prediction import summarise
from slr_tracker.messages import DAY_NS, UNIX_EPOCH_MJD, Json

log = logging.getLogger(__name__)
_MOST_NAMED = 5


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

    def __init__(self, places: list[Path], now_ns: Callable[[], int] | None = None) -> None:
        """With a clock, element sets that a newer one has replaced are let go, so that old catalogues cost nothing."""
        self._places, self._now_ns = places, now_ns
        self._refusals: dict[tuple[Path, int, int], str | None] = {}
        self._summaries: dict[Path, Json] = {}
        self._objects: dict[str, list[Orbit]] = {}
        self.catalogue = Catalogue()
        """May be used while another thread reads."""

    def read(self, parsed: Mapping[Path, Sequence[Orbit]] | None = None) -> Catalogue:
        """`parsed` spares files that the caller has just read."""
        paths = [path for place in self._places for path in (sorted(place.rglob("*")) if place.is_dir() else [place])]
        statuses = {path: path.stat() for path in paths if path.is_file() and not path.name.startswith(".")}
        versions = [(path, status.st_mtime_ns, status.st_size) for path, status in statuses.items()]
        if self._refusals.keys() - set(versions):
            self._refusals, self._summaries, self._objects = {}, {}, {}
            self.catalogue = self.catalogue if versions else Catalogue()
        # At a start the newest is offered at once, since it mostly holds all that is needed.
        new = sorted(set(versions) - self._refusals.keys(), key=lambda each: (-each[1], each[0]))
        for version in new:
            found = (parsed or {}).get(version[0]) or _read_or_refusal(version[0])
            self._refusals[version] = str(found) if isinstance(found, Refusal) else None
            usable = () if isinstance(found, Refusal) else found
            self._summaries[version[0]] = _summary(usable) | {"refused": self._refusals[version]}
            self._keep(usable)
            if version == new[-1] or (self._now_ns and not self.catalogue.predictions):
                kept = tuple(each for same in self._objects.values() for each in same)
                self.catalogue = Catalogue(kept, tuple(filter(None, self._refusals.values()))).indexed()
        return self.catalogue

    def summaries(self) -> dict[Path, Json]:
        """Of each file, as it was last read."""
        return dict(sorted(self._summaries.items()))

    def _keep(self, predictions: Sequence[Orbit]) -> None:
        now_ns = self._now_ns() if self._now_ns else 0
        for prediction in predictions:
            same = self._objects.setdefault(prediction.key, [])
            same.append(prediction)
            past = (
                [each for each in same if isinstance(each, Elements) and not each.fault and each.first_ns < now_ns]
                if now_ns
                else []
            )
            if len(past) > 1:
                same.remove(min(past, key=lambda each: each.first_ns))


def _summary(predictions: Sequence[Orbit]) -> Json:
    summary = summarise(predictions)
    return summary | {"targets": summary["targets"][:_MOST_NAMED], "target_count": len(summary["targets"])}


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
