"""Which pass this is, its prediction, and the time bias of satellites that the station may come back to."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.orbits.ephemeris import Ephemeris, Look
from slr_tracker.messages import target_key
from slr_tracker.wire.packing import Given

_BIAS_LASTS_NS = 2 * 3600 * 10**9
_RESTORING_NS = 30 * 10**9
_RETRY_NS = 5 * 10**9
EarthRotation = Callable[[int], float]


class Bias(NamedTuple):
    time_bias_s: float
    measured_ns: int
    prediction_ns: int
    """The start of the prediction that it was measured against. A new prediction has a bias of its own."""


@dataclass
class Passes:
    _ut1_minus_utc_s: Given[EarthRotation]
    catalogue: Catalogue
    pass_id: int = 1
    target_id: str | None = None
    ephemeris: Ephemeris | None = None
    problem: str | None = None
    """Why there is no prediction."""
    biases: dict[str, Bias] = field(default_factory=dict)
    _restore_until_ns: int = 0
    _sought_ns: int | None = None

    @property
    def names(self) -> list[str]:
        prediction = self.ephemeris.prediction if self.ephemeris else None
        return [*filter(None, [self.target_id]), *((prediction.name, *prediction.numbers) if prediction else ())]

    def is_on(self, target_id: str) -> bool:
        return target_key(target_id) in map(target_key, self.names)

    def begin(self, target_id: str | None, now_ns: int) -> None:
        self.pass_id, self.target_id = self.pass_id + 1, target_id
        self.forget_orbit()
        self.biases = {key: bias for key, bias in self.biases.items() if now_ns - bias.measured_ns < _BIAS_LASTS_NS}
        self.arrive(now_ns)

    def arrive(self, now_ns: int) -> None:
        """The mount has reached the satellite's path."""
        self._restore_until_ns = now_ns + _RESTORING_NS

    def use(self, catalogue: Catalogue) -> None:
        self.catalogue, self._sought_ns = catalogue, None

    def stop_restoring(self) -> None:
        self._restore_until_ns = 0

    def forget_orbit(self) -> None:
        self.ephemeris = self.problem = self._sought_ns = None

    def update(self, now_ns: int, settings: Settings) -> None:
        """Drop a prediction that has run out, and look for one while there is none."""
        due = self._sought_ns is None or abs(now_ns - self._sought_ns) > _RETRY_NS
        try:
            if self.target_id and not self.ephemeris and due:
                self._sought_ns, age_days, equatorial = (
                    now_ns,
                    settings.orbits.max_age_days,
                    settings.mount.axes == "radec",
                )
                orbit, self.problem = self.catalogue.choose(self.target_id, now_ns, age_days), None
                self.ephemeris = Ephemeris(orbit, settings.site, equatorial, age_days, self._ut1_minus_utc_s(now_ns))
            if self.ephemeris:
                self.ephemeris.check(now_ns)
        except Refusal as refusal:
            self.ephemeris, self.problem = None, "; ".join([str(refusal), *self.catalogue.refused[:3]])

    def look(self, utc_ns: int) -> Look | None:
        with suppress(Refusal):
            return self.ephemeris.look(utc_ns) if self.ephemeris else None
        return None

    def found(self, look: Look | None, offset_arcsec: complex, now_ns: int) -> None:
        """The target is seen to need this offset."""
        self.stop_restoring()
        if look and self.ephemeris:
            prediction = self.ephemeris.prediction
            self.biases[prediction.numbers[0]] = Bias(look.time_bias_s(offset_arcsec), now_ns, prediction.first_ns)

    def remembered_arcsec(self, now_ns: int) -> complex | None:
        """Where to look for a satellite that the station has just come back to, until it is found."""
        look = self.look(now_ns) if now_ns < self._restore_until_ns else None
        if look and self.ephemeris:
            prediction = self.ephemeris.prediction
            bias = self.biases.get(prediction.numbers[0])
            if bias and bias.prediction_ns == prediction.first_ns:
                return -bias.time_bias_s * look.rate_arcsec_s
        return None
