"""What every kind of orbit prediction offers, and choosing one for a target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time

DAY_NS = 86_400_000_000_000
UNIX_EPOCH_MJD = 40587


@dataclass(frozen=True, kw_only=True)
class Prediction:
    origin: str
    """The file that it came from."""
    name: str
    numbers: tuple[str, ...]
    """Catalogue numbers that also name the target, NORAD's first."""
    first_ns: int
    last_ns: int

    def check(self, utc_ns: int, max_age_days: float) -> None:
        """Refuse, with the cause, if this cannot be used at that time."""
        raise NotImplementedError

    def positions_m(self, utc_ns: np.ndarray, ut1_minus_utc_s: float) -> np.ndarray:
        """Earth-fixed, (n, 3)."""
        raise NotImplementedError

    def rank(self, utc_ns: int) -> tuple[int, int]:
        """Of several usable predictions for a target, the lowest is the best."""
        raise NotImplementedError

    def refusal(self, cause: str) -> Refusal:
        return Refusal(f"{self.origin}: the prediction for {self.name} {cause}")

    def span(self) -> str:
        return f"{iso_time(self.first_ns)[:19]}Z to {iso_time(self.last_ns)[:19]}Z"


def target_key(target_id: str) -> str:
    """LAGEOS-1, lageos 1 and lageos1 are one target, as are 08820 and 8820."""
    key = re.sub(r"[\W_]", "", target_id.casefold())
    return key.lstrip("0") if key.isdigit() else key


def summarise(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """The targets, and the first and last position or epoch."""
    names = {prediction.numbers[0]: prediction.name for prediction in predictions}
    return {
        "targets": list(names.values()),
        "start": iso_time(min(prediction.first_ns for prediction in predictions)) if predictions else None,
        "end": iso_time(max(prediction.last_ns for prediction in predictions)) if predictions else None,
    }


def choose(predictions: Sequence[Prediction], target_id: str, utc_ns: int, max_age_days: float) -> Prediction:
    key = target_key(target_id)
    named = [p for p in predictions if key in map(target_key, (p.name, *p.numbers))]
    if not named:
        raise Refusal(f"no prediction is loaded for {target_id!r}")
    catalogue_numbers = {target_key(p.numbers[0]) for p in named}
    if len(catalogue_numbers) > 1:
        raise Refusal(f"{target_id!r} names several objects; use one of {', '.join(sorted(catalogue_numbers)[:8])}")
    refusals = []
    same_object = (p for p in predictions if target_key(p.numbers[0]) in catalogue_numbers)
    for prediction in sorted(same_object, key=lambda p: p.rank(utc_ns)):
        try:
            prediction.check(utc_ns, max_age_days)
        except Refusal as refusal:
            refusals.append(refusal)
        else:
            return prediction
    raise refusals[0]
