"""Follow one target from frame to frame, looking only at its neighbourhood."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.blobs import find_peaks
from slr_tracker.detection.evidence import evidence_map
from slr_tracker.detection.fit import centroid, centroid_error_px, fit_width, probe
from slr_tracker.detection.footprints import glare
from slr_tracker.detection.history import FrameHistory, Path
from slr_tracker.detection.judge import Network, Verdict, judge_places, judge_tiles
from slr_tracker.messages import Target
from slr_tracker.tracking.identity import Trace
from slr_tracker.tracking.motion import MotionFilter
from slr_tracker.tracking.presence import Presence
from slr_tracker.tracking.view import View

NEIGHBOURHOOD_PX = 64
_CLEAR_SNR = 4.5
_SURE_SNR = 7.0
"""The network's word on a single frame counts from here up."""
_UNCHANGED_PX, _VOUCHING_SCORE = 1.5, 0.4
"""A spot this near its predicted place, as bright as before and lately vouched for, is judged after the message."""
_WIDEST_GATE_PX = 14.0
_STEEPEST_SLOPE = 3.3
_RECHECK_EVERY = 4
_LEAST_ERROR_PX = 0.01
"""However bright the spot, it is not quite Gaussian and the pixels are not quite alike."""


class Neighbourhood(NamedTuple):
    image: np.ndarray
    """Whitened and mended."""
    origin_px: np.ndarray
    """Its first pixel, in still coordinates."""
    excess: float
    others: np.ndarray
    """The footprints of stars and other satellites, in still coordinates."""


class Measurement(NamedTuple):
    place_px: np.ndarray
    variance_px2: float


