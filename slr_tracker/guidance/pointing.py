"""The pointing model: the mount's errors that repeat, learnt from the places where satellites were really found.

Several candidates are kept, each a Gaussian over the terms with the pass from which it counts. A new one begins with
every pass, and wins if the mount has changed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import numpy as np

from slr_tracker.guidance.orbits.ephemeris import ARCSEC_PER_RAD, Look
from slr_tracker.messages import DAY_NS
from slr_tracker.wire.message import TimeBias
from slr_tracker.wire.packing import Array

TERMS = {"azel": ("IA", "IE", "CA", "NPAE", "AN", "AW", "TF"), "radec": ("IH", "ID", "CH", "NP", "ME", "MA", "TF")}
_TERM_SIGMAS_ARCSEC, _TERM_SHARES = np.array([3.0, 10.0, 30.0]), np.array([0.3, 0.5, 0.2])
_CHANGE_CHANCE, _MOST_CANDIDATES, _AGEING_ARCSEC2_DAY = 0.01, 7, 0.3
_ORBIT_ERRORS_M, _SCATTERS_ARCSEC = np.array([5.0, 25.0, 130.0, 800.0]), np.array([1.2, 4.0, 40.0])
_USUAL_PASSES = 4 * np.outer([0.2, 0.3, 0.35, 0.15], [0.58, 0.38, 0.04]).ravel()
"""Each pass is of one kind: how far along its track a low orbit's table errs, and how much does not repeat."""
_CROSS_SHARE, _SCATTER_LASTS_S, _FIX_ARCSEC = 0.1, 200.0, 1.0
_KINDS, _MOST_RESIDUALS = len(_USUAL_PASSES), 200


class Fix(NamedTuple):
    """A confirmed pointing."""

    time_ns: int
    look: Look | None
    offset_arcsec: complex
    """That puts the beam on the satellite: with the paddle's, and without point-ahead."""
    echoes_s: float | None = None
    """The peak rate."""


class Blur(NamedTuple):
    """Gaussians along and across the track."""

    shares: np.ndarray
    centres_arcsec: np.ndarray
    along_arcsec: np.ndarray
    cross_arcsec: np.ndarray


def terms_at(look: Look) -> np.ndarray:
    return terms_for(look.axes_rad, look.zenithward)


def terms_for(axes_rad: complex, zenithward: complex) -> np.ndarray:
    """What one arcsecond of each term asks of the offset."""
    around, up = axes_rad.real, axes_rad.imag
    sin_a, cos_a, sin_u = math.sin(around), math.cos(around), math.sin(up)
    tilts = complex(sin_a * sin_u, cos_a), complex(cos_a * sin_u, -sin_a)
    return np.array([math.cos(up), 1j, 1, sin_u, *tilts, zenithward])


def _kinds(look: Look) -> tuple[np.ndarray, np.ndarray]:
    """For each kind of pass, the orbit's error in metres, and the scatter. The air drags on low orbits."""
    orbit_m = _ORBIT_ERRORS_M * min(1.5e6 / look.height_m, 1) if look.from_table else 10 * _ORBIT_ERRORS_M
    return np.repeat(orbit_m, len(_SCATTERS_ARCSEC)), np.tile(_SCATTERS_ARCSEC, len(orbit_m))


class _Fit(NamedTuple):
    """For each candidate and each kind of pass."""

    log_weights: np.ndarray
    means: np.ndarray
    covs: np.ndarray
    """Over the terms, and last the orbit's error along the track."""


