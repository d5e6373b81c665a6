"""How much likelier are the pixels if a spot lies about here, than if there is only noise and clutter?

This is the only gate. A spot that one frame shows competes with the clutter of its brightness.
A fainter one is weighed by the matched filter's value and slope at the predicted place.
"""

import math
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.spot import centroid, centroid_error_px, glare, local_sky, probe, probe_grid

BLOB_SNR = 4.5
"""From here up a peak is a blob, which may be clutter."""
DEGREES = 6.0
"""Of Student's distribution of misses."""
_FLASH_VARIANCE = 1.5
"""Of the logarithm of the brightness in a flash."""
_GLARE_DOUBT, _GLARE_SLOPE = 0.5, 2.0
"""Of a neighbour's predicted glare: its error, and the slope that comes with it."""
_CLEAR_SCATTER = 1.45
"""The most that so few samples of mere noise seem to scatter."""
_FAINT_STAR_LIMIT = 6.0
"""A brighter star has a track of its own."""
_FAINT_STAR_AREA, _FAINT_STAR_SNR = 50.0, 1.5
"""Stars too faint to be blobs cover this many squared widths of sky for each blob, and add about this signal."""


class Spot(NamedTuple):
    """What is expected."""

    snr: float
    flicker: float
    flash_chance: float
    width_px: float
    excess: float
    covered: float
    """The chance that a faint star is still here from the frames before, if the track is nothing else."""
    cloud: float
    """The signal that structure in the sky gives anywhere around here, in units of the noise."""


class SpotFit(NamedTuple):
    log_ratio: float
    """If the spot shows at all."""
    share: float
    """The chance that then the measurement is of the spot, and not of something that hides it."""
    place_px: complex
    variance_px2: float
    snr: float
    widening: float
    """The share by which the spot seems wider than expected."""
    covered: float


