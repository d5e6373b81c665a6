"""Where to point next: where finding is likeliest soonest or, once found, around the peak."""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

from slr_tracker.guidance.seeking.belief import Belief, Peak

_GLANCE_S, _NEEDED_NATS, _PATIENCE_S = 0.33, 3.0, 10.0
_FOOTPRINTS, _STRENGTHS = (0.85, 1.3, 1.7), (1.5, 12.0)
"""In the beam's standard deviations. Strong echoes show even at its edge."""
_LOYALTY = 1.5
_HOLDING_SHARE, _HOLDING_BEAMS = 0.6, 1.7


class Goal(NamedTuple):
    place_arcsec: complex
    finds_s: float
    """The chance a second."""


class Moves(NamedTuple):
    """What it costs to go elsewhere."""

    from_arcsec: complex
    rate_arcsec_s: float
    settling_s: float
    allowed: np.ndarray
    goal_arcsec: complex | None
    """The choice before. It is kept to, or the mount would swing between two that are equally good."""

    def best(self, belief: Belief, finds: np.ndarray, stay_s: float, near_arcsec: float) -> Goal:
        along, cross = belief.along_arcsec - self.from_arcsec.real, belief.cross_arcsec - self.from_arcsec.imag
        apart = np.sqrt(along.astype(np.float32) ** 2 + cross.astype(np.float32)[:, None] ** 2)
        took_s = stay_s + apart / self.rate_arcsec_s + self.settling_s * np.minimum(apart / near_arcsec, 1)
        scores = finds * self.allowed / took_s
        if self.goal_arcsec is not None:
            scores[belief.near(self.goal_arcsec, near_arcsec / 2)] *= _LOYALTY
        return _highest(belief, scores)


def _highest(belief: Belief, scores: np.ndarray) -> Goal:
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    return Goal(complex(belief.along_arcsec[column], belief.cross_arcsec[row]), float(scores[row, column]))


def _nats_s(belief: Belief, noise_s: float) -> np.ndarray:
    """How fast each rate tells itself from noise, with the beam on the satellite."""
    return (belief.rates_s + noise_s) * np.log1p(belief.rates_s / noise_s) - belief.rates_s


def _lit(places: np.ndarray, sigma_cells: float) -> np.ndarray:
    """How much of the map a Gaussian of height 1 covers, at each place."""
    blurred = cv2.GaussianBlur(places, (0, 0), sigma_cells, borderType=cv2.BORDER_CONSTANT)
    return blurred * (2 * math.pi * sigma_cells**2)


def peak(belief: Belief, beam_arcsec: float, noise_s: float, unseen: np.ndarray | float = 1.0) -> Peak:
    """Among the rates that could be noticed at all."""
    places = belief.weighed(np.minimum(_nats_s(belief, noise_s) * _PATIENCE_S / _NEEDED_NATS, 1)) * unseen
    best = _highest(belief, _lit(places, beam_arcsec / belief.grid.cell_arcsec))
    found = belief.peak_near(places, best.place_arcsec, _HOLDING_BEAMS * beam_arcsec)
    return found._replace(share=found.share * min(2 * float(places.sum() / np.mean(unseen)), 1))


def is_held(found: Peak) -> bool:
    return found.share > _HOLDING_SHARE


def dithered_arcsec(found: Peak, beam_arcsec: float, turns: float) -> complex:
    """A circle as wide as the doubt balances the echoes lost by it against those lost by not knowing."""
    radius_arcsec = min(max(1.2 * found.sigma_arcsec, 0.2 * beam_arcsec), 0.9 * beam_arcsec)
    return found.place_arcsec + cmath.rect(radius_arcsec, 2 * math.pi * turns)


def for_echoes(
    belief: Belief, beam_arcsec: float, noise_s: float, unseen: np.ndarray | float, moves: Moves, untold: np.ndarray
) -> Goal:
    """`untold` is where the beam has been, every 0.1 s, since the shots of the newest report."""
    strengths = _nats_s(belief, noise_s) * _GLANCE_S / _NEEDED_NATS
    chances, groups = -np.expm1(-strengths), np.searchsorted(_STRENGTHS, strengths)
    weights = chances * (groups == np.arange(len(_FOOTPRINTS))[:, None])
    finds = np.zeros(belief.odds.shape[1:], np.float32)
    for places, footprint, own in zip(belief.weighed(weights), _FOOTPRINTS, weights, strict=True):
        sigma_arcsec, chance = footprint * beam_arcsec, 1 - (1 - min(own.max(), 0.99)) ** (0.1 / _GLANCE_S)
        for place in untold if footprint > 1 else ():
            rows, columns = belief.near(place, 2.5 * sigma_arcsec)
            apart = (belief.along_arcsec[columns] - place.real) ** 2 + (
                belief.cross_arcsec[rows, None] - place.imag
            ) ** 2
            places[rows, columns] *= 1 - chance * np.exp(-apart / (2 * sigma_arcsec**2))
        finds += _lit(places * unseen, sigma_arcsec / belief.grid.cell_arcsec)
    return moves.best(belief, finds, _GLANCE_S, 4 * beam_arcsec)


def for_a_look(belief: Belief, gained: np.ndarray, radius_arcsec: float, stay_s: float, moves: Moves) -> Goal:
    """`gained` is the chance that a look shows a satellite which is at each place."""
    side = 2 * round(radius_arcsec / belief.grid.cell_arcsec) + 1
    places = belief.weighed(np.ones(len(belief.rates_s))) * gained.astype(np.float32)
    finds = cv2.boxFilter(places, -1, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return moves.best(belief, finds, stay_s, radius_arcsec)
