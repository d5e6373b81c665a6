"""From the commands sent and the places seen, find scale, angle, mirroring, delay and lag."""

import cmath
import itertools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from slr_tracker.guidance.offsets import MountModel, OffsetHistory
from slr_tracker.guidance.optics import Scale
from slr_tracker.wire.packing import Array

_MEMORY = 44
"""The target's own disturbance is whitened by predicting each residual from this many before it."""
_DELAYS_S = (0.0, 0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4)
_LAGS_S = (0.03, 0.15)


class Response(NamedTuple):
    px_per_arcsec: Annotated[np.ndarray, Array(float, 2, 2)]
    """(2, 2): how far the target moves against an offset."""
    error_px_per_arcsec: float
    delay_s: float
    lag_s: float
    residuals_px: Annotated[np.ndarray, Array(float, None, 2)]
    """(frames, 2), with the target's own disturbance taken out."""

    @property
    def scale(self) -> Scale:
        return Scale.from_matrix(np.linalg.inv(self.px_per_arcsec).tolist())

    @property
    def relative_error(self) -> float:
        return self.error_px_per_arcsec / max(float(np.linalg.svd(self.px_per_arcsec)[1][-1]), 1e-12)

    def summary(self) -> dict[str, Any]:
        scale = self.scale
        mirrored = scale.determinant < 0
        return {
            "scale_arcsec_px": round(scale.arcsec_per_px, 5),
            "angle_deg": round(math.degrees(cmath.phase(scale.per_x + scale.per_y * (1j if mirrored else -1j))), 3),
            "mirrored": mirrored,
            "delay_s": round(self.delay_s, 4),
            "lag_s": round(self.lag_s, 4),
            "error_percent": round(100 * self.relative_error, 3),
            "residual_rms_px": self.residuals_px.std(axis=0).round(3).tolist(),
            "residual_largest_px": round(float(np.abs(self.residuals_px).max()), 3),
            "frames": len(self.residuals_px),
        }


def fit_response(sent: OffsetHistory, seen: np.ndarray, refine: bool) -> Response:
    """`seen` has rows of mid-exposure time, exposure, x, y and how far the field had turned, in degrees."""
    time_s, exposure_s, places_px = seen[:, 0], float(np.median(seen[:, 1])), seen[:, 2:4]
    unturn = np.exp(-1j * np.radians(seen[:, 4]))
    trend = np.vander((time_s - time_s.mean()) / np.ptp(time_s), 3)

    def attempt(delay_s: float, lag_s: float, whitener: np.ndarray) -> tuple[float, Response, np.ndarray]:
        applied = sent.means_arcsec(time_s, exposure_s, MountModel(float(delay_s), float(lag_s))) * unturn
        terms = np.column_stack([-applied.real, -applied.imag, trend])
        white_terms, white_px = _filtered(terms, whitener), _filtered(places_px, whitener)
        solution = np.linalg.lstsq(white_terms, white_px)[0]
        residuals_px = white_px - white_terms @ solution
        variance = float((residuals_px**2).mean()) * len(white_px) / max(len(white_px) - 7, 1)
        error = math.sqrt(variance * np.linalg.pinv(white_terms.T @ white_terms).diagonal()[:2].max())
        return variance, Response(solution[:2].T, error, delay_s, lag_s, residuals_px), places_px - terms @ solution

    whitener = np.array([1.0, -0.8])
    best = min((attempt(*timing, whitener) for timing in itertools.product(_DELAYS_S, _LAGS_S)), key=lambda a: a[0])
    for step_s in (0.04, 0.02, 0.01, 0.005, 0.002, 0.001) if refine else ():
        # A passing star spoils a frame now and then.
        spoilt_px = _spoilt_px(best[2])
        places_px, whitener = places_px - spoilt_px, _whitener(best[2] - spoilt_px)
        best = attempt(best[1].delay_s, best[1].lag_s, whitener)
        for _ in range(6):
            delay_s, lag_s = best[1].delay_s, best[1].lag_s
            # Delay and lag trade against each other, so the diagonal is tried too.
            moves = ((sign * i * step_s, sign * j * step_s) for i, j in ((1, 0), (0, 1), (1, -1)) for sign in (1, -1))
            tried = (attempt(max(delay_s + i, 0), max(lag_s + j, 1e-3), whitener) for i, j in moves)
            better = next((result for result in tried if result[0] < best[0]), None)
            if better is None:
                break
            best = better
    return best[1]


def _filtered(columns: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(columns, len(taps), axis=0) @ taps[::-1]


def _spoilt_px(residuals_px: np.ndarray) -> np.ndarray:
    """For frames that lie far from the median of their neighbours, by how much; 0 for the rest."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(residuals_px, ((3, 3), (0, 0)), "edge"), 7, axis=0)
    apart_px = residuals_px - np.median(around, axis=2)
    return apart_px * (np.abs(apart_px) > 4 * np.quantile(np.abs(apart_px), 0.8))


def _whitener(residuals_px: np.ndarray) -> np.ndarray:
    order = min(_MEMORY, len(residuals_px) // 10 + 1)
    windows = np.lib.stride_tricks.sliding_window_view(residuals_px, order + 1, axis=0).reshape(-1, order + 1)[:, ::-1]
    return np.concatenate([[1.0], -np.linalg.lstsq(windows[:, 1:], windows[:, 0])[0]])
