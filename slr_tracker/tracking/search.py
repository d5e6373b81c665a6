"""Keep the few paths that might be a satellite, and weigh each again with every frame."""

import math
from dataclasses import dataclass, field

import numpy as np

from slr_tracker.detection.history import Path
from slr_tracker.detection.judge import Network, Verdict, judge_tiles
from slr_tracker.detection.stack import DEPTH_FRAMES, FASTEST_PX_PER_FRAME
from slr_tracker.imaging.tiles import cut
from slr_tracker.tracking import vetting
from slr_tracker.tracking.identity import Identity, Trace, identify, star_drifts_px
from slr_tracker.tracking.survey import Survey
from slr_tracker.tracking.view import View

FASTEST_BRIGHT_PX_PER_FRAME = 6.0
_MOST_CANDIDATES = 10
_MOST_SEEDS = _MOST_VETTED = 4
_HEAD_START = 2.0
"""Paths are taken up this far below the threshold, so that they are already fitted when they reach it."""
_JUDGE_EVERY = 4
_NOISE_ERROR = 0.035


def lock_threshold(area_px: int, width_px: float, interval_s: float, false_locks_per_hour: float) -> float:
    """The significance that Gaussian noise alone reaches at the stated rate.

    This is the expected number of maxima above t of a smooth Gaussian field in four dimensions,
    two of place and two of velocity: volume x (t³ / (2 pi)^2.5) x exp(-t² / 2).
    """
    curvature = 1 / (2 * width_px**2)
    velocities = math.pi * (FASTEST_PX_PER_FRAME * DEPTH_FRAMES) ** 2 / 12 * curvature
    # The shallower stacks double the trials, and a stack is in effect new every fourth frame.
    volume_per_hour = area_px * curvature * max(velocities, 1) * 2 * 3600 / (4 * interval_s)
    threshold = 7.0
    for _ in range(4):
        maxima = volume_per_hour * threshold**3 / (2 * math.pi) ** 2.5
        threshold = math.sqrt(2 * math.log(max(maxima / false_locks_per_hour, 1e3)))
    # The noise is itself measured, and this far out an error in it fattens the tail.
    return threshold * math.hypot(1, _NOISE_ERROR * threshold)


@dataclass
class Candidate:
    path: Path
    trace: Trace = field(default_factory=lambda: Trace(256))
    """Begins when the path first passes the threshold."""
    verdict: Verdict | None = None
    verdict_age: int = 0
    identity: Identity = Identity.UNDECIDED
    point_like: bool = False
    real: bool = False
    """Above the threshold in the newest frame, steady and point-like."""
    stands_out: bool = False
    """Neither faint stars nor the roughness of its surroundings can have made it."""
    bystander: bool = False
    """Seen at the same time as the target, so not the target."""

    @property
    def refused(self) -> bool:
        return self.verdict is not None and not self.point_like


