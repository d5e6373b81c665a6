"""The motion that all stars share: a steady drift, and the shake and jumps of the mount, which move everything."""

import math
from dataclasses import dataclass

import numpy as np

from slr_tracker.detection.kernel import kernel

_ACCEPTED, _CERTAIN = 4.0, 12.0
"""Log odds of a match of two frames against chance."""
_MOST_VOTERS, _MOST_LEADERS = 48, 9
_MEMORY_FRAMES = 12
_FORGET_FRAMES = 300
_JUMP_SIGMAS, _LEAST_JUMP_PX = 4.0, 3.0


@dataclass
class StarField:
    drift_px_s: complex | None = None
    gone_px: complex = 0j
    jumps_px: complex = 0j
    shake_px: complex = 0j
    """How far the stars have drifted; the sum of all jumps; and this frame's passing shake."""
    step_px2: float = -1.0
    """The variance of the newest step, or negative if the drift is unknown."""
    is_new: bool = False
    has_jumped: bool = False
    """The drift has been found anew; the frame is displaced, and should be passed over unless the next is too."""
    unseen_frames: int = _FORGET_FRAMES
    _steps: int = 0
    _lag_px: complex = 0j
    shake_px2: float = 0.0
    """How far the stars are ahead of their steady drift, and the variance of that."""
    _outlier_px_s: complex | None = None

    @property
    def seen_drift_px_s(self) -> complex | None:
        """The drift, if stars have shown it lately."""
        return self.drift_px_s if self.unseen_frames < _MEMORY_FRAMES else None

    @property
    def is_sure(self) -> bool:
        """Several frames have lately shown the drift, or it is the orbit's."""
        return self.drift_px_s is not None and (
            self._steps >= 3 and self.unseen_frames < _MEMORY_FRAMES or not self._steps
        )

    def update(
        self,
        before: np.ndarray,
        blobs: np.ndarray,
        moved_px: complex,
        elapsed_s: float,
        size_px: complex,
        predicted_px_s: complex | None,
        slow_px: float,
        untried_px: float,
    ) -> None:
        """`before` are the blobs that may be stars, `elapsed_s` ago. The mount has since moved them by `moved_px`.

        A lone blob that has gone no further than `slow_px` may be the satellite.
        """
        suspected, self.is_new, self.has_jumped = self.has_jumped, False, False
        # A drift that few frames have shown may be chance, as when the digits of a clock repeat.
        if self.unseen_frames >= min(2 * self._steps**2, _FORGET_FRAMES if predicted_px_s is None else _MEMORY_FRAMES):
            self.is_new = self.drift_px_s is None and predicted_px_s is not None
            self.drift_px_s, self._steps = predicted_px_s, 0
        drift_px = (self.drift_px_s or 0) * elapsed_s
        doubt_px2 = 0.1 + self.shake_px2 * 2 + (0.01 * abs(drift_px) * (2 + min(self.unseen_frames, 20))) ** 2
        doubt_px2 += 2 / max(self._steps, 1) ** 2
        expected_px, known_px2 = (
            moved_px + drift_px - self._lag_px,
            -1.0 if self.drift_px_s is None else doubt_px2 + (untried_px / 3) ** 2,
        )
        odds, shift_px, shift_px2, stars = _match(
            before[:_MOST_VOTERS], blobs[: 2 * _MOST_VOTERS], expected_px, known_px2, size_px
        )
        miss_px, step_px_s = shift_px - expected_px, (shift_px - moved_px) / elapsed_s
        limit_px = max(_JUMP_SIGMAS * math.sqrt(doubt_px2 + shift_px2), _LEAST_JUMP_PX)
        if stars < 1.5 and (abs(shift_px - moved_px) < slow_px or abs(miss_px) > limit_px or self.drift_px_s is None):
            odds = 0.0
        outlier_px_s, self._outlier_px_s = self._outlier_px_s, None
        if odds > _ACCEPTED and self._steps and abs(miss_px) < untried_px:
            # Whatever our own move did otherwise than foreseen, it did to the whole picture.
            self.jumps_px, miss_px = self.jumps_px + miss_px * (abs(miss_px) ** 2 > doubt_px2 + 4 * shift_px2), 0j
        if odds > _ACCEPTED and (not self._steps or abs(miss_px) > limit_px):
            again = outlier_px_s is not None and abs(outlier_px_s - step_px_s) * elapsed_s < limit_px / 2
            self._outlier_px_s = step_px_s
            if again or (not self._steps and (self.drift_px_s is None or odds > _CERTAIN or abs(miss_px) < limit_px)):
                self.is_new, self.drift_px_s, self._steps, self.unseen_frames = True, step_px_s, 1, 0
                self._lag_px = self.shake_px = 0j
                self.gone_px, self.step_px2 = self.gone_px + shift_px - moved_px, shift_px2
                return
            if odds > _CERTAIN and not (suspected or untried_px):
                self.has_jumped = True
                return
            if odds > _CERTAIN:
                self.jumps_px, miss_px = self.jumps_px + miss_px, 0j
            else:
                odds = 0.0
        # One or two stars may be blends or mismatches, which is no reason to move everything else.
        self._follow(
            drift_px,
            miss_px if odds > _ACCEPTED else None,
            shift_px2 + abs(miss_px) ** 2 * (stars < 2.5) / 4,
            elapsed_s,
            doubt_px2,
        )

    def _follow(
        self, drift_px: complex, miss_px: complex | None, miss_px2: float, elapsed_s: float, doubt_px2: float
    ) -> None:
        """A straight line through the last frames is the drift. What is left, beyond the error of a match, is shake."""
        before_px = self._lag_px - self.shake_px
        if miss_px is None or self.drift_px_s is None:
            self.unseen_frames += 1
            self._lag_px = self.shake_px = 0j
            self.gone_px += drift_px - before_px
            self.step_px2 = -1.0 if self.drift_px_s is None else doubt_px2
            return
        self._steps, self.unseen_frames, self.step_px2 = self._steps + 1, 0, miss_px2
        count = min(self._steps + 1, _MEMORY_FRAMES)
        gain = 2 * (2 * count - 1) / (count * (count + 1))
        self.drift_px_s += 6 / (count * (count + 1)) * miss_px / elapsed_s
        self.shake_px2 += (abs(miss_px) ** 2 / 2 * (1 - gain) - self.shake_px2) / min(self._steps, _MEMORY_FRAMES)
        self._lag_px = (1 - gain) * miss_px
        self.shake_px = self._lag_px * max(1 - (2 * miss_px2 + 0.05) / (self.shake_px2 + 1e-9), 0)
        self.gone_px += drift_px + miss_px - self.shake_px - before_px


