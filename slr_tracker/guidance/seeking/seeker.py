"""One belief about where the satellite is, and who informs it.

The belief lies around an *origin*, an offset that moves with time: the camera's while that has the target, and else
the expected one. So with the camera it is a belief about the aim, and without it one about orbit and mount.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from slr_tracker.guidance.limits import Limits
from slr_tracker.guidance.offsets import OffsetHistory
from slr_tracker.guidance.orbits.ephemeris import Look
from slr_tracker.guidance.pointing import Blur, Fix
from slr_tracker.guidance.scan import Scan
from slr_tracker.guidance.seeking import plan
from slr_tracker.guidance.seeking.belief import Belief, Grid, Peak, Spread
from slr_tracker.guidance.seeking.claim import EchoClaim
from slr_tracker.guidance.seeking.expectation import Expectation, mixed, round_blur, wander_arcsec2_s
from slr_tracker.guidance.seeking.looks import Eye, Looks
from slr_tracker.messages import Basis
from slr_tracker.wire.packing import Given

_SILENT_S, _REMEMBERED_S, _UNSEEN_S = 2.5, 6.0, 0.35
_AIM_WANDER_ARCSEC2_S, _AIM_REACH_BEAMS = 0.1, 2.0
_CLOCKS_S, _UNTOLD_NOISE_S = 0.05, 3.0
"""No receiver is free of noise, so a zero has been rounded."""
_NOWHERE = Peak(0j, math.inf, 0.0)


class Origin(StrEnum):
    EXPECTED = "expected"
    FOUND = "found"
    CAMERA = "camera"


class Situation(NamedTuple):
    now_s: float
    now_ns: int
    look: Look | None
    """For `ahead_s` from now, when the mount will have obeyed."""
    ahead_s: float
    shift_arcsec: complex
    """From a fix's offset to ours: point-ahead, less the paddle."""
    beam_arcsec: float
    """The standard deviation of its profile."""
    limits: Limits
    camera: Eye | None
    """If it could show the satellite."""


