"""The pixels of recent frames, in which a proposed path is fitted, weighed and stacked for the network."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from slr_tracker.detection.fit import centroid_error_px, path_step, probe_path
from slr_tracker.detection.footprints import COLUMNS, glare_along
from slr_tracker.detection.stack import DEPTH_FRAMES
from slr_tracker.detection.weighing import best_depth, clipped
from slr_tracker.imaging.tiles import cut

_FINE, _COARSE = (np.int16, cv2.CV_16S, 1 / 8), (np.int8, cv2.CV_8S, 1 / 3)
_LARGEST_FINE_PX = 2_500_000
"""Larger frames are kept in 8 bits. That adds 0.5% of noise, and flattens only spots brighter than about SNR 240."""
_MOST_GLARE = 1.5


@dataclass(frozen=True)
class Path:
    """A straight path in still coordinates: pixels, with the mount's own moves taken out."""

    place_px: np.ndarray
    """At the time of the newest frame."""
    velocity_px_s: np.ndarray
    width_px: float
    significance: float
    """The signal of all its frames together over their noise."""
    roughness: float
    """By how much the noise was taken to exceed that of independent frames."""
    steady: bool
    """Whether the oldest, middle and newest third each show it. A crossing star or a hit fills only one."""
    probes: np.ndarray
    """(frames, 3), newest first, as `probe` gives them."""
    clear: np.ndarray
    """(frames,): false where a star lay on the path."""

    @property
    def frames(self) -> int:
        return len(self.probes)

    @property
    def snr(self) -> float:
        """Of one frame."""
        return float(clipped(self.probes[self.clear, 0]).mean()) if self.clear.any() else 0.0

    @property
    def error_px(self) -> float:
        """Of either end, per axis."""
        return 2 * centroid_error_px(self.width_px, max(self.significance, 1.0))


class FrameHistory:
    """Its arrays hold the newest frame first."""

    def __init__(self, shape: tuple[int, ...], most_stars: int) -> None:
        dtype, self._depth, self._scale = _FINE if math.prod(shape) <= _LARGEST_FINE_PX else _COARSE
        self._ring: np.ndarray = np.zeros((0, *shape), dtype)
        self._footprints = np.zeros((0, most_stars, COLUMNS))
        self._slots, self._middle_px = np.empty(0, np.int64), (np.array(shape[::-1]) - 1) / 2
        self.times_s, self.mounts_px, self._excess = np.empty(0), np.empty((0, 2)), np.empty(0)

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def ages_s(self) -> np.ndarray:
        return self.times_s[0] - self.times_s

    def add(self, image: np.ndarray, time_s: float, mount_px: np.ndarray, excess: float, stars: np.ndarray) -> None:
        """`stars` are the footprints, in pixels, of what must not count toward a path."""
        if not len(self):
            self._ring = np.zeros((DEPTH_FRAMES, *self._ring.shape[1:]), self._ring.dtype)
            self._footprints = np.zeros((DEPTH_FRAMES, *self._footprints.shape[1:]))
        slot = (self._slots[0] + 1) % DEPTH_FRAMES if len(self) else 0
        cv2.addWeighted(image, 1 / self._scale, image, 0, 0, self._ring[slot], self._depth)
        self._footprints[slot] = 0
        self._footprints[slot, : len(stars)] = stars
        self._slots, self.times_s, self.mounts_px, self._excess = (
            np.concatenate([[new], old[: DEPTH_FRAMES - 1]])
            for new, old in zip(
                (slot, time_s, mount_px, excess), (self._slots, self.times_s, self.mounts_px, self._excess), strict=True
            )
        )

    def mend(self, index: np.ndarray) -> None:
        """Take newly found defects out of the older frames too, where they would pass for a still satellite."""
        if len(self) and len(index):
            self._ring.reshape(DEPTH_FRAMES, -1)[self._slots[:, None], index] = 0

    def fit(
        self,
        place_px: np.ndarray,
        velocity_px_s: np.ndarray,
        width_px: float,
        frames: int,
        most: int,
        persistence: float,
    ) -> Path:
        """Fit a path to the newest `frames`, then keep as many as it needs to be sure, up to `most`."""
        ages_s, frames = self.ages_s, min(frames, most)
        places = self.places_px(place_px, velocity_px_s)
        clear = self._clear(places, width_px)
        for _ in range(3):
            found = probe_path(self._ring, self._scale, self._slots[:frames], places, width_px)
            change = path_step(found, ages_s, clear[:frames], width_px)
            place_px, velocity_px_s = place_px + change[0], velocity_px_s + change[1]
            places = self.places_px(place_px, velocity_px_s)
        clear = self._clear(places, width_px)
        found = probe_path(self._ring, self._scale, self._slots, places, width_px) / self._excess[:, None]
        steady, significance, depth, roughness = best_depth(found, clear, places, width_px, most, persistence)
        return Path(place_px, velocity_px_s, width_px, significance, roughness, steady, found[:depth], clear[:depth])

    def places_px(self, place_px: np.ndarray, velocity_px_s: np.ndarray) -> np.ndarray:
        """The pixel at which a straight path lies in each frame."""
        return place_px - self.ages_s[:, None] * velocity_px_s - self.mounts_px

    def stacked_tile(self, places_px: np.ndarray, side_px: int) -> np.ndarray:
        """The newest frames, as many as there are places, laid over each other and whitened again."""
        return self.stacked_halves(places_px, side_px).sum(axis=0)

    def stacked_halves(self, places_px: np.ndarray, side_px: int) -> np.ndarray:
        """The parts of `stacked_tile` that the newer and the older frames make."""
        frames = np.flatnonzero(self._clear(places_px, 0.0))
        halves = np.zeros((2, side_px, side_px), np.float32)
        for n, (slot, (x, y)) in enumerate(zip(self._slots[frames], places_px[frames].tolist(), strict=True)):
            halves[2 * n // len(frames)] += cut(self._ring[slot], x, y, side_px)[0]
        return halves * np.float32(self._scale / math.sqrt(max(len(frames), 1)))

    def snrs_along(self, places_px: np.ndarray, width_px: float) -> np.ndarray:
        """The signal at one place in each frame; NaN where that is outside it or under a known star."""
        snrs = probe_path(self._ring, self._scale, self._slots, places_px, width_px)[:, 0] / self._excess
        return np.where(self._clear(places_px, 0.0), snrs, np.nan)

    def newest_snrs(self, places_px: np.ndarray, width_px: float) -> np.ndarray:
        """The signal at many places, in still coordinates, in the newest frame."""
        if not len(self):
            return np.zeros(len(places_px))
        slots = np.full(len(places_px), self._slots[0])
        return (
            probe_path(self._ring, self._scale, slots, places_px - self.mounts_px[0], width_px)[:, 0] / self._excess[0]
        )

    def _clear(self, places_px: np.ndarray, width_px: float) -> np.ndarray:
        """A star that is crossing the edge seems to stand still there, so the edge does not count either."""
        inside = (np.abs(places_px - self._middle_px) <= self._middle_px - 2.5 * width_px).all(axis=1)
        return inside & (glare_along(self._footprints, self._slots[: len(places_px)], places_px) < _MOST_GLARE)
