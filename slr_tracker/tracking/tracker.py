"""Searching, locked or coasting: the state machine that joins survey, search and lock."""

import math
from typing import NamedTuple

import numpy as np

from slr_tracker.config.settings import Settings
from slr_tracker.detection.blobs import Blobs
from slr_tracker.detection.footprints import footprints
from slr_tracker.detection.judge import Network
from slr_tracker.imaging.banding import remove_banding
from slr_tracker.imaging.corrections import SensorCorrections
from slr_tracker.imaging.spikes import mend, mend_spikes
from slr_tracker.imaging.whiten import whiten
from slr_tracker.messages import Obstacle, Reason, State, Target
from slr_tracker.tracking.choice import NO_TARGET, REACH_PX, Choice, Mark
from slr_tracker.tracking.identity import Identity, identify, still_speed_px_s
from slr_tracker.tracking.lock import NEIGHBOURHOOD_PX, Lock, Neighbourhood
from slr_tracker.tracking.motion import MotionFilter
from slr_tracker.tracking.search import Candidate, Search
from slr_tracker.tracking.survey import Survey
from slr_tracker.tracking.view import View, window_around

_SURROUNDINGS_PX = 640
"""While there is a lock, a larger frame is surveyed only this far around it, so that the next frame never waits."""
_SURVEY_EVERY_S = 0.035
_YOUNG_FRAMES, _YOUNG_COAST_FRAMES = 8, 8
_SATURATED = Obstacle(Reason.SATURATED, "the sky saturates the camera; shorten the exposure or lower the gain")
_FROZEN = Obstacle(Reason.FROZEN, "the camera repeats one picture")


class Track(NamedTuple):
    state: State
    target: Target | None
    obstacle: Obstacle | None
    jump_px: float = 0.0
    """How far from its predicted place the target was found again."""


