"""Which pass this is, its prediction, and the time bias of satellites that the station may come back to."""

from typing import NamedTuple

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.ephemeris import Ephemeris, Look
from slr_tracker.guidance.orbits.prediction import target_key

_BIAS_LASTS_NS = 2 * 3600 * 10**9
_RESTORING_NS = 30 * 10**9


class Bias(NamedTuple):
    time_bias_s: float
    measured_ns: int
    prediction_ns: int
    """The start of the prediction that it was measured against. A new prediction has a bias of its own."""


class Passes:
    def __init__(self) -> None:
        self.pass_id = 1
        self.target_id: str | None = None
        self.ephemeris: Ephemeris | None = None
        self.problem: str | None = None
        """Why there is no prediction."""
        self.biases: dict[str, Bias] = {}
        self._restore_until_ns = 0

    @property
    def names(self) -> list[str]:
        prediction = self.ephemeris.prediction if self.ephemeris else None
        return [*filter(None, [self.target_id]), *((prediction.name, *prediction.numbers) if prediction else ())]

    def is_on(self, target_id: str) -> bool:
        return target_key(target_id) in map(target_key, self.names)

    def begin(self, target_id: str | None, now_ns: int) -> None:
        self.pass_id, self.target_id, self.ephemeris, self.problem = self.pass_id + 1, target_id, None, None
        self.biases = {key: bias for key, bias in self.biases.items() if now_ns - bias.measured_ns < _BIAS_LASTS_NS}
        self.arrive(now_ns)

    def arrive(self, now_ns: int) -> None:
        """The mount has reached the satellite's path."""
        self._restore_until_ns = now_ns + _RESTORING_NS

    def use(self, prediction: Ephemeris | str) -> None:
        """Take a prediction, or the reason why there is none."""
        self.ephemeris, self.problem = (None, prediction) if isinstance(prediction, str) else (prediction, None)

    def look(self, utc_ns: int) -> Look | None:
        try:
            return self.ephemeris.look(utc_ns) if self.ephemeris else None
        except Refusal as refusal:
            self.use(str(refusal))
            return None

    def found(self, look: Look | None, offset_arcsec: complex, now_ns: int) -> None:
        """The target is seen to need this offset."""
        self._restore_until_ns = 0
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
