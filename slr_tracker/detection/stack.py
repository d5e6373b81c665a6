"""Shift and add: propose straight, slow paths along which many frames together show a spot."""

import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from slr_tracker.detection.blobs import Octave, binned, find_peaks, matched, seen_sample
from slr_tracker.detection.imaging.whiten import SAMPLES, spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import above_crests

_BLOCK_FRAMES = (4, 16)
"""Frames are added up in blocks, without a shift. The longer blocks reach fainter and slower targets."""
_BLOCKS = 8
_FASTEST_BINS_PER_FRAME, _LONGEST_PATH_BINS, _PATH_STEP_BINS = 0.28, 7.5, 1.4
_MASKED_SNR, _PIXEL_CLIP = 5.5, 3.5
_LEVELS, _ZERO = 16, 64
"""A block is kept in 8 bits: so many to a standard deviation, from this one."""
_ROUNDED_UP = 0.75
"""What three rounds of halving add to a mean of eight."""
_OWN_BINS, _AROUND_BINS = 3, 9
_MOST_PROPOSALS = 12
_CHUNK = 2048


class Proposal(NamedTuple):
    place_px: complex
    """Mount-compensated, at `time_s`."""
    velocity_px_s: complex
    time_s: float
    span_s: float
    snr: float
    """Of one frame."""


class _Block(NamedTuple):
    evidence: np.ndarray
    time_s: float
    origin_px: complex


class ShiftAndAddStack:
    def __init__(self, width_px: float) -> None:
        self.width_px, self._bin_px = width_px, 2 ** max(round(math.log2(width_px / 0.8)), 1)
        self._closed = 0
        self._blocks = [deque[_Block](maxlen=_BLOCKS) for _ in _BLOCK_FRAMES]
        self._open: list[list[_Block]] = [[] for _ in _BLOCK_FRAMES]

    def add(self, octave: Octave, time_s: float, origin_px: complex) -> list[Proposal]:
        """Takes the frame binned by two, whose first pixel lies at `origin_px` in mount-compensated coordinates."""
        bright = above_crests(octave.evidence, octave.crests, _MASKED_SNR * octave.roughness)
        image = _dimmed(octave.image, bright, _PIXEL_CLIP * octave.roughness)
        for _ in range(round(math.log2(self._bin_px)) - 1):
            image = binned(image) if min(image.shape) > 1 else image
        proposals = []
        for level, frames in enumerate(_BLOCK_FRAMES):
            self._open[level].append(_Block(image, time_s, origin_px))
            if len(self._open[level]) == frames // (1, *_BLOCK_FRAMES)[level]:
                image, time_s, origin_px = self._merged(self._open[level])
                self._open[level] = []
                evidence = matched(image, max(self.width_px / self._bin_px, 0.6))
                noise = max(spread(seen_sample(evidence, image, SAMPLES)), math.sqrt(frames))
                levels = cv2.addWeighted(evidence, _LEVELS / noise, evidence, 0, _ZERO, dtype=cv2.CV_8U)
                self._blocks[level].append(_Block(levels, time_s, origin_px))
                self._closed += not level
                # A full stack changes little with each short block.
                if level or len(self._blocks[0]) < _BLOCKS or self._closed % 2:
                    proposals += self._search(list(self._blocks[level]), frames)
            else:
                break
        return proposals

    def _merged(self, parts: list[_Block]) -> _Block:
        total, origin_px = parts[-1].evidence.copy(), parts[-1].origin_px
        for image, _, own_px in parts[:-1]:
            shift = (own_px - origin_px) / self._bin_px
            total += np.roll(image, (round(shift.imag), round(shift.real)), (0, 1)) if abs(shift) > 0.5 else image
        return _Block(total, sum(part.time_s for part in parts) / len(parts), origin_px)

    def _search(self, blocks: list[_Block], frames: int) -> list[Proposal]:
        newest, span_s = blocks[-1], blocks[-1].time_s - blocks[0].time_s
        if span_s <= 0:
            return []
        shape, noise = newest.evidence.shape, _LEVELS * math.sqrt(len(blocks))
        paths = _paths(min(_FASTEST_BINS_PER_FRAME * frames * (len(blocks) - 1), _LONGEST_PATH_BINS))
        ages = np.array([(newest.time_s - block.time_s) / span_s for block in blocks])
        moved = np.array([(newest.origin_px - block.origin_px) / self._bin_px for block in blocks])
        bins = (moved - paths[:, None] * ages).round()
        size = newest.evidence.size
        shifts = (bins.real + bins.imag * shape[1]).clip(-size, size).astype(np.int64)
        # The maps lie end to end, with empty sky between them and in place of those that are still missing.
        gap = np.abs(shifts).max()
        firsts = gap + (size + gap) * np.arange(_BLOCKS)
        maps, starts = np.full(firsts[-1] + size + gap, _ZERO, np.uint8), np.tile(firsts, (len(paths), 1))
        starts[:, : len(blocks)] += shifts
        for first, block in zip(firsts, blocks, strict=False):
            maps[first : first + size] = block.evidence.ravel()
        still, best = (_best_sum(maps, some, size, noise).reshape(shape) for some in (starts[:1], starts))
        least, usual = math.sqrt(2 * math.log(size * len(paths) / 3 * frames / 4)), max(spread(still), 1)
        peaks = find_peaks(best, least * usual)
        # The beam, text and the paths of faint stars roughen the sum around them, and there a peak counts for less.
        heights = best.take(peaks) / np.sqrt(np.maximum(_power_around(still, peaks) / 1.7, usual**2))
        proposals = []
        for peak in peaks[np.argsort(-heights)[: min(np.count_nonzero(heights > least), _MOST_PROPOSALS)]].tolist():
            sums = maps[peak + starts].sum(axis=1, dtype=int) - _BLOCKS * _ZERO
            place_px = (complex(*divmod(peak, shape[1])[::-1]) + 0.5 + 0.5j) * self._bin_px - (0.5 + 0.5j)
            velocity_px_s = complex(paths[sums.argmax()]) * self._bin_px / span_s
            snr = float(sums.max()) / noise / math.sqrt(frames * len(blocks))
            proposals.append(Proposal(place_px + newest.origin_px, velocity_px_s, newest.time_s, span_s, snr))
        return proposals