class Search:
    def __init__(self, survey: Survey, network: Network) -> None:
        self.survey, self._network = survey, network
        self.candidates: list[Candidate] = []
        self.threshold = math.inf
        self.target_seen_s = -math.inf
        """The frames until then hold a target that has since been lost, which must not lend its light to a path."""
        self._time_s = -math.inf

    def update(self, view: View, false_locks_per_hour: float, min_score: float, target_px: np.ndarray | None) -> None:
        """Call after the survey has taken the frame. While the target is seen, at `target_px`, the stack rests."""
        survey = self.survey
        self.threshold = lock_threshold(survey.area_px, survey.width_px, view.interval_s, false_locks_per_hour)
        elapsed_s, self._time_s = view.time_s - self._time_s, view.time_s
        if len(survey.history) < 3:
            self.candidates = []
            return
        self.candidates = [self._extend(candidate, elapsed_s) for candidate in self.candidates]
        self._prune(view, target_px)
        self._take_up_blobs(elapsed_s)
        if target_px is None:
            self._take_up_proposals(view)
        self._prune(view, target_px)
        self._judge(view, min_score)

    def _fit(
        self, place_px: np.ndarray, velocity_px_s: np.ndarray, width_px: float, frames: int, bystander: bool = False
    ) -> Path:
        history = self.survey.history
        most = len(history) if bystander else max(int(np.count_nonzero(history.times_s > self.target_seen_s)), 1)
        return history.fit(place_px, velocity_px_s, width_px, frames, most, self.survey.stack.persistence)

    def _extend(self, candidate: Candidate, elapsed_s: float) -> Candidate:
        old, trace = candidate.path, candidate.trace
        expected_px = old.place_px + old.velocity_px_s * elapsed_s
        candidate.path = path = self._fit(
            expected_px, old.velocity_px_s, old.width_px, old.frames + 1, candidate.bystander
        )
        # A fit can slide on to a brighter neighbour, which must not inherit what was known of this object.
        swerve_px = math.dist(path.velocity_px_s, trace.velocity_px_s) * elapsed_s if trace else 0.0
        return (
            Candidate(path)
            if swerve_px > 1.5 or math.dist(path.place_px, expected_px) > 2 * old.width_px
            else candidate
        )

    def _is_taken(self, place_px: np.ndarray) -> bool:
        reach_px = 2 * self.survey.width_px
        return any(c.path.steady and math.dist(c.path.place_px, place_px) < reach_px for c in self.candidates)

    def _take_up_blobs(self, elapsed_s: float) -> None:
        loose, before = self.survey.loose, self.survey.loose_before
        new = (n for n in range(len(loose)) if not self._is_taken(loose.places_px[n]))
        for n, _ in zip(new, range(_MOST_SEEDS), strict=False):
            place_px, moves_px = loose.places_px[n], loose.places_px[n] - before.places_px
            distances_px = np.hypot(*moves_px.T)
            # A saturated spot is wider than the stars.
            width_px = (
                max(float(loose.width_px[n]), self.survey.width_px) if loose.snr[n] > 30 else self.survey.width_px
            )
            if len(before) and distances_px.min() < FASTEST_BRIGHT_PX_PER_FRAME:
                path = self._fit(place_px, moves_px[distances_px.argmin()] / elapsed_s, width_px, 3)
                if path.steady:
                    self.candidates.append(Candidate(path))
                    continue
            self.candidates.append(Candidate(self._fit(place_px, np.zeros(2), width_px, 6)))

    def _take_up_proposals(self, view: View) -> None:
        survey, stars_px_s = self.survey, self.survey.field.velocity_px_s
        taken = 0
        for proposal in survey.stack.propose(self.threshold - _HEAD_START - 0.5, 3 * _MOST_SEEDS):
            place_px = proposal.place_px + survey.history.mounts_px[0]
            if survey.field.fresh and stars_px_s is not None:
                span_s = proposal.frames * view.interval_s
                if math.dist(proposal.velocity_px_s, stars_px_s) < 4 / span_s < 0.5 * math.hypot(*stars_px_s):
                    continue
            if taken < _MOST_SEEDS and not self._is_taken(place_px):
                taken += 1
                path = self._fit(place_px, proposal.velocity_px_s, survey.width_px, proposal.frames)
                self.candidates.append(Candidate(path))

    def _prune(self, view: View, target_px: np.ndarray | None) -> None:
        """Keep the best path at each place, and no more than can be weighed in time."""
        kept: list[Candidate] = []
        reach_px = 1.5 * self.survey.width_px
        for candidate in sorted(
            self.candidates, key=lambda c: (not c.path.steady, c.refused, not c.trace, -c.path.significance)
        ):
            path = candidate.path
            at_target = target_px is not None and not candidate.bystander and math.dist(path.place_px, target_px) < 5
            if (
                path.significance > self.threshold - _HEAD_START
                and math.hypot(*path.velocity_px_s) * view.interval_s < 1.3 * FASTEST_BRIGHT_PX_PER_FRAME
                and not at_target
                and all(math.dist(path.place_px, other.path.place_px) > reach_px for other in kept)
            ):
                kept.append(candidate)
        self.candidates = kept[:_MOST_CANDIDATES]

    def _judge(self, view: View, min_score: float) -> None:
        history, due = self.survey.history, []
        for candidate in self.candidates:
            path, candidate.real = candidate.path, False
            candidate.verdict_age += 1
            if not (path.steady and path.significance > self.threshold):
                continue
            if not candidate.trace:
                age_s = history.ages_s[path.frames - 1]
                candidate.trace.add(view.time_s - age_s, path.place_px - path.velocity_px_s * age_s, path.error_px)
            candidate.trace.add(view.time_s, path.place_px, path.error_px)
            candidate.identity, candidate.real = identify(candidate.trace, self.survey.field, view), True
            if candidate.identity is not Identity.STAR and (
                not candidate.verdict or candidate.verdict_age >= _JUDGE_EVERY
            ):
                due.append(candidate)
        self._vet(sorted(due, key=lambda c: (c.refused, -c.verdict_age))[:_MOST_VETTED], view, min_score)
        for candidate in self.candidates:
            candidate.real &= candidate.point_like
        self._find_faint_stars(view)
        self.candidates = [c for c in self.candidates if c.identity is not Identity.STAR or c.bystander]

    def _vet(self, due: list[Candidate], view: View, min_score: float) -> None:
        """Show the network each one's stacked tile, and make the checks that it cannot."""
        survey, history, side_px = self.survey, self.survey.history, self._network.tile_px
        places = (history.places_px(c.path.place_px, c.path.velocity_px_s)[: c.path.frames] for c in due)
        stacks = [history.stacked_halves(where, vetting.TILE_PX) for where in places]
        tiles = [halves.sum(axis=0) for halves in stacks]
        middles = [cut(tile, vetting.TILE_PX / 2, vetting.TILE_PX / 2, side_px)[0] for tile in tiles]
        drifts_px = star_drifts_px(survey.field, view, history.times_s, view.time_s) if due else None
        for candidate, halves, tile, verdict in zip(
            due, stacks, tiles, judge_tiles(self._network, middles), strict=True
        ):
            path, candidate.verdict, candidate.verdict_age = candidate.path, verdict, 0
            # To steer on something takes more than to list it.
            candidate.point_like = verdict.is_point(math.cbrt(min_score)) and vetting.has_optical_shape(
                path, tile, survey
            )
            needed = self.threshold * max(vetting.local_roughness(halves, path.width_px) / path.roughness, 1)
            traced = len(candidate.trace) > 2 * path.frames
            candidate.stands_out = (
                candidate.point_like
                and path.significance > needed
                and vetting.is_within_reach(path, view.interval_s)
                and (traced or vetting.is_one_object(path, view.interval_s))
                and vetting.stands_alone(path, survey, drifts_px, needed, traced)
            )
            if verdict.is_point(min_score) and not candidate.stands_out and candidate.identity is Identity.SATELLITE:
                # A near miss is asked again with the next frame.
                candidate.verdict_age = _JUDGE_EVERY * (len(candidate.trace) < 12)

    def _find_faint_stars(self, view: View) -> None:
        """Two points that drift together are stars, though no single frame shows them."""
        for candidate in self.candidates:
            speed_px_s = math.hypot(*candidate.path.velocity_px_s)
            moves = candidate.real and candidate.trace.speed_range_px_s()[0] > 0.3 * speed_px_s
            if moves and not self.survey.field.fresh and (other := self.companion(candidate, view)):
                self.survey.field.suggest((candidate.trace.velocity_px_s + other.path.velocity_px_s) / 2)
                return

    def companion(self, candidate: Candidate, view: View) -> Candidate | None:
        """Another point, or nearly one, that may be moving just as this one does."""
        path, trace = candidate.path, candidate.trace
        own_doubt_px_s = math.hypot(trace.error_px, 0.3) / (trace.span_s[1] - trace.span_s[0])
        for other in self.candidates:
            likely = other.real or (
                not other.verdict and other.path.steady and other.path.significance > self.threshold - 1
            )
            if likely and math.dist(other.path.place_px, path.place_px) > 4 * path.width_px:
                doubt_px_s = math.hypot(
                    own_doubt_px_s, 1.5 * other.path.error_px / (other.path.frames * view.interval_s)
                )
                if math.dist(trace.velocity_px_s, other.path.velocity_px_s) < 2.5 * doubt_px_s:
                    return other
        return None
