"""Where the satellite should be before a search, and how strong its echoes."""

import math
from typing import Literal, NamedTuple

import numpy as np

from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.pointing import Blur, Fix, PointingModel
from slr_tracker.guidance.seeking.belief import Spread

_USUAL_ECHOES_S, _USUAL_RANGE_M = 100.0, 3e6
"""A round figure for a kilohertz laser. Higher satellites carry more mirrors, so it falls only as the range squared."""
_RATE_SIGMA = 1.4


def usual_log_rate(look: Look | None) -> float:
    return math.log(_USUAL_ECHOES_S * ((_USUAL_RANGE_M / look.range_m) ** 2 if look else 0.5))


def wander_arcsec2_s(look: Look | None) -> float:
    """The errors of orbit and mount change as the mount moves over the sky."""
    return 0.02 + abs(look.rate_arcsec_s) / 1500 if look else 0.3


def round_blur(*parts: tuple[float, float]) -> Blur:
    """From pairs of share and standard deviation."""
    shares, sigmas_arcsec = np.array(parts).T
    return Blur(shares, np.zeros(len(parts), complex), sigmas_arcsec, sigmas_arcsec)


def mixed(one: Blur, other: Blur, other_share: float) -> Blur:
    parts = one._replace(shares=(1 - other_share) * one.shares), other._replace(shares=other_share * other.shares)
    return Blur(*map(np.concatenate, zip(*parts, strict=True)))


class Expectation(NamedTuple):
    model: PointingModel
    anchor: Fix | None = None
    """Where this satellite was found, or is said to be."""
    sigma_arcsec: float = 0.0
    """Of the anchor."""
    source: Literal["none", "model", "last-pass", "station", "operator"] | None = None
    """What says so, unless it has been found there. With `none`, the model is not steered by."""

    def offset_arcsec(self, look: Look | None) -> complex:
        """What the model did not explain at the anchor is taken for the orbit's error."""
        if not self.anchor:
            return self.model.offset_arcsec(look)
        then, offset = self.anchor.look, self.anchor.offset_arcsec
        if not (then and look):
            return offset
        return self.model.offset_arcsec(look) + then.carry(offset - self.model.offset_arcsec(then), look)

    def blur(self, look: Look | None, now_ns: int) -> Blur:
        wide = self.model.blur(look, now_ns) if look else round_blur((0.3, 6), (0.45, 20), (0.25, 60))
        if not self.anchor:
            return wide
        # Had it been the mount's error instead, it would not have swung round with the track.
        swung = self.offset_arcsec(look) - self.anchor.offset_arcsec
        wandered_arcsec2 = wander_arcsec2_s(look) * abs(now_ns - self.anchor.time_ns) / 1e9
        sigma = math.sqrt(self.sigma_arcsec**2 + wandered_arcsec2 + (0.3 * abs(swung)) ** 2)
        return mixed(
            round_blur((0.7, sigma), (0.2, 3 * sigma), (0.1, sigma + 15)), wide, 0.02 if self.anchor.echoes_s else 0.15
        )

    def cloudy(self, now_ns: int) -> float:
        """Echoes that have just stopped have mostly met a cloud."""
        age_s = abs(now_ns - self.anchor.time_ns) / 1e9 if self.anchor and self.anchor.echoes_s else math.inf
        return 0.02 + 0.7 * math.exp(-age_s / 20)

    def log_rate(self, look: Look | None) -> Spread:
        if self.anchor and self.anchor.echoes_s:
            return Spread(math.log(self.anchor.echoes_s) + usual_log_rate(look) - usual_log_rate(self.anchor.look), 0.8)
        stronger = self.model.log_echoes
        return Spread(usual_log_rate(look) + (stronger or 0), _RATE_SIGMA if stronger is None else 1.1)
