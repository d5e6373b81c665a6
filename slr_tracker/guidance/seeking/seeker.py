"""One belief about where the satellite is, and who informs it.

The belief lies around an *origin*, an offset that moves with time: the camera's while that has the target, and else
the expected one. So with the camera it is a belief about the aim, and without it one about orbit and mount.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.pointing import Fix
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.seeking import plan, priors
from slr_tracker.guidance.seeking.belief import Belief, Peak, Spread
from slr_tracker.guidance.seeking.claim import EchoClaim
from slr_tracker.guidance.seeking.expectation import Expectation, wander_arcsec2_s
from slr_tracker.guidance.seeking.looks import Eye, Looks
from slr_tracker.guidance.seeking.situation import Situation
from slr_tracker.guidance.seeking.trail import REMEMBERED_S, Trail
from slr_tracker.messages import Basis
from slr_tracker.wire.packing import Given

_SILENT_S, _UNSEEN_S = 2.5, 0.35
_AIM_WANDER_ARCSEC2_S, _AIM_REACH_BEAMS = 0.1, 2.0
_CLOCKS_S, _UNTOLD_NOISE_S = 0.05, 3.0
"""No receiver is free of noise, so a zero has been rounded."""
_SURE, _IN_BEAMS = 0.92, 1.6
_DRIFT_LASTS_S = 60.0
_DRIFT_DOUBT_S = 5.0
"""A drift may stop or turn, and this long passes before counts show it."""
_NOWHERE = Peak(0j, math.inf, 0.0)


class Origin(StrEnum):
    EXPECTED = "expected"
    FOUND = "found"
    CAMERA = "camera"


_HAZE_S = {Origin.EXPECTED: math.inf, Origin.FOUND: 30.0, Origin.CAMERA: 8.0}
"""While the camera holds the satellite, little but the air can dim its echoes."""


@dataclass(kw_only=True)
class Seeker:
    """For one pass."""

    _offsets: Given[OffsetHistory]
    expected: Expectation
    _trail: Trail
    origin: Origin = Origin.EXPECTED
    belief: Belief | None = None
    peak: Peak = _NOWHERE
    claim: EchoClaim
    aim_arcsec: complex = 0j
    """What echoes say that the aim point lacks."""
    aim_sigma_arcsec: float = math.inf
    _drift_arcsec_s: complex = 0j
    _drifted_arcsec: complex = 0j
    """How the echoes have been moving from where they were expected, and how far that has taken the origin."""
    _looks: Looks | None = None
    _situation: Situation | None = None
    _told_until_s: float = -math.inf
    _heard_s: float = -math.inf
    _noise_s: float = 1.0
    _seen_s: float = -math.inf
    _advanced_s: float = -math.inf
    _last_fix: Fix | None = None
    _goal_arcsec: complex = 0j
    _scan: Scan | None = None
    _is_fresh: bool = True

    def __init__(self, offsets: OffsetHistory, expected: Expectation) -> None:
        self._offsets, self.expected, self._trail, self.claim = offsets, expected, Trail(offsets), EchoClaim()

    @property
    def is_listening(self) -> bool:
        return self._situation is not None and self._situation.now_s - self._heard_s < _SILENT_S

    @property
    def has_echoes(self) -> bool:
        return self.claim.is_made and self.is_listening

    @property
    def echoes_s(self) -> float | None:
        return math.exp(self._log_rate().mean) if self.has_echoes else None

    def chances(self) -> np.ndarray | None:
        """Of each of the belief's places."""
        if not self.belief:
            return None
        return self.belief.odds.sum(axis=0) * (self._looks.unseen if self._looks else np.float32(1))

    @property
    def axes(self) -> tuple[complex, complex]:
        """The offset at the belief's middle, and the direction of its first axis."""
        return self._trail.origin_arcsec, self._trail.along

    def expect(self, expected: Expectation, scan: Scan | None = None) -> None:
        """Begin again from there, unless the camera knows better."""
        self.expected, self._scan = expected, scan
        if self.origin is not Origin.CAMERA:
            self._move_origin(Origin.EXPECTED)

    def see(self, time_s: float, offset_arcsec: complex, is_measured: bool) -> None:
        """The camera's target would be on the aim point with this offset."""
        situation = self._situation
        if not situation or (self.origin is not Origin.CAMERA and not is_measured):
            return
        if self.origin is not Origin.CAMERA:
            log_rate = self._log_rate() if self.has_echoes else None
            if log_rate:
                lacking = self._trail.offset_then_arcsec(self.peak.place_arcsec, time_s) - offset_arcsec
                if abs(lacking - self.aim_arcsec) > 3 * situation.beam_arcsec:
                    # Echoes prove that the camera has something else.
                    return
                weight = 1 / (
                    1 + (self.peak.sigma_arcsec**2 + 1) / min(self.aim_sigma_arcsec, situation.beam_arcsec) ** 2
                )
                self.aim_arcsec += weight * (lacking - self.aim_arcsec)
                self.aim_sigma_arcsec = math.sqrt(weight * (self.peak.sigma_arcsec**2 + 1))
            self._trail.shift(offset_arcsec - self._trail.offset_then_arcsec(0j, time_s))
            self.origin = Origin.CAMERA
            self._seed_fine(self.aim_arcsec, self.aim_sigma_arcsec, log_rate)
        self._seen_s = situation.now_s if is_measured else self._seen_s
        self._trail.add(time_s, offset_arcsec)

    def follow(self, situation: Situation, has_target: bool) -> None:
        """Before each message."""
        elapsed_s = situation.now_s - (self._situation or situation).now_s
        self._situation, look = situation, situation.look
        self._drift_arcsec_s *= math.exp(-elapsed_s / _DRIFT_LASTS_S)
        if self.origin is Origin.FOUND and self.is_listening:
            self._drifted_arcsec += self._drift_arcsec_s * elapsed_s
        if self.origin is Origin.CAMERA:
            is_unseen = situation.now_s - self._seen_s > _UNSEEN_S + situation.ahead_s
            if is_unseen and self.has_echoes:
                self._anchor_at_peak()
            elif not has_target:
                anchor = self._fix(self._trail.origin_arcsec + self.aim_arcsec)
                self.expected = Expectation(self.expected.model, anchor, 2.0)
                self._move_origin(Origin.EXPECTED)
        if self.origin is not Origin.CAMERA:
            self._trail.along = 1 / look.along_and_cross(1) if look else 1 + 0j
            origin_arcsec = self.expected.offset_arcsec(look) + situation.shift_arcsec + self._drifted_arcsec
            self._trail.add(situation.now_s + situation.ahead_s, origin_arcsec)

    def hear(self, start_s: float, end_s: float, count: int, noise: float, now_s: float) -> str | None:
        """Returns why these shots had to be left out."""
        if end_s > now_s + _CLOCKS_S or start_s < now_s - REMEMBERED_S:
            return f"they end {abs(end_s - now_s):.2f} s {'from now' if end_s > now_s else 'ago'}; check the clocks"
        if start_s < self._told_until_s - 2e-3:
            return "they overlap those of an earlier report"
        if not (situation := self._situation):
            return None
        if start_s > self._told_until_s + _SILENT_S / 2 and self.belief:
            # While the laser rested the satellite may have gone anywhere, so it must be found again.
            self.claim.withdraw()
            self.peak, self._is_fresh = self.peak._replace(share=0.0), False
            self.digest()
        duration_s, beam_arcsec, was_listening = end_s - start_s, situation.beam_arcsec, self.is_listening
        self._told_until_s, self._heard_s = end_s, now_s
        noise = max(noise or _UNTOLD_NOISE_S * duration_s, 0.05 * duration_s)
        self._noise_s = noise * self.claim.noise_factor / duration_s
        has_begun = self.origin is Origin.EXPECTED and not was_listening
        if has_begun and self.belief and self.belief.grid != priors.wide_grid(situation, self._scan, True):
            self.belief = None
        if self.belief is None:
            if self.origin is Origin.EXPECTED:
                self._seed_wide(self._scan)
            else:
                self._seed_fine(self.aim_arcsec, self.aim_sigma_arcsec, None)
        assert self.belief is not None
        path = self._trail.path_arcsec(start_s + duration_s * (np.arange(4) + 0.5) / 4)
        is_held, expected = plan.is_held(self.peak), 0.0
        if is_held or self.claim.is_made:
            spread_arcsec2 = beam_arcsec**2 + self.peak.sigma_arcsec**2
            gain = np.exp(-(np.abs(path - self.peak.place_arcsec) ** 2) / (2 * spread_arcsec2)).mean()
            expected = float(gain) * duration_s * math.exp(self._log_rate().mean)
        self.claim.note(count, noise, expected, is_held)
        self.belief.count(path, beam_arcsec, count, self._noise_s * duration_s, duration_s, self.claim.scatter)
        self._is_fresh = False
        return None

    def digest(self) -> None:
        """What follows from the reports since the last call."""
        belief, situation = self.belief, self._situation
        if self._is_fresh or not (belief and situation):
            return
        self._is_fresh, is_camera = True, self.origin is Origin.CAMERA
        before, wander = self.peak, _AIM_WANDER_ARCSEC2_S if is_camera else wander_arcsec2_s(situation.look)
        if self.origin is Origin.FOUND:
            wander += abs(self._drift_arcsec_s) ** 2 * _DRIFT_DOUBT_S
        if situation.now_s - belief.time_s > (0.45 if self.origin is Origin.EXPECTED else 0.05):
            belief.age(situation.now_s, wander, _HAZE_S[self.origin])
        self.peak = plan.peak(belief, situation.beam_arcsec, self._noise_s, self._looks.unseen if self._looks else 1.0)
        if not self.claim.is_made:
            if self.origin is Origin.FOUND:
                self.expect(Expectation(self.expected.model, self._last_fix or self.expected.anchor, 2.0))
            return
        log_rate, place_arcsec = self._log_rate(), self.peak.place_arcsec * self._trail.along
        if self.origin is Origin.FOUND:
            pace_per_s = wander / (max(before.sigma_arcsec, self.peak.sigma_arcsec) ** 2 + 2 * wander)
            # At the pace at which the peak follows the counts. Faster, both would swing.
            self._drift_arcsec_s += pace_per_s * (place_arcsec - before.place_arcsec * self._trail.along)
        is_near_edge = abs(log_rate.mean - np.log(belief.rates_s[10])) > 5 * belief.grid.rate_step
        if is_camera:
            self.aim_arcsec, self.aim_sigma_arcsec = place_arcsec, self.peak.sigma_arcsec
            if is_near_edge or belief.grid.rate_step > 0.3:
                self._seed_fine(place_arcsec, self.peak.sigma_arcsec, log_rate)
        elif self.origin is Origin.EXPECTED or is_near_edge or abs(place_arcsec) > 2 * situation.beam_arcsec:
            self._anchor_at_peak()
        elif fix := self.fix():
            self._last_fix = fix

    def fix(self) -> Fix | None:
        """Where the satellite is now, if the camera or echoes say so."""
        if self.origin is Origin.CAMERA:
            return self._fix(self._trail.origin_arcsec + self.aim_arcsec)
        return self._fix(self._trail.offset_arcsec(self.peak.place_arcsec)) if self.has_echoes else None

    def aim_shift_arcsec(self) -> tuple[complex, Basis]:
        """With the camera: how far beside its aim point to hold the beam."""
        if not (self.belief and self._situation and self.is_listening):
            return self.aim_arcsec, Basis.CAMERA
        places = self.belief.places_arcsec * self._trail.along
        allowed = np.abs(places - self.aim_arcsec) < _AIM_REACH_BEAMS * self._situation.beam_arcsec
        place_arcsec = self._for_echoes(allowed).place_arcsec * self._trail.along
        is_near = self.has_echoes or abs(place_arcsec - self.aim_arcsec) < self._situation.beam_arcsec
        return place_arcsec, Basis.CAMERA if is_near else Basis.SEARCH

    def advance_arcsec(self, scan: Scan | None = None) -> tuple[complex, Basis] | None:
        """Without the camera. None once a scan has nothing left to try."""
        situation, settling_s = self._situation, self._offsets.model.settling_s
        assert situation is not None
        elapsed_s, self._advanced_s = min(situation.now_s - self._advanced_s, 0.25), situation.now_s
        eye = situation.camera if self.origin is Origin.EXPECTED else None
        if not scan and self._scan and self.origin is Origin.EXPECTED:
            self.expect(self.expected)
        if scan and not self.is_listening:
            eye = Eye(scan.step_arcsec / 2, max(scan.dwell_s, 0.01), 6.0)
        if not (eye or self.is_listening):
            return self._trail.origin_arcsec, Basis.MODEL
        belief = self.belief or self._seed_wide(scan)
        offsets = self._trail.origin_arcsec + belief.places_arcsec * self._trail.along
        allowed = np.abs(offsets) <= situation.limits.offset_arcsec
        if scan:
            allowed &= (abs(belief.along_arcsec) <= scan.reach_arcsec.real + 1e-6) & (
                abs(belief.cross_arcsec[:, None]) <= scan.reach_arcsec.imag + 1e-6
            )
            scan.spent_s += elapsed_s
            is_over = scan.spent_s > scan.points * (scan.dwell_s + 1)
            if is_over if self.is_listening else self._looks and self._looks.has_covered(allowed):
                return None
        choice = self._for_echoes(allowed) if self.is_listening else plan.Goal(0j, 0.0)
        if eye and self._looks and choice.finds_s < math.inf:
            choice = self._looks.choose(belief, eye, self._moves(allowed), choice, elapsed_s, settling_s)
        self._goal_arcsec = choice.place_arcsec
        is_on = self.has_echoes and self._chance_in_beam() > _SURE
        return self._trail.offset_arcsec(choice.place_arcsec), Basis.ECHOES if is_on else Basis.SEARCH

    def _chance_in_beam(self) -> float:
        """A limit or a slow mount may keep the beam from the peak, and fading echoes leave that in doubt."""
        situation, chances = self._situation, self.chances()
        assert situation and self.belief and chances is not None
        apart_arcsec = np.abs(self.belief.places_arcsec - self._trail.path_arcsec(np.array([situation.now_s]))[0])
        return float(chances[apart_arcsec < _IN_BEAMS * situation.beam_arcsec].sum() / chances.sum())

    def _for_echoes(self, allowed: np.ndarray) -> plan.Goal:
        situation, model = self._situation, self._offsets.model
        assert situation and self.belief
        if plan.is_held(self.peak) or self.claim.is_made:
            turns = situation.now_s / max(1.3, 4 * model.settling_s)
            return plan.Goal(plan.dithered_arcsec(self.peak, situation.beam_arcsec, turns), math.inf)
        since_s = max(self._told_until_s, situation.now_s - 1.5)
        untold = self._trail.path_arcsec(np.arange(since_s + 0.05, situation.now_s + situation.ahead_s, 0.1))
        unseen = self._looks.unseen if self._looks else 1.0
        return plan.for_echoes(self.belief, situation.beam_arcsec, self._noise_s, unseen, self._moves(allowed), untold)

    def _moves(self, allowed: np.ndarray) -> plan.Moves:
        assert self._situation is not None
        model, here = self._offsets.model, (self._offsets.sent_arcsec - self._trail.origin_arcsec) / self._trail.along
        goal = self._goal_arcsec if abs(self._goal_arcsec - here) > self._situation.beam_arcsec else None
        return plan.Moves(
            here, min(self._situation.limits.rate_arcsec_s, model.fastest_arcsec_s), model.lag_s, allowed, goal
        )

    def _fix(self, offset_arcsec: complex) -> Fix:
        situation = self._situation
        assert situation is not None
        return Fix(situation.now_ns, situation.look, offset_arcsec - situation.shift_arcsec, self.echoes_s)

    def _log_rate(self) -> Spread:
        assert self.belief and self._situation
        return self.belief.log_rate(self.peak.place_arcsec, 1.5 * self._situation.beam_arcsec)

    def _anchor_at_peak(self) -> None:
        log_rate, sigma_arcsec = self._log_rate(), self.peak.sigma_arcsec + 0.5 * (self.origin is Origin.CAMERA)
        moved_arcsec = self.peak.place_arcsec * self._trail.along
        self.expected = Expectation(
            self.expected.model, self._fix(self._trail.origin_arcsec + moved_arcsec), sigma_arcsec
        )
        self._trail.shift(moved_arcsec)
        self.origin, self._last_fix, self._drifted_arcsec = Origin.FOUND, None, 0j
        self._seed_fine(0j, sigma_arcsec, log_rate)

    def _move_origin(self, origin: Origin) -> None:
        self.origin, self.belief, self._looks, self.peak = origin, None, None, _NOWHERE
        self._drifted_arcsec = 0j
        self.claim.withdraw()
        if situation := self._situation:
            self._trail.shift(
                self.expected.offset_arcsec(situation.look) + situation.shift_arcsec - self._trail.origin_arcsec
            )

    def _seed_wide(self, scan: Scan | None) -> Belief:
        assert self._situation is not None
        self.belief = priors.wide(self._situation, self.expected, scan, self.is_listening)
        self._looks = Looks(self.belief)
        return self.belief

    def _seed_fine(self, centre_arcsec: complex, sigma_arcsec: float, log_rate: Spread | None) -> None:
        """Only a station that counts echoes needs a grid for it."""
        situation, self.belief, self._looks = self._situation, None, None
        assert situation is not None
        self.peak = Peak(
            centre_arcsec / self._trail.along, min(sigma_arcsec, situation.beam_arcsec), float(bool(log_rate))
        )
        if not log_rate:
            self.claim.withdraw()
        if self.is_listening:
            self.belief = priors.fine(situation, self.expected, self.peak.place_arcsec, sigma_arcsec, log_rate)
