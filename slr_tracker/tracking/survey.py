"""The wide look at each frame: it learns the camera, lists the blobs, follows the stars and feeds the stack."""

import math
from dataclasses import replace

import numpy as np

from slr_tracker.detection.blobs import Blobs, find_blobs
from slr_tracker.detection.evidence import evidence_map
from slr_tracker.detection.footprints import footprints
from slr_tracker.detection.history import FrameHistory
from slr_tracker.detection.judge import Network, Verdict, judge_places, sweep
from slr_tracker.detection.stack import BLOB_SNR, EvidenceStack
from slr_tracker.imaging.banding import remove_banding
from slr_tracker.imaging.corrections import SensorCorrections
from slr_tracker.imaging.defects import Defects
from slr_tracker.imaging.spikes import mend, mend_spikes
from slr_tracker.imaging.whiten import Noise, whiten
from slr_tracker.tracking.star_field import TRAIL_WEIGHT, StarField
from slr_tracker.tracking.view import View

USUAL_WIDTH_PX = 1.6
_FILTER_WIDTHS_PX = (1.1, 4.0)
_JUDGED_PER_FRAME = 5
"""At 640 x 640. The brightest go first and stars are judged once, so all get their turn."""
_NO_BLOBS = Blobs(np.empty((0, 2)), np.empty(0), np.empty(0), np.empty((0, 2)))