@lru_cache
def _paths(reach_bins: float) -> np.ndarray:
    """How far each path runs between the oldest and the newest block, shortest first."""
    steps = _PATH_STEP_BINS * np.arange(-8, 9)
    paths = np.add.outer(steps, 1j * steps).ravel()
    return np.array(sorted(paths[np.abs(paths) <= reach_bins + _PATH_STEP_BINS / 2], key=abs))


@kernel
def _dimmed(image: np.ndarray, bright: np.ndarray, clip: float) -> np.ndarray:
    """Clipped, and 0 within two bins of the flat indices `bright`."""
    dim, most = np.empty_like(image), np.float32(clip)
    for y in range(len(image)):
        row, clipped = image[y], dim[y]
        for x in range(len(row)):
            clipped[x] = min(max(row[x], -most), most)
    for place in bright:
        y, x = divmod(place, image.shape[1])
        for j in range(max(y - 2, 0), min(y + 3, len(image))):
            for i in range(max(x - 2, 0), min(x + 3, image.shape[1])):
                dim[j, i] = 0
    return dim


@kernel
def _power_around(image: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """The mean square between two squares around each flat index. What is very bright counts as 10."""
    powers = np.empty(len(peaks))
    for n in range(len(peaks)):
        (y, x), total, count = divmod(peaks[n], image.shape[1]), 0.0, 0
        for j in range(max(y - _AROUND_BINS, 0), min(y + _AROUND_BINS + 1, len(image))):
            for i in range(max(x - _AROUND_BINS, 0), min(x + _AROUND_BINS + 1, image.shape[1])):
                if max(abs(j - y), abs(i - x)) > _OWN_BINS:
                    total, count = total + min(image[j, i] ** 2, 100), count + 1
        powers[n] = total / max(count, 1)
    return powers


@kernel
def _halfway(first: np.uint8, second: np.uint8) -> np.uint8:
    """One instruction for a whole vector of bytes, which unlike a sum cannot overflow."""
    return np.uint8((np.uint16(first) + np.uint16(second) + np.uint16(1)) >> np.uint16(1))


@kernel
def _best_sum(maps: np.ndarray, starts: np.ndarray, size: int, noise: float) -> np.ndarray:
    """For each flat index, the highest over paths of the sum of eight maps, each read from the path's start in it.
    It is in units of `noise`.

    A path that leaves one side of the frame picks up noise from the other, which does no harm
    to a proposal and lets the loops run over whole cache-sized chunks.
    """
    best = np.zeros(size, np.uint8)
    for first in range(0, size, _CHUNK):
        kept, rest = best[first : first + _CHUNK], maps[first:]
        for s in starts:
            a, b, c, d = rest[s[0] :], rest[s[1] :], rest[s[2] :], rest[s[3] :]
            e, f, g, h = rest[s[4] :], rest[s[5] :], rest[s[6] :], rest[s[7] :]
            for i in range(len(kept)):
                early = _halfway(_halfway(a[i], b[i]), _halfway(c[i], d[i]))
                late = _halfway(_halfway(e[i], f[i]), _halfway(g[i], h[i]))
                kept[i] = max(kept[i], _halfway(early, late))
    sums, zero, unit = np.empty(size, np.float32), np.float32(_ZERO + _ROUNDED_UP), np.float32(_BLOCKS / noise)
    for i in range(size):
        sums[i] = (np.float32(best[i]) - zero) * unit
    return sums
