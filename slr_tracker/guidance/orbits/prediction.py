"""What every kind of orbit prediction offers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time, target_key


@dataclass(frozen=True, kw_only=True, eq=False)
class Prediction:
    origin: str
    """The file that it came from."""
    name: str
    numbers: tuple[str, ...]
    """Catalogue numbers that also name the target, NORAD's first."""
    first_ns: int
    last_ns: int
    issue: int = 0
    """Grows with each update of a table."""
    fault: str | None = None
    """A damaged set is kept, so that asking for its target names the damage."""

    @property
    def key(self) -> str:
        """Of the object. Uncatalogued ones share a placeholder for a number."""
        number = target_key(self.numbers[0])
        return f"?{target_key(self.name)}" if number in ("", "99999") else number

    def check(self, utc_ns: int, max_age_days: float) -> None:
        """Refuse, with the cause, if this cannot be used at that time."""
        raise NotImplementedError

    def is_usable(self, utc_ns: int, max_age_days: float) -> bool:
        with suppress(Refusal):
            self.check(utc_ns, max_age_days)
            return True
        return False

    def nearest_covered_ns(self, utc_ns: int) -> int:
        return utc_ns

    def positions_m(self, utc_ns: np.ndarray, ut1_minus_utc_s: float) -> np.ndarray:
        """Earth-fixed, (n, 3)."""
        raise NotImplementedError

    def rank(self, utc_ns: int) -> tuple[int, ...]:
        """Of several usable predictions for a target, the lowest is the best."""
        raise NotImplementedError

    def refusal(self, cause: str) -> Refusal:
        return Refusal(f"{self.origin}: the prediction for {self.name} {cause}")

    def span(self) -> str:
        return f"{iso_time(self.first_ns)[:19]}Z to {iso_time(self.last_ns)[:19]}Z"


def summarise(predictions: Sequence[Prediction]) -> dict[str, Any]:
    """The targets, the first and last position or epoch, and the first sets that cannot be used."""
    damaged = [f"{each.name} {each.fault}" for each in predictions if each.fault][:20]
    predictions = [prediction for prediction in predictions if prediction.first_ns]
    return ({"unusable": damaged} if damaged else {}) | {
        "targets": list({prediction.key: prediction.name for prediction in predictions}.values()),
        "start": iso_time(min(prediction.first_ns for prediction in predictions)) if predictions else None,
        "end": iso_time(max(prediction.last_ns for prediction in predictions)) if predictions else None,
    }
