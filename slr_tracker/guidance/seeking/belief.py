"""The posterior over where the satellite is and how strong its echoes are, on a grid along and across the track."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from slr_tracker.detection.kernel import kernel
from slr_tracker.guidance.pointing import Blur
from slr_tracker.wire.packing import Array

_RATE_WANDERS_S = 80.0
"""The time in which range and air change the rate by a factor of e."""
_CLOUD_S, _CLEARING_S, _RENEWAL_S = 600.0, 30.0, 600.0
"""How long echoes come, how long they stay away, and how long before the satellite is anywhere that it could be."""
_BOLDNESS = 0.8
"""A prior that is too sure costs far more time than one that is too vague, so it is flattened by this power."""
_LEAST_LIKELIHOOD = 1e-7
"""No single report is trusted further."""


class Spread(NamedTuple):
    mean: float
    sigma: float


class Peak(NamedTuple):
    place_arcsec: complex
    sigma_arcsec: float
    share: float
    """Of the belief that there are echoes to be had."""


class Grid(NamedTuple):
    cell_arcsec: float
    columns: int
    rows: int
    rate_step: float
    """In the logarithm."""
    scatter: float
    """The share by which a count may differ from its mean beyond Poisson's law: the air, the beam's shape, the cell."""


@dataclass(kw_only=True)
class Belief:
    grid: Grid
    rates_s: Annotated[np.ndarray, Array(float, 21)]
    """Of echoes with the beam on the satellite. The first is none at all."""
    odds: Annotated[np.ndarray, Array(np.float32, 21, None, None)]
    _first_places: Annotated[np.ndarray, Array(np.float32, None, None)]
    _first_rates: Annotated[np.ndarray, Array(np.float32, 21)]
    time_s: float

    def __init__(self, grid: Grid, blur: Blur, log_rate: Spread, time_s: float, cloudy: float = 0.02) -> None:
        """`cloudy` is the chance that there are no echoes just now."""
        self.grid, self.time_s, steps = grid, time_s, grid.rate_step * np.arange(-9.5, 10)
        self.rates_s, rates = np.array([0, *np.exp(log_rate.mean + steps)]), _bell(steps, log_rate.sigma) + 1e-3
        self._first_rates = np.array([cloudy, *(1 - cloudy) * rates / rates.sum()], np.float32)
        along, cross = (
            _bell(places - centres[:, None], np.hypot(sigmas, 0.4 * grid.cell_arcsec)[:, None])
            for places, centres, sigmas in (
                (self.along_arcsec, blur.centres_arcsec.real, blur.along_arcsec),
                (self.cross_arcsec, blur.centres_arcsec.imag, blur.cross_arcsec),
            )
        )
        places = ((cross.T * blur.shares) @ along + 1e-16) ** _BOLDNESS
        self._first_places = (places / places.sum()).astype(np.float32)
        self.odds = self._first_rates[:, None, None] * self._first_places

    @property
    def along_arcsec(self) -> np.ndarray:
        return self.grid.cell_arcsec * (np.arange(self.grid.columns) - self.grid.columns // 2)

    @property
    def cross_arcsec(self) -> np.ndarray:
        return self.grid.cell_arcsec * (np.arange(self.grid.rows) - self.grid.rows // 2)

    @property
    def places_arcsec(self) -> np.ndarray:
        return self.along_arcsec + 1j * self.cross_arcsec[:, None]

    def count(
        self, path_arcsec: np.ndarray, beam_arcsec: float, count: int, noise: float, duration_s: float, fading: float
    ) -> None:
        """`path_arcsec` is where the beam was during the shots, and `beam_arcsec` its standard deviation.

        `fading` is the scatter that the echoes have shown.
        """
        cell, columns, rows, _, scatter = self.grid
        path = path_arcsec / cell + complex(columns // 2, rows // 2)
        width = math.hypot(beam_arcsec / cell, 0.29)
        _count(self.odds, self.rates_s * duration_s, path, width, float(count), noise, max(scatter, fading) ** -2)

    def age(self, time_s: float, wander_arcsec2_s: float, haze_s: float) -> None:
        """Every `haze_s` or so, thin cloud changes the rate at a stroke. Without that, a fade would seem a move."""
        elapsed_s, self.time_s, grid = time_s - self.time_s, time_s, self.grid
        self.odds[1:] += np.float32(-math.expm1(-elapsed_s / haze_s)) * (self.odds[1:].mean(axis=0) - self.odds[1:])
        places = wander_arcsec2_s * elapsed_s / 2 / grid.cell_arcsec**2
        rates = elapsed_s / _RATE_WANDERS_S / 2 / grid.rate_step**2
        for _ in range(rounds := min(math.ceil(max(places, rates, 1e-9) / 0.2), 20)):
            chances = (-math.expm1(-elapsed_s / rounds / each_s) for each_s in (_CLOUD_S, _CLEARING_S, _RENEWAL_S))
            spreads = min(places / rounds, 0.2), min(rates / rounds, 0.2)
            self.odds = _aged(self.odds, self._first_rates, self._first_places, *spreads, *chances)

    def weighed(self, weights: np.ndarray) -> np.ndarray:
        """Maps over the places: for each row of `weights`, the sum over the rates."""
        flat = weights.astype(np.float32) @ self.odds.reshape(len(self.odds), -1)
        return flat.reshape(*weights.shape[:-1], *self.odds.shape[1:])

    def log_rate(self, place_arcsec: complex, radius_arcsec: float) -> Spread:
        """If the satellite is near there, and there are echoes."""
        rows, columns = self.near(place_arcsec, radius_arcsec)
        shares, logs = self.odds[1:, rows, columns].sum(axis=(1, 2), dtype=float) + 1e-30, np.log(self.rates_s[1:])
        mean = float(np.average(logs, weights=shares))
        return Spread(mean, math.sqrt(np.average((logs - mean) ** 2, weights=shares)))

    def near(self, place_arcsec: complex, radius_arcsec: float) -> tuple[slice, slice]:
        cell, columns, rows, *_ = self.grid
        reach, middles = round(radius_arcsec / cell), ((place_arcsec.imag, rows), (place_arcsec.real, columns))
        row, column = (min(max(round(arcsec / cell) + size // 2, 0), size - 1) for arcsec, size in middles)
        return slice(max(row - reach, 0), row + reach + 1), slice(max(column - reach, 0), column + reach + 1)

    def peak_near(self, places: np.ndarray, place_arcsec: complex, radius_arcsec: float) -> Peak:
        rows, columns = self.near(place_arcsec, radius_arcsec)
        window = places[rows, columns].astype(float) + 1e-30
        cells, total = self.along_arcsec[columns] + 1j * self.cross_arcsec[rows, None], window.sum()
        mean = complex((window * cells).sum() / total)
        variance = (window * np.abs(cells - mean) ** 2).sum() / total / 2
        return Peak(mean, math.sqrt(variance), float(total / (places.sum() + 1e-30)))


def _bell(apart: np.ndarray, sigma: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * (apart / sigma) ** 2) / sigma


@kernel
def _count(
    odds: np.ndarray, echoes: np.ndarray, path: np.ndarray, width: float, count: float, noise: float, shape: float
) -> None:
    """A negative binomial law. Only the cells that the beam reached differ from noise alone."""
    reach = 4 * width
    left, right = max(int(path.real.min() - reach), 0), min(int(path.real.max() + reach) + 2, odds.shape[2])
    top, bottom = max(int(path.imag.min() - reach), 0), min(int(path.imag.max() + reach) + 2, odds.shape[1])
    if left >= right or top >= bottom:
        return
    logs = np.empty((len(echoes), bottom - top, right - left))
    alone = count * math.log(noise) - (count + shape) * math.log(noise + shape)
    for y in range(top, bottom):
        for x in range(left, right):
            gain = 0.0
            for place in path:
                gain += math.exp(-((x - place.real) ** 2 + (y - place.imag) ** 2) / (2 * width**2)) / len(path)
            for r in range(len(echoes)):
                mean = noise + gain * echoes[r]
                is_lit = mean > 1.002 * noise
                logs[r, y - top, x - left] = (
                    count * math.log(mean) - (count + shape) * math.log(mean + shape) if is_lit else alone
                )
    best = logs.max()
    elsewhere = max(math.exp(alone - best), _LEAST_LIKELIHOOD)
    for r in range(len(echoes)):
        for y in range(top, bottom):
            for x in range(left, right):
                if logs[r, y - top, x - left] != alone:
                    odds[r, y, x] *= max(math.exp(logs[r, y - top, x - left] - best), _LEAST_LIKELIHOOD) / elsewhere
    flat = odds.reshape(-1)
    scale = np.float32(1 / flat.sum())
    for n in range(len(flat)):
        flat[n] = max(flat[n] * scale, np.float32(1e-25))


@kernel
def _aged(
    odds: np.ndarray,
    first_rates: np.ndarray,
    first_places: np.ndarray,
    moved: float,
    changed: float,
    clouded: float,
    cleared: float,
    renewed: float,
) -> np.ndarray:
    levels, rows, columns = odds.shape
    aged, move, change = np.empty_like(odds), np.float32(moved), np.float32(changed)
    for y in range(rows):
        lit = np.zeros(columns, np.float32)
        for r in range(levels - 1, -1, -1):
            own, above, below, new = odds[r, y], odds[r, max(y - 1, 0)], odds[r, min(y + 1, rows - 1)], aged[r, y]
            weaker, stronger = odds[max(r - 1, min(r, 1)), y], odds[min(r + 1, levels - 1) * (r > 0), y]
            stays = np.float32((1 - 4 * moved - 2 * changed) - (clouded if r else cleared) - renewed)
            source, taken = (odds[0, y], cleared * first_rates[r] / (1 - first_rates[0])) if r else (lit, clouded)
            take, fresh, first = np.float32(taken), np.float32(renewed * first_rates[r]), first_places[y]
            stays = max(stays, np.float32(0))
            for x in range(columns):
                new[x] = stays * own[x] + move * (above[x] + below[x]) + change * (weaker[x] + stronger[x])
                new[x] += take * source[x] + fresh * first[x]
            for x in range(columns - 1):
                new[x] += move * own[x + 1]
            for x in range(columns - 1):
                new[x + 1] += move * own[x]
            for x in range(columns * (r > 0)):
                lit[x] += own[x]
    return aged