@kernel
def cloud_around(image: np.ndarray, place_px: complex, width_px: float, excess: float) -> float:
    """From what the spot's own filter finds beside it. The median passes over stars."""
    signals = probe_grid(image, local_sky(image, place_px, width_px), place_px, width_px, 2.5 * width_px, 4)
    signals[3:6, 3:6] = 0
    seen = np.flatnonzero(signals)
    if len(seen) < signals.size // 4:
        return 0.0
    # A mere slope looks like no spot.
    rest = signals.ravel()[seen] - _slope(signals) * (seen % 9) - _slope(signals.T.copy()) * (seen // 9)
    scatter = 1.48 * np.median(np.abs(rest - np.median(rest))) / excess
    return math.sqrt(max(scatter**2 - _CLEAR_SCATTER**2, 0))


@kernel
def _slope(grid: np.ndarray) -> float:
    """For each column. Zeros are left out."""
    left, right = grid[:, :-3].flatten(), grid[:, 3:].flatten()
    steps = (right - left)[left * right != 0]
    return float(np.median(steps)) / 3 if len(steps) else 0.0


@kernel
def _dazzle(others: np.ndarray, place_px: complex, spot: Spot) -> tuple[float, float]:
    """The signal that known neighbours add here, and the noise, which grows with it."""
    added = 0.0
    for n in range(len(others)):
        added += glare(others[n], place_px, spot.width_px)
    return added * spot.excess, math.sqrt(1 + (_GLARE_DOUBT * added) ** 2 + spot.cloud**2) * spot.excess


@kernel
def _normal(miss: float, variance: float) -> float:
    return math.exp(-0.5 * miss**2 / variance) / math.sqrt(2 * math.pi * variance)


@kernel
def _among_stars(miss: float, variance: float, covered: float) -> float:
    """The density of noise to which, in the share `covered` of the frames, a faint star is added."""
    # An exponential, blurred by the noise.
    late = (miss - variance / _FAINT_STAR_SNR) / math.sqrt(2 * variance)
    with_star = math.exp(min(-miss / _FAINT_STAR_SNR + variance / (2 * _FAINT_STAR_SNR**2), 50.0)) * math.erfc(-late)
    with_star /= 2 * _FAINT_STAR_SNR
    return (1 - covered) * _normal(miss, variance) + covered * with_star + 1e-200


@kernel
def _likeliest_start(
    image: np.ndarray, sky: float, place_px: complex, variance_px2: float, spot: Spot, others: np.ndarray
) -> complex:
    """Where the prediction is wider than the spot, a climb from its middle may not arrive."""
    step_px = 1.5 * spot.width_px
    steps, best_px, best = min(round(3 * math.sqrt(variance_px2) / step_px), 6), place_px, -math.inf
    signals = probe_grid(image, sky, place_px, spot.width_px, step_px, steps)
    for j in range(-steps, steps + 1):
        for i in range(-steps, steps + 1):
            away_px = step_px * complex(i, j)
            added, noise = _dazzle(others, place_px + away_px, spot)
            snr = (signals[j + steps, i + steps] - added) / noise
            merit = min(snr, 8) - 3 * abs(math.log(max(snr, 1) / spot.snr)) - abs(away_px) ** 2 / (2 * variance_px2)
            if merit > best:
                best_px, best = place_px + away_px, merit
    return best_px


@kernel
def weigh(
    image: np.ndarray, place_px: complex, variance_px2: float, spot: Spot, others: np.ndarray, clutter: float
) -> SpotFit:
    """`others` are the footprints of the neighbours, and `clutter` counts blobs a pixel."""
    if not (0 <= place_px.real <= image.shape[1] - 1 and 0 <= place_px.imag <= image.shape[0] - 1):
        return SpotFit(-min(spot.snr**2 / 2, 10.0), 0.0, place_px, 1.0, 0.0, 0.0, 0.0)
    width_px, sky = spot.width_px, local_sky(image, place_px, spot.width_px)
    signal, slope, widening = probe(image, sky, place_px, width_px)
    near, noise = _dazzle(others, place_px, spot)
    snr, slope, usual = (signal - near) / noise, slope / noise, spot.snr * spot.excess / noise
    # A hole is no likelier with a spot in it than without, whatever Gaussian tails would say.
    snr, doubt = max(snr, -3.0), spot.flicker * usual**2
    # Something else that is bright may hide the spot, but not if this place is too dark.
    hidden = math.exp(-0.5 * min(snr - usual, 0) ** 2 / (1 + doubt))

    start_px, start_snr = place_px, snr + abs(slope)
    if variance_px2 > width_px**2 / 2 and usual > BLOB_SNR - 1:
        start_px, start_snr = _likeliest_start(image, sky, place_px, variance_px2, spot, others), BLOB_SNR
    if start_snr > BLOB_SNR - 1:
        peak_px, peak, peak_widening = centroid(image, sky, start_px, width_px)
        added, peak_noise = _dazzle(others, peak_px, spot)
        peak = (peak - added) / peak_noise
        if peak > BLOB_SNR:
            usual = spot.snr * spot.excess / peak_noise
            # A faint spot is fitted worse than the bound says, and a bright one has noise of its own.
            error_px2 = centroid_error_px(width_px, peak) ** 2 * (1 + 6 / peak**2 + peak / 100)
            error_px2 += (_GLARE_SLOPE * added / peak_noise * centroid_error_px(width_px, peak)) ** 2
            total_px2, brighter = variance_px2 + error_px2, math.log(peak / usual)
            density = (1 + abs(peak_px - place_px) ** 2 / total_px2 / DEGREES) ** (-DEGREES / 2 - 1) / total_px2
            fitting = _normal(brighter, spot.flicker + 1 / (usual * peak))
            fitting += spot.flash_chance * (_normal(brighter, _FLASH_VARIANCE) - fitting)
            # Both densities are for a pixel and a unit of signal. Sources get rarer as the square of that.
            of_noise = _normal(peak, 1.0) / (2 * math.pi * error_px2)
            of_clutter = clutter * BLOB_SNR / peak**2
            ours = density / (2 * math.pi) * fitting / peak + 1e-300
            both = ours + hidden * of_clutter
            of_clutter += (
                spot.covered * (spot.snr < _FAINT_STAR_LIMIT) * _among_stars(peak, 1.0, 1.0) / (12 * width_px**2)
            )
            wider = peak_widening / (peak * peak_noise)
            log_ratio = math.log(both / (of_noise + of_clutter))
            return SpotFit(log_ratio, ours / both, peak_px, error_px2, peak * peak_noise / spot.excess, wider, 1.0)

    likely = max((usual + doubt * snr) / (1 + doubt), 0.01)
    steeper = math.hypot(1, _GLARE_SLOPE * near / noise)
    error_px, slope = centroid_error_px(width_px, likely) * steeper, slope / steeper
    covered = min(clutter * _FAINT_STAR_AREA * width_px**2, 0.3)
    lingers = covered + (1 - covered) * spot.covered
    without = _among_stars(snr, 1.0, lingers)
    log_ratio = math.log(_among_stars(snr - usual, 1 + doubt, covered) / without)
    lingers *= _among_stars(snr, 1.0, 1.0) / without
    gain = variance_px2 / (variance_px2 + error_px**2)
    log_ratio += gain * min(abs(slope), BLOB_SNR) ** 2 / 2 + math.log(1 - gain)
    # Behind a neighbour's glare the frame says little, and that little is not the spot's own.
    share = min(3 / steeper, 1.0) ** 2 * min(2 * spot.excess / noise, 1.0) ** 2 if likely < 2 * steeper else 1.0
    # Cloud is much the same in the next frame, so a patch that passed for the spot would do so again and again.
    fresh = 1 / (1 + spot.cloud**2)
    log_ratio, share, wider = log_ratio * fresh, share * fresh, widening / (noise * likely)
    return SpotFit(
        log_ratio, share, place_px + slope * error_px, error_px**2, snr * noise / spot.excess, wider, lingers
    )
