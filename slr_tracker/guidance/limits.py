"""Bounds on the offset and on how fast it changes."""

from typing import NamedTuple

from slr_tracker.config.settings import GuidanceSettings
from slr_tracker.messages import target_key

_ROUNDING_ARCSEC = 2e-4
"""Keeps a value inside its limit after it has been rounded for the wire."""


class Limits(NamedTuple):
    offset_arcsec: float
    rate_arcsec_s: float

    @classmethod
    def for_target(cls, guidance: GuidanceSettings, names: list[str]) -> Limits:
        keys = set(map(target_key, names)) if guidance.targets else ()
        own = next((limits for name, limits in guidance.targets.items() if target_key(name) in keys), guidance)
        return cls(
            own.max_offset_arcsec or guidance.max_offset_arcsec, own.max_rate_arcsec_s or guidance.max_rate_arcsec_s
        )

    def apply(self, wanted_arcsec: complex, held_arcsec: complex, elapsed_s: float) -> tuple[complex, str | None]:
        """The allowed offset nearest to the one wanted, and which limit held it back."""
        limit = None
        most = self.offset_arcsec - _ROUNDING_ARCSEC
        if abs(wanted_arcsec) > most:
            wanted_arcsec, limit = wanted_arcsec * most / abs(wanted_arcsec), "total"
        step, most = wanted_arcsec - held_arcsec, max(self.rate_arcsec_s * elapsed_s - _ROUNDING_ARCSEC, 0.0)
        if abs(step) > most:
            return held_arcsec + step * most / abs(step), limit or "rate"
        return wanted_arcsec, limit