class Survey:
    """Covers one fixed window of the frame. Blobs are in still coordinates."""

    def __init__(self, window: tuple[slice, slice], network: Network, corrections: SensorCorrections) -> None:
        self.window, self._network, self._corrections = window, network, corrections
        self.shape = (window[0].stop - window[0].start, window[1].stop - window[1].start)
        self.area_px = self.shape[0] * self.shape[1]
        self._most_blobs = 64 + self.area_px // 800
        self.defects = Defects(self.shape)
        self.star_width_px: float | None = None
        """Gaussian sigma, once stars have shown it."""
        self.excess = 1.0
        self.saturated = False
        self._widths_seen = 0
        self.restart()

    @property
    def width_px(self) -> float:
        """That of the matched filter."""
        return min(max(self.star_width_px or USUAL_WIDTH_PX, _FILTER_WIDTHS_PX[0]), _FILTER_WIDTHS_PX[1])

    def restart(self) -> None:
        """Forget the sky, but not the camera."""
        self.stack, self.history = EvidenceStack(self.shape), FrameHistory(self.shape, self._most_blobs)
        self.field = StarField()
        self.time_s = -math.inf
        self._noise: Noise | None = None
        self.blobs = self.loose = self.loose_before = _NO_BLOBS
        """All blobs; those that are not known to be stars or trails; and those of the frame before."""
        self.verdicts: list[Verdict | None] = []
        self.is_star = np.empty(0, bool)

    def add(self, view: View, min_score: float, target_px: np.ndarray | None, sweeping: bool) -> None:
        """`target_px` is a place, in still coordinates, whose blob is not to be taken for a star."""
        image, self._noise = whiten(self._corrections.apply(view.pixels, self.window), self._noise)
        self.saturated = self._noise.blank_share > 0.7 and _at_ceiling(view.pixels[self.window])
        if self.saturated:
            return
        self.time_s = view.time_s
        remove_banding(image)
        self.history.mend(self.defects.learn(image, self.star_width_px))
        mend(image, self.defects.index)
        mend_spikes(image)
        evidence, self.excess = evidence_map(image, self.width_px)

        shift_px = view.mount_px + (self.window[1].start, self.window[0].start)
        vouched_px = sweep(self._network, image, min_score) if sweeping else None
        blobs = find_blobs(evidence, BLOB_SNR, self.width_px, self._most_blobs, vouched_px)
        # The edge cuts a star off, and moves what is left of it.
        middle_px = (np.array(self.shape[::-1]) - 1) / 2
        blobs = blobs[(np.abs(blobs.places_px - middle_px) < middle_px - self.width_px).all(axis=1)]
        blobs = replace(blobs, places_px=blobs.places_px + shift_px)
        at_target = np.zeros(len(blobs), bool)
        if target_px is not None:
            at_target = np.hypot(*(blobs.places_px - target_px).T) < 2 * self.width_px
        self.blobs = blobs[~at_target]
        self._judge(image, shift_px)
        self.is_star = self.field.update(self.blobs, self.verdicts, self._weights(min_score), view.time_s, target_px)
        self._learn_width(min_score)

        loose = np.ones(len(blobs), bool)
        # The network is unsure of faint blobs, which get their hearing in the stack.
        refused = np.array([v is not None and not v.is_point(0.3 * min_score) for v in self.verdicts], bool)
        refused &= self.blobs.snr > 7
        loose[~at_target] = ~(self.is_star | refused)
        self.loose_before, self.loose = self.loose, blobs[loose]
        stars = self.field.stars_at(view.time_s)[: self._most_blobs]
        glare = footprints(replace(stars, places_px=stars.places_px - shift_px), self.width_px)
        self.history.add(image, view.time_s, shift_px, self.excess, glare)
        self.stack.add(evidence, view.time_s, shift_px)

    def defects_in(self, window: tuple[slice, slice]) -> np.ndarray:
        """Flat indices into another window of the frame; none unless it lies within this one."""
        if not self.contains(window):
            return self.defects.index[:0]
        rows, columns = (
            slice(w.start - own.start, w.stop - own.start) for w, own in zip(window, self.window, strict=True)
        )
        return np.flatnonzero(self.defects.mask[rows, columns])

    def contains(self, window: tuple[slice, slice]) -> bool:
        return all(own.start <= w.start and w.stop <= own.stop for w, own in zip(window, self.window, strict=True))

    def _judge(self, image: np.ndarray, shift_px: np.ndarray) -> None:
        self.verdicts = self.field.recall(self.blobs, self.time_s)
        unknown = [n for n, verdict in enumerate(self.verdicts) if verdict is None]
        unknown = unknown[: _JUDGED_PER_FRAME * math.ceil(self.area_px / 640**2)]
        fresh = judge_places(self._network, image, self.blobs.places_px[unknown] - shift_px)
        for n, verdict in zip(unknown, fresh, strict=True):
            self.verdicts[n] = verdict

    def _weights(self, min_score: float) -> np.ndarray:
        weights = np.array([0.5 if v is None else float(v.either_score >= min_score) for v in self.verdicts])
        is_trail = np.array([v is not None and v.kind == "trail" and v.score > 0.6 for v in self.verdicts], bool)
        # A piece of the beam can look like a trail, but it was lit a frame ago, and a trail's middle never is.
        drawn_out = is_trail | (np.hypot(*self.blobs.trail_px.T) > 5 * self.width_px)
        suspects = np.flatnonzero(drawn_out)[:32]
        lit = (
            self.history.newest_snrs(self.blobs.places_px[suspects], self.width_px)
            > 2 + 0.15 * self.blobs.snr[suspects]
        )
        weights[is_trail] = TRAIL_WEIGHT
        weights[suspects[lit]] = np.hypot(*self.blobs.trail_px[suspects[lit]].T) < 3 * self.width_px
        return weights

    def _learn_width(self, min_score: float) -> None:
        real = np.array([v is not None and v.either_score >= min_score for v in self.verdicts], bool)
        # What stands still may be a cluster of hot pixels, if it is narrow, or the beam's tip.
        real &= self.is_star | ((self.blobs.width_px > 1) & (np.count_nonzero(real) > 3))
        # Fainter blobs have no shape to speak of, and brighter ones may be saturated.
        widths_px = np.sort(self.blobs.width_px[real & (self.blobs.snr > 8) & (self.blobs.snr < 300)])
        if len(widths_px):
            self._widths_seen += 1
            known_px = self.star_width_px or USUAL_WIDTH_PX
            self.star_width_px = known_px + (float(widths_px[len(widths_px) // 2]) - known_px) / min(
                self._widths_seen + 1, 30
            )


def _at_ceiling(pixels: np.ndarray) -> bool:
    """Tells a saturated sky from a black one, which has no noise either."""
    sample = pixels[::4, ::4]
    top = np.fmax.reduce(sample, axis=None)
    return bool(top > 0 and np.count_nonzero(sample == top) > 0.5 * sample.size)
