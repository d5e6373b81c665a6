"""One model of what is not sky, learnt from the running mean of the frames, and the one path that takes it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import cv2
import numpy as np

from slr_tracker.detection.imaging.banding import remove_banding
from slr_tracker.detection.imaging.corrections import SensorCorrections
from slr_tracker.detection.imaging.defects import find_defects
from slr_tracker.detection.imaging.known_sky import KnownSky
from slr_tracker.detection.imaging.scenery import Scenery
from slr_tracker.detection.imaging.spikes import SPIKE_SIGMAS, correct_pixels, correct_spikes
from slr_tracker.detection.imaging.tiles import Window
from slr_tracker.detection.imaging.whiten import CELL_PX, SAMPLES, flatten, normalise, spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import above
from slr_tracker.wire.packing import LEFT_OUT, Array, Given

_MEMORY_FRAMES = 128
_FIRST_STEP, _LARGEST_STEP = 30.0, 5.0
"""In standard deviations: how far above the mean a frame counts, so that a star leaves little of itself.
What is bright in the mean already may grow faster."""
_OBJECT_SIGMAS, _OBJECT_WIDTHS_PX = 6.5, (1.6, 4.0)
_UPSET_FRAMES, _LARGE_PX = 3, 300_000
_USUAL_BAD_PIXELS = 50
"""Until they have been counted."""
_Marks = Annotated[np.ndarray, Array(bool, "rows", "columns")]
_Counts = Annotated[np.ndarray, Array(np.float32, "rows", "columns")]


class Cleaned(NamedTuple):
    image: np.ndarray
    """Whitened, without the fixed pattern, banding and bad pixels."""
    counts: np.ndarray
    """Above the sky, with all of those."""
    noise_adu: float
    saturated: bool


@dataclass(kw_only=True)
class SensorModel:
    """A still spot is never learnt away: only what is sharper than the optics, or as weak as its like all around."""

    _corrections: Given[SensorCorrections]
    _blind: _Marks | None
    bad: _Marks
    _mean: _Counts
    _pattern: _Counts | None
    scenery: Scenery
    bad_pixels: int
    _frames: int
    _upsets: int
    _roughness_adu: float
    _noise_share: float
    sky: Annotated[KnownSky | None, LEFT_OUT] = None

    def __init__(self, shape: tuple[int, ...], corrections: SensorCorrections, masked: Sequence[Sequence[int]]) -> None:
        """`masked` has rectangles as left, top, right, bottom, each included."""
        self._corrections = corrections
        self._blind = None if corrections.mask is None and not masked else np.zeros(shape, bool)
        if self._blind is not None:
            self._blind |= corrections.mask is not None and corrections.mask > 0
            for left, top, right, bottom in masked:
                self._blind[top : bottom + 1, left : right + 1] = True
        self._start(shape)

    def _start(self, shape: tuple[int, ...]) -> None:
        self.bad = np.zeros(shape, bool)
        self._mean = np.zeros(shape, np.float32)
        self._pattern = self.sky = None
        self.scenery = Scenery(np.zeros(shape, np.float32))
        self.bad_pixels, self._frames, self._upsets = _USUAL_BAD_PIXELS, 0, 0
        self._roughness_adu = self._noise_share = 0.0

    @property
    def lasting_noise(self) -> float:
        """The share of a cleaned frame's variance that the next has too, since the pattern is known only so well."""
        return 0.0 if self._pattern is None else self._noise_share**2

    def clean(self, pixels: np.ndarray, window: Window, width_px: float = 0.0) -> Cleaned:
        """With the width of the spots, this is a look at one of them, which also finds hot pixels on top of it."""
        pixels, blind = self._corrections.apply(pixels, window), None if self._blind is None else self._blind[window]
        top, left = window[0].start, window[1].start
        window = np.s_[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        cleaned = self._with_known_sky(pixels, window, blind, not width_px) or self._measured(
            pixels, window, blind, not width_px
        )
        correct_pixels(cleaned.image, np.flatnonzero(self.bad[window]))
        correct_spikes(cleaned.image, width_px, above(cleaned.image, SPIKE_SIGMAS))
        return cleaned

    def _with_known_sky(
        self, pixels: np.ndarray, window: Window, blind: np.ndarray | None, is_survey: bool
    ) -> Cleaned | None:
        if not (sky := self.sky) or not sky.covers(window) or (is_survey and not sky.follows(window)):
            return None
        image, counts = sky.apply(pixels, window, blind, self._pattern)
        remove_banding(image)
        return Cleaned(image, counts, sky.noise_adu, False) if sky.fits(image) else None

    def _measured(self, pixels: np.ndarray, window: Window, blind: np.ndarray | None, is_survey: bool) -> Cleaned:
        counts = (flat := flatten(pixels, blind)).image
        whitened = normalise(flat if self._pattern is None else flat._replace(image=counts - self._pattern[window]))
        remove_banding(whitened.image)
        if is_survey:
            is_usable = not flat.saturated and flat.levels.shape == tuple(side // CELL_PX for side in counts.shape)
            self.sky = KnownSky(window, flat, whitened) if is_usable else None
        counts = cv2.patchNaNs(counts, 0) if flat.has_gaps else counts
        return Cleaned(whitened.image, counts, whitened.noise_adu, flat.saturated)

    def disown(self, window: Window) -> None:
        """What has stood still here is the target."""
        rest = 0 if self._pattern is None else self._pattern[window]
        self._mean[window] = np.where(self.bad[window], self._mean[window], rest)
        self.scenery.forget(window)

    def learn(
        self, frame: Cleaned, window: Window, spared: Window | None, width_px: float | None, stars: np.ndarray
    ) -> np.ndarray:
        """Learns nothing in `spared`, where the target is. Returns the window's new bad pixels, as flat indices.

        `stars` are FOOTPRINTs.
        """
        nothing, mean = np.empty(0, np.intp), self._mean[window]
        roughness_adu = max(_roughness(frame.counts), frame.noise_adu)
        # One frame of snow is passed over; a new gain or exposure makes all that is known useless.
        upset = self._frames > 0 and not 0.4 < roughness_adu / self._roughness_adu < 2.5
        self._upsets = self._upsets + 1 if upset else 0
        if upset:
            if self._upsets == _UPSET_FRAMES:
                self._start(self._mean.shape)
            return nothing
        self._frames, self._roughness_adu = self._frames + 1, roughness_adu
        due = is_examined(self._frames, mean.size)
        passing_adu = _roughness(frame.counts - mean) * math.sqrt(1 - 1 / self._frames) if due else 0.0
        kept = self._mean[spared].copy() if spared else None
        share = 1 / min(self._frames, _MEMORY_FRAMES)
        self._noise_share = math.hypot((1 - share) * self._noise_share, share)
        most_adu = (_FIRST_STEP if share == 1 else _LARGEST_STEP) * roughness_adu
        _blend(frame.counts, self._mean, window[0].start, window[1].start, share, most_adu)
        if kept is not None:
            self._mean[spared] = kept
        if not due:
            return nothing
        depth = 1 / self._noise_share
        pattern_adu = _roughness(mean) + 1e-9
        noise_adu = max(pattern_adu, frame.noise_adu / depth)
        known = self.bad[window].copy()
        if self._frames > 2:
            self.bad[window] = find_defects(mean / np.float32(noise_adu), known, width_px)
            self.bad_pixels = int(np.count_nonzero(self.bad))
        # Wiener's gain, less what the two measures of roughness can differ by chance.
        gain = 1 - 1.2 * (max(passing_adu, 0.7 * frame.noise_adu) / depth / pattern_adu) ** 2
        if gain > 0.1:
            self._pattern = np.zeros_like(self._mean) if self._pattern is None else self._pattern
            self._pattern[window] = min(gain * 1.05, 1) * _without_objects(mean, self.bad[window], noise_adu)
        else:
            self._pattern = None
        rest = (mean if self._pattern is None else mean - self._pattern[window]) / np.float32(frame.noise_adu)
        correct_pixels(rest, np.flatnonzero(self.bad[window]))
        self.scenery.learn(rest - np.float32(share) * frame.image, frame.image, stars, window, self._noise_share)
        return np.flatnonzero(self.bad[window] & ~known)


def is_examined(frames: int, size_px: int) -> bool:
    """The mean changes ever more slowly, so it is examined ever less often."""
    every = min(1 << (frames // 6).bit_length(), 16)
    return frames > 1 and frames % (64 if size_px >= _LARGE_PX and frames > 32 else every) == 0


def _roughness(counts: np.ndarray) -> float:
    """The standard deviation from pixel to pixel along the rows. What whole rows share is banding."""
    rows = counts[:: min(max(counts.size // SAMPLES, 1), max(len(counts) // 16, 1))]
    step = max(rows.size // SAMPLES, 1) | 1
    return spread(rows[:, :-2:step] + rows[:, 2::step] - 2 * rows[:, 1:-1:step]) / math.sqrt(6)


def _without_objects(mean: np.ndarray, bad: np.ndarray, noise_adu: float) -> np.ndarray:
    """Where a still object stands out of the pattern, only the sharp part of the mean is the sensor's."""
    # Each column has an offset of its own, which blurring would not average away.
    columns = np.median(mean[:: max(len(mean) // 128, 1)], axis=0)
    mean = mean - columns
    smooth = cv2.medianBlur(mean, 3)
    sharp = mean - smooth
    sharp = np.where(bad, sharp, sharp.clip(-3 * noise_adu, 3 * noise_adu))
    share = np.zeros_like(sharp)
    for width_px in _OBJECT_WIDTHS_PX:
        blurred = cv2.GaussianBlur(smooth, (0, 0), width_px, borderType=cv2.BORDER_CONSTANT)
        level = cv2.blur(blurred.clip(-3 * noise_adu, 3 * noise_adu), (round(12 * width_px),) * 2)
        found = (blurred - level > _OBJECT_SIGMAS * spread(blurred - level)).astype(np.float32)
        share = np.maximum(share, cv2.GaussianBlur(found, (0, 0), 1.5 * width_px))
    return columns + mean + np.minimum(10 * share, 1) * (sharp - mean)


@kernel
def _blend(counts: np.ndarray, mean: np.ndarray, top: int, left: int, share: float, most: float) -> None:
    """Given the whole mean, since a window of it is another kind of array and would be compiled for in mid-pass."""
    for y in range(len(counts)):
        new, old = counts[y], mean[top + y][left:]
        for x in range(len(new)):
            old[x] += np.float32(share) * min(new[x] - old[x], np.float32(most) + np.float32(3) * abs(old[x]))
