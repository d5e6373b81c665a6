"""Track before detect: add up the evidence of recent frames along every slow path, and propose the best."""

import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from slr_tracker.detection.blobs import find_peaks
from slr_tracker.detection.evidence import spread

DEPTH_FRAMES = 32
FASTEST_PX_PER_FRAME = 0.55
BLOB_SNR = 5.0
"""What is brighter than this is found in single frames, and kept out of the sum."""
_BLOCK_FRAMES = 4
"""So few frames are added without allowing for drift, which leaves a quarter of the work."""
_BIN_PX = 2
_PATH_STEP_PX = 4.0
_CLIP, _LEVELS = 3.9, 8
_DISTRICT_BINS = 12
_CHUNK = 4096


class Proposal(NamedTuple):
    place_px: np.ndarray
    """In the newest frame."""
    velocity_px_s: np.ndarray
    frames: int
    significance: float


class _Entry(NamedTuple):
    time_s: float
    mount_px: np.ndarray


class EvidenceStack:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape = ((shape[0] + 1) // _BIN_PX, (shape[1] + 1) // _BIN_PX)
        size = self._shape[0] * self._shape[1]
        self._maps = np.zeros((_BLOCK_FRAMES, size), np.int8)
        self._blocks = np.zeros((DEPTH_FRAMES, size), np.int8)
        """Each is the sum of the maps that end with its frame."""
        self._entries: deque[_Entry] = deque(maxlen=DEPTH_FRAMES)
        self._count = 0
        self.persistence = 0.0
        """The correlation of empty sky between frames: fixed patterns add up like a still satellite."""

    def add(self, evidence: np.ndarray, time_s: float, mount_px: np.ndarray) -> None:
        """`mount_px` is how far the mount's offset has moved the picture: still place = pixel + mount_px."""
        levels, bright = self._maps[self._count % _BLOCK_FRAMES].reshape(self._shape), np.empty(self._shape, np.uint8)
        _quantise(evidence, levels, bright)
        levels *= cv2.dilate(bright, np.ones((5, 5), np.uint8)) == 0
        self._entries.appendleft(_Entry(time_s, mount_px))
        ages = np.arange(min(len(self._entries), _BLOCK_FRAMES))
        slots, shifts = (self._count - ages) % _BLOCK_FRAMES, self._shifts(ages, np.zeros((1, 2)))
        self._blocks[self._count % DEPTH_FRAMES] = _best_sum(self._maps, slots, shifts, 0, levels.size)
        self._count += 1

    def propose(self, least: float, most: int) -> list[Proposal]:
        """Paths whose sum is at least `least` times its noise. Deep sums cover a quarter of the frame each call."""
        available = math.ceil(len(self._entries) / _BLOCK_FRAMES)
        height = self._shape[0]
        quarter = self._count % 4
        band = (max(quarter * height // 4 - 1, 0), min((quarter + 1) * height // 4 + 1, height))
        proposals = []
        for blocks in sorted({min(depth, available) for depth in (2, 4, 8)} - {0, 1}):
            proposals += self._search(blocks, band if blocks > 3 else (0, height), least, most)
        return sorted(proposals, key=lambda proposal: -proposal.significance)[:most]

    def _search(self, blocks: int, rows: tuple[int, int], least: float, most: int) -> list[Proposal]:
        ages, width = np.arange(blocks) * _BLOCK_FRAMES, self._shape[1]
        frames = min(blocks * _BLOCK_FRAMES, len(self._entries))
        span_s = self._entries[0].time_s - self._entries[ages[-1]].time_s
        velocities = _displacements_px(blocks) / span_s
        slots, shifts = (self._count - 1 - ages) % DEPTH_FRAMES, self._shifts(ages, velocities)

        def sums(paths: np.ndarray) -> np.ndarray:
            return _best_sum(self._blocks, slots, paths, rows[0] * width, rows[1] * width).reshape(-1, width)

        if frames == len(self._entries) and (frames < DEPTH_FRAMES or self._count % 3 == 0):
            unmoved = sums(np.zeros_like(shifts[:1]))
            variance = (_quiet_spread(unmoved) / _LEVELS) ** 2 / frames
            self.persistence += 0.3 * (max(variance - 1, 0) / (frames - 1) - self.persistence)
        noise = _LEVELS * math.sqrt(frames * (1 + (frames - 1) * self.persistence / 2))
        best = sums(shifts)
        proposals = []
        peaks = find_peaks(best, least * noise)
        # One to a district, or the edges of the beam would take every place.
        districts = peaks // width // _DISTRICT_BINS * width + peaks % width // _DISTRICT_BINS
        for peak in peaks[np.sort(np.unique(districts, return_index=True)[1])[:most]].tolist():
            index = rows[0] * width + peak
            velocity = velocities[
                self._blocks[slots, (index + shifts).clip(0, self._blocks.shape[1] - 1)].sum(1).argmax()
            ]
            middle_age_s = (self._entries[0].time_s - self._entries[_BLOCK_FRAMES - 1].time_s) / 2
            place = _BIN_PX * np.array(divmod(index, width)[::-1]) + velocity * middle_age_s
            proposals.append(Proposal(place, velocity, frames, best.take(peak) / noise))
        return proposals

    def _shifts(self, ages: np.ndarray, velocities_px_s: np.ndarray) -> np.ndarray:
        """(velocities, ages): how far from its newest place each path lies in the older maps, as a flat index."""
        newest, older = self._entries[0], [self._entries[age] for age in ages]
        elapsed_s = np.array([newest.time_s - entry.time_s for entry in older])
        moved_px = newest.mount_px - np.array([entry.mount_px for entry in older])
        bins = np.rint((moved_px - velocities_px_s[:, None] * elapsed_s[:, None]) / _BIN_PX).astype(np.int64)
        return bins[..., 0] + bins[..., 1] * self._shape[1]


def _quiet_spread(sums: np.ndarray) -> float:
    """That of a typical part of the sky, since the beam or a bright star roughens only its own."""
    return sorted(spread(part) for part in np.array_split(sums, 5, axis=1))[1]


@lru_cache
def _displacements_px(blocks: int) -> np.ndarray:
    """How far the paths run between the oldest and the newest block."""
    reach = FASTEST_PX_PER_FRAME * _BLOCK_FRAMES * (blocks - 1) / _PATH_STEP_PX + 0.5
    steps = np.arange(-int(reach), int(reach) + 1)
    return _PATH_STEP_PX * np.array([(i, j) for i in steps for j in steps if math.hypot(i, j) <= reach])


@njit(cache=True, fastmath=True)
def _quantise(evidence: np.ndarray, levels: np.ndarray, bright: np.ndarray) -> None:
    clip = np.float32(_CLIP)
    for y in range(levels.shape[0]):
        row, level, is_bright = evidence[_BIN_PX * y], levels[y], bright[y]
        for x in range(len(level)):
            value = row[_BIN_PX * x]
            is_bright[x] = abs(value) > np.float32(BLOB_SNR + 0.5)
            level[x] = np.int32(np.rint(min(max(value, -clip), clip) * np.float32(_LEVELS)))


@njit(cache=True)
def _best_sum(maps: np.ndarray, slots: np.ndarray, shifts: np.ndarray, start: int, stop: int) -> np.ndarray:
    """For flat indices start to stop, the highest over paths of the sum of the shifted maps.

    A path that leaves one side of the frame picks up noise from the other, which does no harm
    to a proposal and lets the loops run over whole cache-sized chunks.
    """
    best = np.full(stop - start, -32768, np.int16)
    total = np.empty(_CHUNK, np.int16)
    for first in range(start, stop, _CHUNK):
        last = min(first + _CHUNK, stop)
        for path in range(len(shifts)):
            total[:] = 0
            for k in range(len(slots)):
                shift = shifts[path, k]
                low, high = max(first, -shift), min(last, maps.shape[1] - shift)
                if low < high:
                    source, part = maps[slots[k], low + shift : high + shift], total[low - first : high - first]
                    for i in range(len(source)):
                        part[i] += source[i]
            kept = best[first - start : last - start]
            for i in range(len(kept)):
                kept[i] = max(kept[i], total[i])
    return best