@dataclass(frozen=True, eq=False)
class PointingModel:
    format: Literal[1] = 1
    axes: Literal["azel", "radec"] = "azel"
    passes: int = 0
    learnt_ns: int = 0
    shares: Annotated[np.ndarray, Array(float, None)] = field(default_factory=_TERM_SHARES.copy)
    """The likeliest first, once anything is learnt."""
    means: Annotated[np.ndarray, Array(float, None, 7)] = field(default_factory=lambda: np.zeros((3, 7)))
    covs: Annotated[np.ndarray, Array(float, None, 7, 7)] = field(
        default_factory=lambda: _TERM_SIGMAS_ARCSEC[:, None, None] ** 2 * np.eye(7)
    )
    first_passes: Annotated[np.ndarray, Array(float, None)] = field(default_factory=lambda: np.zeros(3))
    kind_counts: Annotated[np.ndarray, Array(float, _KINDS)] = field(default_factory=_USUAL_PASSES.copy)
    log_echoes: float | None = None
    """How much stronger than usual this station's echoes are."""
    fixes: Annotated[np.ndarray, Array(float, None, 9)] = field(default_factory=lambda: np.zeros((1, 9)))
    """After a row of zeros, one a pass: seconds, the axes' angles, `zenithward`, offset, and the model's then."""

    def __post_init__(self) -> None:
        arrays = self.shares, self.means, self.covs, self.first_passes
        if len(set(map(len, arrays))) > 1 or not all(
            np.isfinite(each).all() and each.size for each in (*arrays, self.fixes)
        ):
            raise ValueError("should have as many shares, means and covariances, all finite")

    def offset_arcsec(self, look: Look | None) -> complex:
        return complex(terms_at(look) @ self.means[0]) if look else 0j

    def variances(self) -> np.ndarray:
        """Of the terms, over all candidates."""
        return self.shares @ (np.einsum("ctt->ct", self.covs) + (self.means - self.means[0]) ** 2)

    def blur(self, look: Look, now_ns: int) -> Blur:
        """Around `offset_arcsec`, for a pass that has not begun."""
        shares, means, covs, _ = self._with_changes(now_ns)
        terms, (orbit_m, scatter) = terms_at(look) * look.along_and_cross(1), _kinds(look)
        along, cross = ((part @ covs @ part)[:, None] + scatter**2 for part in (terms.real, terms.imag))
        orbit = (orbit_m * ARCSEC_PER_RAD / look.range_m) ** 2
        return Blur(
            np.outer(shares, self.kind_counts / self.kind_counts.sum()).ravel(),
            np.repeat((means - means[0]) @ terms, _KINDS),
            np.sqrt(along + orbit).ravel(),
            np.sqrt(cross + _CROSS_SHARE**2 * orbit).ravel(),
        )

    def time_bias(self, fixes: Sequence[Fix]) -> TimeBias | None:
        """What the model leaves of these fixes of one pass, as far as an orbit's error can explain it."""
        if not fixes or not (look := fixes[-1].look):
            return None
        fit, ms_per_m = self._fit(fixes), 1000 * ARCSEC_PER_RAD / look.range_m / abs(look.rate_arcsec_s)
        weights, errors_m = _shares(fit.log_weights), fit.means[..., 7]
        mean_m = (weights * errors_m).sum()
        sigma_m = math.sqrt((weights * (fit.covs[..., 7, 7] + (errors_m - mean_m) ** 2)).sum())
        return TimeBias(round(float(-mean_m * ms_per_m), 3), round(sigma_m * ms_per_m, 3))

    def after(self, fixes: Sequence[Fix], log_echoes: float | None) -> PointingModel:
        """With one more pass, whose fixes all have a look."""
        fit, (time_ns, look, offset, _) = self._fit(fixes), fixes[len(fixes) // 2]
        assert look is not None
        weights = _shares(fit.log_weights)
        kept = np.argsort(-weights.sum(axis=1), kind="stable")[:_MOST_CANDIDATES]
        given = np.array([_shares(row) for row in fit.log_weights[kept]])
        means = np.einsum("ck,ckt->ct", given, fit.means[kept, :, :7])
        apart = fit.means[kept, :, :7] - means[:, None]
        covs = np.einsum("ck,ckst->cst", given, fit.covs[kept, :, :7, :7] + apart[..., None] * apart[..., None, :])
        pairs = np.array([look.axes_rad, look.zenithward, offset, self.offset_arcsec(look)])
        known = [value for value in (self.log_echoes, self.log_echoes, log_echoes) if value is not None]
        return PointingModel(
            axes=self.axes,
            passes=self.passes + 1,
            learnt_ns=time_ns,
            shares=weights.sum(axis=1)[kept] / weights[kept].sum() + 1e-12,
            means=means,
            covs=covs,
            first_passes=self._with_changes(time_ns)[3][kept],
            kind_counts=0.97 * self.kind_counts + 0.03 * _USUAL_PASSES + weights.sum(axis=0),
            log_echoes=float(np.mean(known)) if known else None,
            fixes=np.vstack([self.fixes[:1], self.fixes[1:][-_MOST_RESIDUALS:], [time_ns / 1e9, *pairs.view(float)]]),
        )

    def _with_changes(self, now_ns: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Shares, means, covariances and first passes: aged, and with the candidates for a mount that has changed."""
        if not self.passes:
            return self.shares, self.means, self.covs, self.first_passes
        covs = self.covs + _AGEING_ARCSEC2_DAY * abs(now_ns - self.learnt_ns) / DAY_NS * np.eye(7)
        return (
            np.concatenate([self.shares, _CHANGE_CHANCE * _TERM_SHARES]),
            np.concatenate([self.means, self.means[[0, 0, 0]]]),
            np.concatenate([covs, covs[0] + _TERM_SIGMAS_ARCSEC[:, None, None] ** 2 * np.eye(7)]),
            np.concatenate([self.first_passes, [self.passes] * 3]),
        )

    def _fit(self, fixes: Sequence[Fix]) -> _Fit:
        looks, times_s = [fix.look for fix in fixes if fix.look], np.array([fix.time_ns for fix in fixes]) / 1e9
        shares, term_means, term_covs, _ = self._with_changes(fixes[-1].time_ns)
        per_m = np.array([ARCSEC_PER_RAD / look.range_m / look.along_and_cross(1) for look in looks])
        effects = np.column_stack([[terms_at(look) for look in looks], per_m, 1j * _CROSS_SHARE * per_m])
        offsets = np.array([fix.offset_arcsec for fix in fixes])
        effects, offsets = (np.concatenate([each.real, each.imag]) for each in (effects, offsets))
        orbit_m, scatter = _kinds(looks[0])
        means, covs = np.zeros((len(shares), _KINDS, 9)), np.zeros((len(shares), _KINDS, 9, 9))
        means[..., :7], covs[..., :7, :7] = term_means[:, None], term_covs[:, None]
        covs[..., 7, 7] = covs[..., 8, 8] = orbit_m**2
        lasting = np.kron(np.eye(2), np.exp(-np.abs(times_s - times_s[:, None]) / _SCATTER_LASTS_S))
        noise = scatter[:, None, None] ** 2 * lasting + _FIX_ARCSEC**2 * np.eye(len(offsets))
        shown, misses = effects @ covs, (offsets - means @ effects.T)[..., None]
        spread = shown @ effects.T + noise
        solved = np.linalg.solve(spread, np.concatenate([misses, shown], axis=-1))
        gained = shown.swapaxes(-1, -2) @ solved
        evidence = -((misses * solved[..., :1]).sum(axis=(-1, -2)) + np.linalg.slogdet(spread)[1]) / 2
        return _Fit(
            np.log(np.outer(shares, self.kind_counts)) + evidence, means + gained[..., 0], covs - gained[..., 1:]
        )


def _shares(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
