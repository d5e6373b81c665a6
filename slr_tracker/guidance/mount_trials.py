"""The models of the mount that the estimate tries, each with its prior as a price in log-likelihood."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from slr_tracker.guidance.offsets import MountModel

MOST_PLAY_ARCSEC = 15.0
_PLAYS_ARCSEC = (0.0, 1.0, 2.0, 3.5, 5.5, 8.0, 10.0, 12.0, MOST_PLAY_ARCSEC)
_DELAYS_S, _LAGS_S = (0.0, 0.04, 0.09, 0.16, 0.25, 0.4, 0.65, 1.0), (0.02, 0.07, 0.2, 0.5, 1.0)
_SPEEDS_ARCSEC_S = (3.0, 6.0, 12.0, 30.0, 1e9)
_CHANGE_PRICE, _RULED_OUT = 6.0, 10.0
"""What a mount of another kind must explain better; and how much worse one must do to be ruled out."""


class Trial(NamedTuple):
    model: MountModel
    slack: complex
    price: float = 0.0

    def but(self, price: float, **changes: float) -> Trial:
        return Trial(self.model._replace(**changes), self.slack, self.price + price)

    def with_play(self, price: float, axis: complex, play_arcsec: float, slack: float | None = None) -> Trial:
        def put(pair: complex, value: float | None) -> complex:
            return pair if value is None else pair + axis * (value - (pair / axis).real)

        model = self.model._replace(play_arcsec=put(self.model.play_arcsec, play_arcsec))
        return Trial(model, put(self.slack, slack), self.price + price)


Family = Callable[[Trial], list[Trial]]


def routes(
    present: Trial, expected: MountModel, most_play_arcsec: complex, timing_too: bool
) -> list[tuple[Trial, list[Family]]]:
    """Where to start, and what to try in turn around the best so far. Play and slowness can pass for each other."""
    plays: list[Family] = [
        partial(family, axis, most_play_arcsec) for family in (_plays, _fine_plays) for axis in (1, 1j)
    ]
    fine: list[Family] = [partial(_fine_timings, share=share) for share in (0.12, 0.05, 0.015)]
    fine.insert(1, _fine_speeds)
    anew = Trial(expected, 0j)
    wide: list[tuple[Trial, list[Family]]] = [
        (anew, [*plays, _timings, *plays, *fine]),
        (anew, [_timings, _speeds, _fine_speeds, _timings, *fine, *plays]),
        (anew, [_speeds, _fine_speeds, *fine, *plays]),
    ]
    return [(present, [*plays, *fine]), *wide * timing_too]


def prior_price(model: MountModel, expected: MountModel) -> float:
    """Settings are mostly about right, and sometimes far off. Most mounts are quick, and have no play."""
    apart = ((ours - theirs) / (0.025 + 0.1 * theirs) for ours, theirs in zip(model[:2], expected[:2], strict=True))
    oddities = (model.fastest_arcsec_s < 1e6) + bool(model.play_arcsec.real) + bool(model.play_arcsec.imag)
    return sum(1.5 * math.log1p(sigmas**2 / 3) for sigmas in apart) + _CHANGE_PRICE / 2 * oddities


def _timings(best: Trial) -> list[Trial]:
    return [best.but(0, delay_s=delay_s, lag_s=lag_s) for delay_s in _DELAYS_S for lag_s in _LAGS_S]


def _speeds(best: Trial) -> list[Trial]:
    return [best.but(0, fastest_arcsec_s=speed) for speed in _SPEEDS_ARCSEC_S]


def _fine_speeds(best: Trial) -> list[Trial]:
    speed = best.model.fastest_arcsec_s
    return [best.but(0, fastest_arcsec_s=speed * share) for share in (0.7, 0.85, 0.95, 1.05, 1.2, 1.4) if speed < 1e6]


def _plays(axis: complex, most_arcsec: complex, best: Trial, price: float = 0.0) -> list[Trial]:
    plays = [play for play in _PLAYS_ARCSEC if play <= (most_arcsec / axis).real]
    return [best.with_play(price, axis, play, slack) for play in plays for slack in ((-1, 0, 1) if play else (0,))]


def _fine_plays(axis: complex, most_arcsec: complex, best: Trial, price: float = 0.0) -> list[Trial]:
    plays = [(best.model.play_arcsec / axis).real * share for share in (0.8, 0.9, 0.97, 1.03, 1.1, 1.2)]
    return [best.with_play(price, axis, play) for play in plays if 0 < play <= (most_arcsec / axis).real]


def _fine_timings(best: Trial, share: float) -> list[Trial]:
    """Delay and lag trade against each other, so the diagonal is tried too."""
    delay_s, lag_s = best.model[:2]
    step_s, ways = (
        share * (delay_s + lag_s + 0.02),
        [(sign * i, sign * j) for i, j in ((1, 0), (0, 1), (1, -1)) for sign in (1, -1)],
    )
    return [best.but(0, delay_s=max(delay_s + i * step_s, 0.0), lag_s=max(lag_s + j * step_s, 1e-3)) for i, j in ways]


def nearby(
    turn: int, present: Trial, expected: MountModel, peak_arcsec_s: float, most_play_arcsec: complex
) -> list[Trial]:
    """A few for each turn, with the present one first. `peak_arcsec_s` is the fastest that it has lately moved."""
    model, axis, (round_, kind) = present.model, (1, 1j)[turn // 4 % 2], divmod(turn, 4)
    if kind == 0:
        near = [present, *_fine_timings(present, (0.03, 0.012, 0.08)[round_ % 3])]
        return [trial.but(prior_price(trial.model, expected)) for trial in near]
    if kind == 1 and model.fastest_arcsec_s < 1.05 * peak_arcsec_s:
        return [present, *(present.but(1, fastest_arcsec_s=peak_arcsec_s * share) for share in (0.7, 0.92, 1.08, 1e3))]
    if kind == 1:
        speeds = [peak_arcsec_s * share for share in (0.2, 0.4, 0.7) if peak_arcsec_s * share > _SPEEDS_ARCSEC_S[0]]
        return [present, *(present.but(_CHANGE_PRICE, fastest_arcsec_s=speed) for speed in speeds)]
    if kind == 2:
        return [present, *_fine_plays(axis, most_play_arcsec, present, 0.5)]
    return [present, *_plays(axis, most_play_arcsec, present, _CHANGE_PRICE)]


def most_play(trials: list[Trial], costs: list[float], most_arcsec: complex) -> complex:
    """Lowered on an axis that shows none, when its whole range has been tried."""
    parts = []
    for axis in (1, 1j):
        plays, most = [(trial.model.play_arcsec / axis).real for trial in trials], (most_arcsec / axis).real
        allowed = max(
            play for play, cost in zip(plays, costs, strict=True) if cost < min(costs) + _CHANGE_PRICE + _RULED_OUT
        )
        tried_all = plays[0] == 0 < plays[-1] and not plays[costs.index(min(costs))]
        parts.append(min([most, *(play for play in _PLAYS_ARCSEC if play > allowed and tried_all)]))
    return complex(*parts)