class Tracker:
    """For frames of one size."""

    def __init__(self, shape: tuple[int, ...], settings: Settings, network: Network, sensor: SensorCorrections) -> None:
        self.shape, self.settings, self._network, self._sensor = shape, settings, network, sensor
        self._whole = Survey((slice(0, shape[0]), slice(0, shape[1])), network, sensor)
        self.search = Search(self._whole, network)
        self.choice = Choice()
        self.lock: Lock | None = None
        self.view: View | None = None
        self._surveyed = True

    def restart(self) -> None:
        """Forget the target and the sky, but not the camera."""
        self._whole.restart()
        self.search, self.lock, self._surveyed = Search(self._whole, self._network), None, True

    def step(self, view: View) -> Track:
        previous, self.view = self.view, view
        frozen = previous is not None and _same_picture(view.pixels, previous.pixels)
        self._surveyed = frozen
        if self.lock and view.time_s - self.lock.seen_s > self._coast_s(self.lock, view):
            self._drop()
        target, obstacle = None, _FROZEN if frozen else None
        if self.lock:
            target = self._follow(self.lock, view, look=not frozen)
        coasting_on, coasted_to, jump_px = self.lock, target, 0.0
        if not frozen and not (self.lock and (self.lock.seen or self.lock.sure or view.stepping)):
            self._survey(view)
            if self.search.survey.saturated:
                obstacle = _SATURATED
            elif isinstance(found := self._find(view), Obstacle):
                obstacle = None if self.lock else found
            else:
                target = self._follow(self._adopt(found, view), view, look=True)
                if coasted_to and self.lock is not coasting_on:
                    jump_px = math.hypot(target.x - coasted_to.x, target.y - coasted_to.y)
        if self.lock is None:
            return Track(State.SEARCHING, None, obstacle or NO_TARGET)
        return Track(State.LOCKED if self.lock.sure else State.COASTING, target, obstacle, jump_px)

    def _coast_s(self, lock: Lock, view: View) -> float:
        """A target seen in only a few frames has too rough a velocity to be predicted for long."""
        longest_s = _YOUNG_COAST_FRAMES * view.interval_s if len(lock.motion) < _YOUNG_FRAMES else math.inf
        return max(min(self.settings.tracking.coast_s, longest_s), 2.5 * view.interval_s)

    def catch_up(self) -> bool:
        """The work on the newest frame that can wait until its message has gone. False if none was due."""
        view, lock = self.view, self.lock
        if not view or not lock or self._surveyed or view.time_s - self.search.survey.time_s < _SURVEY_EVERY_S:
            return False
        lock.learn()
        self._survey(view)
        survey = self.search.survey
        lock.recheck(survey.history, self.settings.detector.min_score)
        place_px, variance_px2 = lock.motion.predict(view.time_s)
        lock.trace.add(view.time_s, place_px, math.sqrt(variance_px2))
        for candidate in self.choice.allowed(self.search, view.time_s):
            candidate.bystander |= lock.seen and math.dist(candidate.path.place_px, place_px) > 4 * lock.width_px
        if self.choice.picked:
            self.choice.picked = self._mark(lock, view)
        elif (
            len(lock.trace) > 2 and not view.moves_blindly and identify(lock.trace, survey.field, view) is Identity.STAR
        ):
            self._drop()
        return True

    def pick(self, x: float, y: float) -> None:
        """Follow the object at this pixel of the newest frame, and no other."""
        mark, is_target = self._mark_at(x, y)
        self.choice.picked = mark
        self.choice.rejected = [
            m for m in self.choice.rejected if math.dist(m.place_at(mark.time_s), mark.place_px) > REACH_PX
        ]
        if not is_target:
            self._drop()
            self.search.survey.field.forget(mark.place_px, REACH_PX / 2)

    def reject(self, x: float, y: float) -> None:
        """Never follow the object at this pixel of the newest frame."""
        mark, is_target = self._mark_at(x, y)
        self.choice.rejected = [*self.choice.rejected[-99:], mark]
        if is_target:
            self.choice.picked = None
            self._drop()

    def _mark_at(self, x: float, y: float) -> tuple[Mark, bool]:
        """The known object nearest to a pixel, and whether that is the target."""
        view, survey = self.view, self.search.survey
        assert view is not None
        still = np.zeros(2)
        drift = still if survey.field.velocity_px_s is None else survey.field.velocity_px_s
        marks = [Mark(c.path.place_px, c.path.velocity_px_s, survey.time_s) for c in self.search.candidates if c.real]
        marks += [Mark(place_px, drift, survey.time_s) for place_px in survey.blobs.places_px[survey.is_star]]
        marks += [self._mark(self.lock, view)] if self.lock else []
        place_px = view.mount_px + (x, y)
        distances_px = [math.dist(mark.place_at(view.time_s), place_px) for mark in marks]
        if min(distances_px, default=math.inf) > REACH_PX:
            return Mark(place_px, still, view.time_s), False
        nearest = int(np.argmin(distances_px))
        return marks[nearest], self.lock is not None and nearest == len(marks) - 1

    @staticmethod
    def _mark(lock: Lock, view: View) -> Mark:
        velocity_px_s = lock.motion.velocity_px_s(view.time_s, 10 * view.interval_s)
        return Mark(lock.motion.predict(view.time_s)[0], velocity_px_s, view.time_s)

    def _follow(self, lock: Lock, view: View, look: bool) -> Target:
        x, y = (lock.expected(view)[0] - view.mount_px).tolist()
        near = None
        if look and (lock.presence.traceable or view.stepping) and 0 <= x < self.shape[1] and 0 <= y < self.shape[0]:
            window = window_around(self.shape, x, y, NEIGHBOURHOOD_PX)
            image = whiten(self._sensor.apply(view.pixels, window)).image
            remove_banding(image)
            for survey in dict.fromkeys((self._whole, self.search.survey)):
                mend(image, survey.defects_in(window))
            mend_spikes(image, lock.width_px)
            origin_px = view.mount_px + (window[1].start, window[0].start)
            # Blind steps make the stars' places unknown, and the target's own old places look like others.
            others = self._others(view.time_s)[: 0 if view.stepping else None]
            near = Neighbourhood(image, origin_px, self.search.survey.excess, others)
        return lock.follow(view, near, self.settings.detector.min_score)

    def _others(self, time_s: float) -> np.ndarray:
        """The footprints of the stars and of other satellites at a time."""
        survey = self.search.survey
        rows = [footprints(survey.field.stars_at(time_s), survey.width_px)]
        for path in (candidate.path for candidate in self.search.candidates if candidate.bystander):
            place_px = path.place_px + path.velocity_px_s * (time_s - survey.time_s)
            other = Blobs(place_px[None], np.array([max(path.snr, 0.1)]), np.array([path.width_px]), np.zeros((1, 2)))
            rows.append(footprints(other, survey.width_px))
        return np.concatenate(rows)

    def _survey(self, view: View) -> None:
        self._surveyed, lock, picked = True, self.lock, self.choice.picked
        target_px = lock.expected(view)[0] if lock else picked.place_at(view.time_s) if picked else None
        if lock and target_px is not None and self._whole.area_px > 1.5 * _SURROUNDINGS_PX**2:
            self._narrow_survey(*(target_px - view.mount_px).tolist())
        survey, min_score = self.search.survey, self.settings.detector.min_score
        survey.add(view, min_score, target_px, self.settings.detector.sweep and not lock)
        if not survey.saturated:
            seen = lock is not None and lock.seen
            if lock:
                self.search.target_seen_s = -math.inf if seen else lock.seen_s
            self.search.update(
                view, self.settings.tracking.false_locks_per_hour, min_score, target_px if seen else None
            )
            if lock:
                self._unmask(self._mark(lock, view))

    def _unmask(self, target: Mark) -> None:
        """A bystander that has come to the target's place and now moves as the target does is the target."""
        for n, candidate in enumerate(self.search.candidates):
            path = candidate.path
            if candidate.bystander and math.dist(path.place_px, target.place_px) < 2 * path.width_px:
                own_px_s = candidate.trace.velocity_px_s
                if math.dist(path.velocity_px_s, target.velocity_px_s) < math.dist(path.velocity_px_s, own_px_s):
                    self.search.candidates[n] = Candidate(path)

    def _narrow_survey(self, x: float, y: float) -> None:
        wide = self.search.survey
        if wide is self._whole or not wide.contains(window_around(self.shape, x, y, 2 * NEIGHBOURHOOD_PX)):
            survey = Survey(window_around(self.shape, x, y, _SURROUNDINGS_PX), self._network, self._sensor)
            survey.star_width_px, survey.field = wide.star_width_px, wide.field
            self.search = Search(survey, self._network)
            # Its frames will be too old to use when the lock ends, and take much memory.
            self._whole.restart()

    def _find(self, view: View) -> Candidate | Obstacle:
        lock = self.lock
        if lock is None:
            return self.choice.choose(self.search, view)
        # While coasting, only what fits is taken back.
        place_px, variance_px2 = lock.motion.predict(view.time_s)
        fastest_px_s = math.hypot(*lock.motion.velocity_px_s(view.time_s, view.interval_s)) + still_speed_px_s(view)
        for candidate in self.choice.allowed(self.search, view.time_s):
            path = candidate.path
            gate_px = 2 + 4 * math.sqrt(variance_px2 + lock.motion.seeing_px2 + path.error_px**2)
            as_slow = candidate.trace.speed_range_px_s()[0] < fastest_px_s
            vouched = (
                candidate.identity is Identity.SATELLITE and candidate.stands_out
            ) or self.choice.picked is not None
            if as_slow and vouched and not candidate.bystander and math.dist(path.place_px, place_px) < gate_px:
                return candidate
        # The mount may have been moved by hand: then a target like ours stands still somewhere else.
        found = self.choice.choose(self.search, view)
        if isinstance(found, Obstacle) or found.trace.speed_range_px_s()[1] > fastest_px_s:
            return NO_TARGET
        if not 0.4 * lock.presence.usual_snr < found.path.snr < 2.5 * lock.presence.best_snr:
            return NO_TARGET
        self.lock = None
        return found

    def _adopt(self, found: Candidate, view: View) -> Lock:
        assert found.verdict is not None
        self.lock = self.lock or Lock(self._network, MotionFilter(view.interval_s, view.axis1), found.verdict)
        self.lock.adopt(found.path, self.search.survey.history)
        self.search.survey.field.forget(found.path.place_px, 2 * found.path.width_px)
        self.search.candidates = [candidate for candidate in self.search.candidates if candidate is not found]
        return self.lock

    def _drop(self) -> None:
        if self.search.survey is not self._whole:
            self.restart()
        self.lock = None


def _same_picture(pixels: np.ndarray, previous: np.ndarray) -> bool:
    """One row settles it for all but a repeated frame. Two blank frames are alike without being repeats."""
    middle = len(pixels) // 2
    if pixels[middle].tobytes() != previous[middle].tobytes():
        return False
    return pixels.tobytes() == previous.tobytes() and bool(np.fmin.reduce(pixels, None) < np.fmax.reduce(pixels, None))
