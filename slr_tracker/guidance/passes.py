"""Which pass this is, its prediction, and where its satellite and earlier ones were found."""

import math
import statistics
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slr_tracker.config.settings import Settings
from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.orbits.ephemeris import Ephemeris, Look
from slr_tracker.guidance.pointing import Fix, PointingModel
from slr_tracker.guidance.seeking.expectation import Expectation, usual_log_rate
from slr_tracker.messages import target_key
from slr_tracker.wire.message import TimeBias
from slr_tracker.wire.packing import Given

_BIAS_LASTS_NS = 2 * 3600 * 10**9
_RESTORING_NS = 30 * 10**9
_RETRY_NS = 5 * 10**9
_FIX_EVERY_NS, _MOST_FIXES = 4 * 10**9, 8
EarthRotation = Callable[[int], float]


class Bias(NamedTuple):
    time_bias_s: float
    measured_ns: int
    prediction_ns: int
    """The start of the prediction that it was measured against, plus its issue. A new one has a bias of its own."""
    fix: Fix | None = None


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
    pointing: PointingModel = field(default_factory=PointingModel)
    time_bias: TimeBias | None = None
    told: tuple[float, complex | None] | None = None
    """By the station: a time bias in seconds, and an offset in place of the model's."""
    is_found: bool = False
    """At any time in this pass."""
    _fixes: list[Fix] = field(default_factory=list)
    _fix_every_ns: int = _FIX_EVERY_NS
    _restore_until_ns: int = 0
    _sought_ns: int | None = None

    @property
    def names(self) -> list[str]:
        prediction = self.ephemeris.prediction if self.ephemeris else None
        return [*filter(None, [self.target_id]), *((prediction.name, *prediction.numbers) if prediction else ())]

    def is_on(self, target_id: str) -> bool:
        return target_key(target_id) in map(target_key, self.names)

    def begin(self, target_id: str | None, now_ns: int) -> None:
        self.pointing, self.pass_id, self.target_id = self.learnt_pointing(), self.pass_id + 1, target_id
        self._fixes, self._fix_every_ns, self.time_bias, self.told = [], _FIX_EVERY_NS, None, None
        self.is_found = False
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
        """Drop a prediction that has run out. Look for one while there is none, and in each new catalogue."""
        is_due = self._sought_ns is None or (not self.ephemeris and abs(now_ns - self._sought_ns) > _RETRY_NS)
        try:
            if self.target_id and is_due:
                self._choose(self.target_id, now_ns, settings)
            if self.ephemeris:
                self.ephemeris.check(now_ns)
        except Refusal as refusal:
            self.ephemeris, self.problem = None, "; ".join([str(refusal), *self.catalogue.refused[:3]])

    def _choose(self, target_id: str, now_ns: int, settings: Settings) -> None:
        self._sought_ns, age_days, equatorial = now_ns, settings.orbits.max_age_days, settings.mount.axes == "radec"
        try:
            orbit = self.catalogue.choose(target_id, now_ns, age_days)
        except Refusal:
            # A file that is half written must not cost a pass its orbit.
            if self.ephemeris and self.ephemeris.prediction.origin not in self.catalogue.deleted:
                return
            raise
        self.ephemeris = Ephemeris(orbit, settings.site, equatorial, age_days, self._ut1_minus_utc_s(now_ns))
        self.problem = None

    def look(self, utc_ns: int) -> Look | None:
        with suppress(Refusal):
            return self.ephemeris.look(utc_ns) if self.ephemeris else None
        return None

    def found(self, fix: Fix, is_sure: bool) -> None:
        """Only what is sure teaches the pointing model."""
        self.is_found = True
        self.stop_restoring()
        if not (fix.look and self.ephemeris):
            return
        prediction = self.ephemeris.prediction
        bias = Bias(fix.look.time_bias_s(fix.offset_arcsec), fix.time_ns, prediction.first_ns + prediction.issue, fix)
        self.biases[prediction.key] = bias
        if is_sure and (not self._fixes or fix.time_ns - self._fixes[-1].time_ns > self._fix_every_ns):
            if len(self._fixes) == _MOST_FIXES:
                self._fixes, self._fix_every_ns = self._fixes[1::2], 2 * self._fix_every_ns
            self._fixes.append(fix)
            self.time_bias = self.pointing.time_bias(self._fixes)

    def learnt_pointing(self) -> PointingModel:
        """With this pass. Its first fix was taken as soon as anything showed, and is the least exact."""
        if not (fixes := self._fixes[1:]):
            return self.pointing
        logs = [math.log(fix.echoes_s) - usual_log_rate(fix.look) for fix in fixes if fix.echoes_s]
        return self.pointing.after(fixes, statistics.fmean(logs) if logs else None)

    def forget_pointing(self, axes: Literal["azel", "radec"]) -> None:
        self.pointing, self._fixes, self.time_bias, self.biases = PointingModel(axes=axes), [], None, {}

    def is_restoring(self, now_ns: int) -> bool:
        return now_ns < self._restore_until_ns

    def expectation(self, now_ns: int, from_model: bool) -> Expectation:
        """What the station has told comes first, then where this satellite was lately, then the model."""
        look, prediction = self.look(now_ns), self.ephemeris and self.ephemeris.prediction
        bias = self.biases.get(prediction.key) if prediction else None
        told = self.told
        if (
            not told
            and bias
            and prediction
            and bias.prediction_ns - prediction.first_ns == prediction.issue * bool(bias.fix)
        ):
            if bias.fix:
                return Expectation(self.pointing, bias.fix, 1.5, "last-pass")
            told = bias.time_bias_s, 0j
        if not told:
            return Expectation(
                self.pointing, source="model" if from_model and look and self.pointing.passes else "none"
            )
        offset = self.pointing.offset_arcsec(look) * from_model if told[1] is None else told[1]
        offset -= told[0] * look.rate_arcsec_s if look else 0
        return Expectation(
            self.pointing, Fix(now_ns, look, offset), 3 + 0.1 * abs(offset), "station" if self.told else "last-pass"
        )