class Lock:
    def __init__(self, network: Network, motion: MotionFilter, verdict: Verdict) -> None:
        self._network, self.motion, self.verdict = network, motion, verdict
        self.width_px = 1.6
        self.presence = Presence([])
        self.trace = Trace(96)
        self.seen_s = -math.inf
        self.seen = self.sure = False
        """Whether the newest frame was measured, and whether the state is `locked`."""
        self.measurement: Measurement | None = None
        """From the newest frame alone."""
        self._places: deque[tuple[float, np.ndarray]] = deque(maxlen=64)
        self._last: tuple[np.ndarray, float, float, float] | None = None
        self._doubts = self._since_check = 0
        self._vouched = self._owed = False
        """Whether the network's last word on one frame was a sure yes, and whether it has yet to see the newest."""

    def adopt(self, path: Path, history: FrameHistory) -> None:
        """Begin, or go on after a gap, from a path that the search has proved. Its newest frame is left to `follow`."""
        places_px = history.places_px(path.place_px, path.velocity_px_s) + history.mounts_px
        for k in range(path.frames - 1, 0, -1):
            if path.clear[k] and history.times_s[k] > self.seen_s:
                snr = max(path.probes[k, 0], path.snr, 1.0)
                found = self._from_slopes(places_px[k], path.probes[k, 1:].clip(-snr - 2, snr + 2), snr, path.width_px)
                weight = max(min(path.probes[k, 0] + 3, snr), 0.5) / snr
                self.motion.add(history.times_s[k], found.place_px, found.variance_px2 / weight**2)
                self._places.append((history.times_s[k], places_px[k]))
                self.seen_s = history.times_s[k]
        self.presence = Presence(path.probes[:0:-1, 0][path.clear[:0:-1]].tolist())
        tile = history.stacked_tile((places_px - history.mounts_px)[: path.frames], NEIGHBOURHOOD_PX)
        fitted_px = fit_width(tile, NEIGHBOURHOOD_PX / 2, NEIGHBOURHOOD_PX / 2, path.width_px)
        self.width_px = path.width_px * (fitted_px / path.width_px) ** min((path.significance / 16) ** 2, 1)
        self.seen, self._doubts, self._vouched = True, 0, False
        self.motion.learn()

    def expected(self, view: View) -> tuple[np.ndarray, float]:
        """Where the target should be, and the variance of that."""
        if view.stepping and self._places:
            # The filter takes steps that it was not told of for the target's own motion, and would run on.
            return self._places[-1][1], _WIDEST_GATE_PX**2
        return self.motion.predict(view.time_s)

    def follow(self, view: View, near: Neighbourhood | None, min_score: float) -> Target:
        """Measure the target in one frame. Afterwards `seen` tells whether the result is measured or predicted."""
        place_px, variance_px2 = self.expected(view)
        variance_px2 += self.motion.seeing_px2 + view.mount_doubt_px**2
        found, snr = None, None
        if near:
            found, snr = self._measure(view, near, place_px, variance_px2, min_score)
        self.presence.add(snr, clear=found is not None and snr is not None and snr >= _CLEAR_SNR)
        self.seen = self.presence.present and snr is not None
        self.measurement = found if self.seen else None
        # A star in the way for a moment does not unsay the newest stack, if that places the target well enough.
        placed = variance_px2 < (2 * centroid_error_px(self.width_px, self.presence.usual_snr)) ** 2
        self.sure = self.presence.present and self.presence.sure
        self.sure &= self.seen or (near is not None and placed and self.presence.briefly_hidden)
        if found and self.seen:
            self.motion.add(view.time_s, found.place_px, found.variance_px2 + view.mount_doubt_px**2)
            # A miss too large for the filter shows that the filter, not the measurement, is wrong.
            variance_px2 = max(variance_px2, math.dist(found.place_px, place_px) ** 2 / 6 - found.variance_px2)
            gain = variance_px2 / (variance_px2 + found.variance_px2)
            place_px, variance_px2 = place_px + gain * (found.place_px - place_px), (1 - gain) * variance_px2
        if self.seen:
            self.seen_s = view.time_s
            self._places.append((view.time_s, place_px))
        x, y = (place_px - view.mount_px).tolist()
        return Target(
            x,
            y,
            math.sqrt(variance_px2 + _LEAST_ERROR_PX**2),
            max(self.presence.usual_snr * self.sure if snr is None else snr, 0.0),
            self.verdict.score,
        )

    def _measure(
        self, view: View, near: Neighbourhood, place_px: np.ndarray, variance_px2: float, min_score: float
    ) -> tuple[Measurement | None, float | None]:
        """The measurement if there is one, and the signal; None for that if something else is in the way."""
        usual_snr, width_px = self.presence.usual_snr, self.width_px
        added_snr, pull_px = glare(near.others, *place_px.tolist())
        pull_px /= usual_snr
        if added_snr > max(1.5, 0.5 * usual_snr) or pull_px > 2.5:
            return None, None
        x, y = (place_px - near.origin_px).tolist()
        snr, *slopes = (value / near.excess for value in probe(near.image, 1.0, x, y, width_px))
        clear = self._find_clear(near, x, y, variance_px2, view)
        if clear:
            unchanged = math.hypot(clear[0] - x, clear[1] - y) < _UNCHANGED_PX and 0.6 < clear[2] / usual_snr < 1.6
            x, y, snr = clear
            self._owed = snr >= _SURE_SNR and unchanged and self._vouched and self.seen
            if snr >= _SURE_SNR and not self._owed:
                verdict = self._judge(near.image, x, y)
                # Our own move may have drawn the target into a trail.
                smeared = (view.mount_doubt_px > 0.3 or view.moves_blindly) and verdict.score >= min_score
                if not (verdict.is_point(0.3 * min_score) or smeared):
                    return None, None
                self.verdict = verdict
            self._last = near.image, x, y, snr
            # A faint spot is fitted worse than the bound says, and a bright one has noise of its own.
            true_snr = min(snr, max(self.presence.expected_snr(snr), 0.7 * snr))
            variance_px2 = (
                centroid_error_px(width_px, true_snr) ** 2 * (1 + 6 / snr**2 + snr / 100) + (pull_px / 2) ** 2
            )
            return Measurement(near.origin_px + (x, y), variance_px2), snr
        if snr > _SURE_SNR or view.stepping:
            return None, None
        # Too faint to find by itself: the slope at the predicted place still says which way it lies.
        expected_snr = self.presence.expected_snr(snr)
        if math.hypot(*slopes) > _STEEPEST_SLOPE + 0.3 * expected_snr:
            # Steeper than noise and so faint a spot can make it: something brighter is beside it.
            return None, None
        if expected_snr < 1:
            return None, min(snr, _CLEAR_SNR - 0.1)
        found = self._from_slopes(place_px, np.array(slopes), expected_snr, width_px)
        return Measurement(found.place_px, found.variance_px2 + (pull_px / 2) ** 2), min(snr, _CLEAR_SNR - 0.1)

    def _judge(self, image: np.ndarray, x: float, y: float) -> Verdict:
        verdict = judge_places(self._network, image, np.array([[x, y]]))[0]
        self._vouched = verdict.is_point(_VOUCHING_SCORE)
        return verdict

    def _find_clear(
        self, near: Neighbourhood, x: float, y: float, variance_px2: float, view: View
    ) -> tuple[float, float, float] | None:
        """A spot that one frame shows, near enough to the prediction at (x, y)."""
        usual_snr = self.presence.usual_snr

        def fitting(start_x: float, start_y: float) -> tuple[float, float, float] | None:
            fit_x, fit_y, snr = centroid(near.image, start_x, start_y, self.width_px)
            snr /= near.excess
            if snr < _CLEAR_SNR:
                return None
            gate_px = (
                4 * math.sqrt(variance_px2 + centroid_error_px(self.width_px, snr) ** 2) + 0.3 + view.mount_slack_px
            )
            if gate_px > 6 and not 0.4 < snr / usual_snr < 2.0:
                # So wide a gate may hold a star.
                return None
            if self.seen and snr > _SURE_SNR and 0.6 < snr / usual_snr < 1.6:
                # As bright as a moment ago, and nothing is left at the old place: the mount has jumped.
                gate_px = max(gate_px, 5.0)
            return (fit_x, fit_y, snr) if math.hypot(fit_x - x, fit_y - y) < min(gate_px, _WIDEST_GATE_PX) else None

        found = fitting(x, y)
        if found or usual_snr < _SURE_SNR or not (self.seen or view.moves_blindly):
            return found
        rows, columns = np.divmod(
            find_peaks(evidence_map(near.image, self.width_px)[0], _SURE_SNR), near.image.shape[1]
        )
        if not len(rows):
            return None
        nearest = np.hypot(columns - x, rows - y).argmin()
        return fitting(float(columns[nearest]), float(rows[nearest]))

    @staticmethod
    def _from_slopes(place_px: np.ndarray, slopes: np.ndarray, snr: float, width_px: float) -> Measurement:
        error_px = centroid_error_px(width_px, snr)
        return Measurement(place_px + slopes * error_px, error_px**2)

    def learn(self) -> None:
        """Refine the motion model and the spot's width. Off the path to the mount."""
        if self._last:
            image, x, y, snr = self._last
            if self._owed and (verdict := self._judge(image, x, y)) and self._vouched:
                self.verdict = verdict
            self.width_px += (fit_width(image, x, y, self.width_px, 1) - self.width_px) * min(snr**2 / 1000, 0.5)
            self._last = None
        if self.seen:
            self.motion.learn()

    def recheck(self, history: FrameHistory, min_score: float) -> None:
        """Show the network a faint target's stack now and then: the beam's tip could have taken its place."""
        self._since_check += 1
        if not self.seen or self.presence.usual_snr >= _SURE_SNR or self._since_check < _RECHECK_EVERY:
            return
        self._since_check = 0
        times_s, places_px = (np.array(column) for column in zip(*self._places, strict=True))
        frames = min(math.ceil((12 / self.presence.usual_snr) ** 2), int((history.times_s >= times_s[0]).sum()))
        where = np.column_stack([np.interp(history.times_s[:frames], times_s, axis) for axis in places_px.T])
        if self.presence.usual_snr * math.sqrt(frames) < _SURE_SNR:
            return
        tile = history.stacked_tile(where - history.mounts_px[:frames], self._network.tile_px)
        verdict = judge_tiles(self._network, [tile])[0]
        if verdict.is_point(0.3 * min_score):
            self.verdict, self._doubts = verdict, 0
        else:
            self._doubts += 1
            if self._doubts >= 3:
                self.presence.give_up()