@kernel
def _match(
    before: np.ndarray, blobs: np.ndarray, expected_px: complex, expected_px2: float, size_px: complex
) -> tuple[float, complex, float, float]:
    """The likeliest shift of one list onto the other: its log odds, itself, its variance and its matches."""
    area_px2, best = size_px.real * size_px.imag, (0.0, 0j, 1.0, 0.0)
    for trial in range(-1, min(len(before), _MOST_LEADERS) * min(len(blobs), 2 * _MOST_LEADERS)):
        shift_px, shift_px2 = expected_px, expected_px2
        if trial >= 0:
            old, new = before[trial % min(len(before), _MOST_LEADERS)], blobs[trial // min(len(before), _MOST_LEADERS)]
            shift_px, shift_px2 = new["place_px"] - old["place_px"], 0.0
        if shift_px2 >= 0:
            shift_px = _support(before, blobs, shift_px, shift_px2 + 0.3, size_px)[1]
            odds, shift_px, shift_px2, stars = _support(before, blobs, shift_px, 0.0, size_px)
            prior = 1 / area_px2
            if expected_px2 >= 0:
                variance_px2 = expected_px2 + shift_px2
                near = math.exp(-(abs(shift_px - expected_px) ** 2) / (2 * variance_px2)) / (2 * math.pi * variance_px2)
                prior = 0.95 * near + 0.05 * prior
            odds += math.log(prior * 2 * math.pi * shift_px2)
            if odds > best[0]:
                best = odds, shift_px, shift_px2, stars
        if best[0] > 2 * _CERTAIN:
            break
    return best


@kernel
def _support(
    before: np.ndarray, blobs: np.ndarray, shift_px: complex, doubt_px2: float, size_px: complex
) -> tuple[float, complex, float, float]:
    """The log-likelihood ratio of a shift against chance; the shift that its matches give, its variance; how many."""
    total, weight, pull_px, stars = 0.0, 1e-3, 0j, 0.0
    density = (len(blobs) + 2) / (size_px.real * size_px.imag)
    for n in range(len(before)):
        old = before[n]
        place_px, best, miss_px, best_px2 = old["place_px"] + shift_px, 0.0, 0j, 1.0
        own_px2 = (4 * old["width_px"] ** 2 + 2 * abs(old["trail_px"]) ** 2) / old["snr"] ** 2
        own_px2 += doubt_px2 + (0.2 * old["width_px"]) ** 2 + (0.01 * abs(shift_px)) ** 2
        for k in range(len(blobs)):
            away_px = blobs[k]["place_px"] - place_px
            squared = (away_px.real**2 + away_px.imag**2) / own_px2
            if squared < 25:
                brighter = math.log(blobs[k]["snr"] / old["snr"])
                ratio = (2 * math.exp(-(brighter**2) / 0.3) + 0.1) * math.exp(-squared / 2) / (2 * math.pi * own_px2)
                if ratio / density > best:
                    best, miss_px, best_px2 = ratio / density, away_px, own_px2
        if 0 < place_px.real < size_px.real and 0 < place_px.imag < size_px.imag:
            stays = 0.85 * min(max(old["snr"] / 4 - 0.8, 0.2), 1.0)
            total += math.log(1 - stays + stays * best)
            share = stays * best / (1 - stays + stays * best)
            weight, pull_px, stars = weight + share / best_px2, pull_px + share * miss_px / best_px2, stars + share
    return total, shift_px + pull_px / weight, 1 / weight, stars
