"""The belief to begin with: wide and coarse for a search, small and fine around a satellite that is known."""

import math

import numpy as np

from slr_tracker.guidance.pointing import Blur
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.seeking.belief import Belief, Grid, Spread
from slr_tracker.guidance.seeking.expectation import Expectation, mixed, round_blur
from slr_tracker.guidance.seeking.situation import Situation


def wide_grid(situation: Situation, scan: Scan | None, counts_echoes: bool) -> Grid:
    reach_arcsec = min(situation.limits.offset_arcsec, abs(scan.reach_arcsec) if scan else math.inf)
    if counts_echoes:
        cell_arcsec = 0.9 * situation.beam_arcsec
    else:
        cell_arcsec = max(reach_arcsec / 64, scan.step_arcsec if scan else 0.0, 0.05)
    cells = 2 * math.ceil(reach_arcsec / cell_arcsec) + 9
    return Grid(cell_arcsec, min(cells, 129), min(cells, 81 if counts_echoes else 129), 0.45, 0.3)


def wide(situation: Situation, expected: Expectation, scan: Scan | None, counts_echoes: bool) -> Belief:
    blur, log_rate = expected.blur(situation.look, situation.now_ns), expected.log_rate(situation.look)
    if scan:
        area = np.array([[1], [0], [scan.reach_arcsec.real / 2], [scan.reach_arcsec.imag / 2]])
        blur = mixed(blur, Blur(*area), 0.5)
    grid = wide_grid(situation, scan, counts_echoes)
    return Belief(grid, blur, log_rate, situation.now_s, expected.cloudy(situation.now_ns))


def fine(
    situation: Situation, expected: Expectation, place_arcsec: complex, sigma_arcsec: float, log_rate: Spread | None
) -> Belief:
    """Without `log_rate` no echoes have been found yet."""
    beam, astray = situation.beam_arcsec, 0.02 if log_rate else 0.1 if sigma_arcsec < math.inf else 0.4
    blur = round_blur((1 - astray, min(sigma_arcsec, 0.5 * beam)), (astray, 1.8 * beam))
    blur = blur._replace(centres_arcsec=blur.centres_arcsec + place_arcsec)
    grid = Grid(0.33 * beam, 37, 37, 0.2 if log_rate else 0.45, 0.15 if log_rate else 0.25)
    log_rate = log_rate and Spread(log_rate.mean, max(log_rate.sigma, 0.3))
    return Belief(grid, blur, log_rate or expected.log_rate(situation.look), situation.now_s)