@dataclass
class Seeker:
    """For one pass."""

    _offsets: Given[OffsetHistory]
    expected: Expectation
    origin: Origin = Origin.EXPECTED
    belief: Belief | None = None
    peak: Peak = _NOWHERE
    claim: EchoClaim = field(default_factory=EchoClaim)
    aim_arcsec: complex = 0j
    """What echoes say that the aim point lacks."""
    aim_sigma_arcsec: float = math.inf
    _looks: Looks | None = None
    _origins: list[tuple[float, complex]] = field(default_factory=list)
    """Time, and the origin as the motors would have to hold it."""
    _origin_arcsec: complex = 0j
    _along: complex = 1 + 0j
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

    @property
    def is_listening(self) -> bool:
        return self._situation is not None and self._situation.now_s - self._heard_s < _SILENT_S

    @property
    def has_echoes(self) -> bool:
        return self.claim.is_made and self.is_listening

    @property
    def echoes_s(self) -> float | None:
        return math.exp(self._log_rate().mean) if self.has_echoes else None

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
                lacking = self._beam_arcsec(self.peak.place_arcsec, time_s) - offset_arcsec
                if abs(lacking - self.aim_arcsec) > 3 * situation.beam_arcsec:
                    # Echoes prove that the camera has something else.
                    return
                weight = 1 / (
                    1 + (self.peak.sigma_arcsec**2 + 1) / min(self.aim_sigma_arcsec, situation.beam_arcsec) ** 2
                )
                self.aim_arcsec += weight * (lacking - self.aim_arcsec)
                self.aim_sigma_arcsec = math.sqrt(weight * (self.peak.sigma_arcsec**2 + 1))
            self._rebase(offset_arcsec - self._beam_arcsec(0j, time_s))
            self.origin, self._origins = Origin.CAMERA, [each for each in self._origins if each[0] < time_s]
            self._seed_fine(self.aim_arcsec, self.aim_sigma_arcsec, log_rate)
        self._seen_s = situation.now_s if is_measured else self._seen_s
        self._remember(time_s, offset_arcsec)

    def follow(self, situation: Situation, has_target: bool) -> None:
        """Before each message."""
        self._situation, look = situation, situation.look
        if self.origin is Origin.CAMERA:
            is_unseen = situation.now_s - self._seen_s > _UNSEEN_S + situation.ahead_s
            if is_unseen and self.has_echoes:
                self._anchor_at_peak()
            elif not has_target:
                anchor = self._fix(self._origin_arcsec + self.aim_arcsec)
                self.expected = Expectation(self.expected.model, anchor, 2.0)
                self._move_origin(Origin.EXPECTED)
        if self.origin is not Origin.CAMERA:
            self._along = 1 / look.along_and_cross(1) if look else 1 + 0j
            self._remember(
                situation.now_s + situation.ahead_s, self.expected.offset_arcsec(look) + situation.shift_arcsec
            )

    def hear(self, start_s: float, end_s: float, count: int, noise: float, now_s: float) -> str | None:
        """Returns why these shots had to be left out."""
        if end_s > now_s + _CLOCKS_S or start_s < now_s - _REMEMBERED_S:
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
        self._told_until_s, self._heard_s, noise = (
            end_s,
            now_s,
            max(noise or _UNTOLD_NOISE_S * duration_s, 0.05 * duration_s),
        )
        self._noise_s = noise * self.claim.noise_factor / duration_s
        if (
            self.origin is Origin.EXPECTED
            and not was_listening
            and self.belief
            and self.belief.grid != self._wide_grid(self._scan)
        ):
            self.belief = None
        if self.belief is None:
            if self.origin is Origin.EXPECTED:
                self._seed_wide(self._scan)
            else:
                self._seed_fine(self.aim_arcsec, self.aim_sigma_arcsec, None)
        assert self.belief is not None
        path = self._path_arcsec(start_s + duration_s * (np.arange(4) + 0.5) / 4)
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
        if situation.now_s - belief.time_s > (0.45 if self.origin is Origin.EXPECTED else 0.05):
            belief.age(situation.now_s, _AIM_WANDER_ARCSEC2_S if is_camera else wander_arcsec2_s(situation.look))
        self.peak = plan.peak(belief, situation.beam_arcsec, self._noise_s, self._looks.unseen if self._looks else 1.0)
        if not self.claim.is_made:
            if self.origin is Origin.FOUND:
                self.expect(Expectation(self.expected.model, self._last_fix or self.expected.anchor, 2.0))
            return
        log_rate, place_arcsec = self._log_rate(), self.peak.place_arcsec * self._along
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
            return self._fix(self._origin_arcsec + self.aim_arcsec)
        return self._fix(self._origin_arcsec + self.peak.place_arcsec * self._along) if self.has_echoes else None

    def aim_shift_arcsec(self) -> tuple[complex, Basis]:
        """With the camera: how far beside its aim point to hold the beam."""
        if not (self.belief and self._situation and self.is_listening):
            return self.aim_arcsec, Basis.CAMERA
        places = (self.belief.along_arcsec + 1j * self.belief.cross_arcsec[:, None]) * self._along
        allowed = np.abs(places - self.aim_arcsec) < _AIM_REACH_BEAMS * self._situation.beam_arcsec
        place_arcsec = self._for_echoes(allowed).place_arcsec * self._along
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
            return self._origin_arcsec, Basis.MODEL
        belief = self.belief or self._seed_wide(scan)
        offsets = self._origin_arcsec + (belief.along_arcsec + 1j * belief.cross_arcsec[:, None]) * self._along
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
            looks, goal = self._looks, self._looks.goal_arcsec
            apart = abs(self._origin_arcsec + (goal or 0) * self._along - self._offsets.sent_arcsec)
            looks.advance(
                belief,
                eye,
                apart < eye.radius_arcsec / 2 + 2 or not allowed[belief.near(goal or 0j, 0)].all(),
                elapsed_s,
            )
            if (
                looks.goal_arcsec is None
                and (look := looks.choose(belief, eye, self._moves(allowed))).finds_s >= choice.finds_s
            ):
                looks.begin(belief, eye, look.place_arcsec, settling_s)
            choice = choice if looks.goal_arcsec is None else plan.Goal(looks.goal_arcsec, 0.0)
        self._goal_arcsec = choice.place_arcsec
        # A limit or a slow mount may keep the beam from the peak.
        apart_arcsec = abs(self._path_arcsec(np.array([situation.now_s]))[0] - self.peak.place_arcsec)
        is_on = self.has_echoes and apart_arcsec < 1.5 * situation.beam_arcsec
        return self._origin_arcsec + choice.place_arcsec * self._along, Basis.ECHOES if is_on else Basis.SEARCH

    def _for_echoes(self, allowed: np.ndarray) -> plan.Goal:
        situation, model = self._situation, self._offsets.model
        assert situation and self.belief
        if plan.is_held(self.peak) or self.claim.is_made:
            turns = situation.now_s / max(1.3, 4 * model.settling_s)
            return plan.Goal(plan.dithered_arcsec(self.peak, situation.beam_arcsec, turns), math.inf)
        since_s = max(self._told_until_s, situation.now_s - 1.5)
        untold = self._path_arcsec(np.arange(since_s + 0.05, situation.now_s + situation.ahead_s, 0.1))
        unseen = self._looks.unseen if self._looks else 1.0
        return plan.for_echoes(self.belief, situation.beam_arcsec, self._noise_s, unseen, self._moves(allowed), untold)

    def _moves(self, allowed: np.ndarray) -> plan.Moves:
        assert self._situation is not None
        model, here = self._offsets.model, (self._offsets.sent_arcsec - self._origin_arcsec) / self._along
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
        moved_arcsec = self.peak.place_arcsec * self._along
        self.expected = Expectation(self.expected.model, self._fix(self._origin_arcsec + moved_arcsec), sigma_arcsec)
        self._rebase(moved_arcsec)
        self.origin, self._last_fix = Origin.FOUND, None
        self._seed_fine(0j, sigma_arcsec, log_rate)

    def _move_origin(self, origin: Origin) -> None:
        self.origin, self.belief, self._looks, self.peak = origin, None, None, _NOWHERE
        self.claim.withdraw()
        if situation := self._situation:
            self._rebase(self.expected.offset_arcsec(situation.look) + situation.shift_arcsec - self._origin_arcsec)

    def _rebase(self, moved_arcsec: complex) -> None:
        """Reports that are still on their way count against the new origin."""
        self._origins = [(time_s, origin + moved_arcsec) for time_s, origin in self._origins]
        self._origin_arcsec += moved_arcsec

    def _remember(self, time_s: float, origin_arcsec: complex) -> None:
        slack_arcsec = self._offsets.tube_arcsec(time_s) - self._offsets.motor_arcsec(time_s)
        kept = [each for each in self._origins if time_s - _REMEMBERED_S < each[0] < time_s - 0.04]
        self._origins, self._origin_arcsec = [*kept, (time_s, origin_arcsec - slack_arcsec)], origin_arcsec

    def _beam_arcsec(self, place_arcsec: complex, time_s: float) -> complex:
        return complex(self._origins_at(np.array([time_s]))[0]) + place_arcsec * self._along

    def _origins_at(self, times_s: np.ndarray) -> np.ndarray:
        known = np.array(self._origins or [(0, self._origin_arcsec)])
        return np.interp(times_s, known[:, 0].real, known[:, 1])

    def _path_arcsec(self, times_s: np.ndarray) -> np.ndarray:
        """Where the beam was, in the belief's places."""
        motors = np.array([self._offsets.motor_arcsec(time_s) for time_s in times_s.tolist()], complex)
        return (motors - self._origins_at(times_s)) / self._along

    def _wide_grid(self, scan: Scan | None) -> Grid:
        assert self._situation is not None
        reach_arcsec = min(self._situation.limits.offset_arcsec, abs(scan.reach_arcsec) if scan else math.inf)
        if self.is_listening:
            cell_arcsec = 0.9 * self._situation.beam_arcsec
        else:
            cell_arcsec = max(reach_arcsec / 64, scan.step_arcsec if scan else 0.0, 0.05)
        cells = 2 * math.ceil(reach_arcsec / cell_arcsec) + 1
        return Grid(cell_arcsec, min(cells + 8, 129), min(cells + 8, 81 if self.is_listening else 129), 0.45, 0.3)

    def _seed_wide(self, scan: Scan | None) -> Belief:
        situation = self._situation
        assert situation is not None
        blur, log_rate = self.expected.blur(situation.look, situation.now_ns), self.expected.log_rate(situation.look)
        if scan:
            area = np.array([[1], [0], [scan.reach_arcsec.real / 2], [scan.reach_arcsec.imag / 2]])
            blur = mixed(blur, Blur(*area), 0.5)
        cloudy = self.expected.cloudy(situation.now_ns)
        self.belief = Belief(self._wide_grid(scan), blur, log_rate, situation.now_s, cloudy)
        self._looks = Looks(self.belief)
        return self.belief

    def _seed_fine(self, centre_arcsec: complex, sigma_arcsec: float, log_rate: Spread | None) -> None:
        """Only for a station that counts echoes. Without `log_rate` none have been found yet."""
        situation, self.belief, self._looks = self._situation, None, None
        assert situation is not None
        self.peak = Peak(centre_arcsec / self._along, min(sigma_arcsec, situation.beam_arcsec), float(bool(log_rate)))
        if not log_rate:
            self.claim.withdraw()
        if not self.is_listening:
            return
        beam, astray = situation.beam_arcsec, 0.02 if log_rate else 0.1 if sigma_arcsec < math.inf else 0.4
        blur = round_blur((1 - astray, min(sigma_arcsec, 0.5 * beam)), (astray, 1.8 * beam))
        blur = Blur(blur.shares, blur.centres_arcsec + self.peak.place_arcsec, *blur[2:])
        grid = Grid(0.33 * beam, 37, 37, 0.2 if log_rate else 0.45, 0.15 if log_rate else 0.25)
        log_rate = log_rate and Spread(log_rate.mean, max(log_rate.sigma, 0.3))
        self.belief = Belief(grid, blur, log_rate or self.expected.log_rate(situation.look), situation.now_s)
