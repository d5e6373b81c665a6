"""Shift and add: propose straight, slow paths along which many frames together show a spot."""

import math
from collections import deque
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.blobs import Octave, binned, find_peaks, matched
from slr_tracker.detection.imaging.scenery import ring_mean
from slr_tracker.detection.imaging.whiten import spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import above

_BLOCK_FRAMES = (4, 16)
"""Frames are added up in blocks, without a shift. The longer blocks reach fainter and slower targets."""
_BLOCKS = 8
_FASTEST_BINS_PER_FRAME, _LONGEST_PATH_BINS, _PATH_STEP_BINS = 0.28, 7.5, 1.4
_MASKED_SNR, _PIXEL_CLIP = 5.5, 3.5
_LEVELS, _CLIP = 64, 12
_MOST_PROPOSALS = 12
_CHUNK = 1024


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
        image = _without_bright(octave.image, octave.evidence, octave.roughness)
        for _ in range(round(math.log2(self._bin_px)) - 1):
            image = binned(image) if min(image.shape) > 1 else image
        proposals = []
        for level, frames in enumerate(_BLOCK_FRAMES):
            self._open[level].append(_Block(image, time_s, origin_px))
            if len(self._open[level]) == frames // (1, *_BLOCK_FRAMES)[level]:
                image, time_s, origin_px = self._merged(self._open[level])
                self._open[level] = []
                evidence = matched(image, max(self.width_px / self._bin_px, 0.6))
                noise = max(spread(evidence[image != 0]), math.sqrt(frames))
                levels = (evidence * np.float32(_LEVELS / noise)).clip(-_LEVELS * _CLIP, _LEVELS * _CLIP)
                self._blocks[level].append(_Block(levels.astype(np.int16), time_s, origin_px))
                self._closed += not level
                # A full stack changes little with each short block.
                if level or len(self._blocks[0]) < _BLOCKS or self._closed % 2:
                    proposals += self._search(list(self._blocks[level]), frames)
            else:
                break
        return proposals

    def _merged(self, parts: list[_Block]) -> _Block:
        total, origin_px = np.zeros_like(parts[0].evidence), parts[-1].origin_px
        for image, _, own_px in parts:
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
        # The maps lie end to end, with zeros between them. Those that are still missing are zeros too.
        gap, shifts = np.abs(shifts).max(), np.pad(shifts, ((0, 0), (0, _BLOCKS - len(blocks))))
        firsts = gap + (size + gap) * np.arange(_BLOCKS)
        maps, starts = np.zeros(firsts[-1] + size + gap, np.int16), firsts + shifts
        for first, block in zip(firsts, blocks, strict=False):
            maps[first : first + size] = block.evidence.ravel()
        # The beam, text and the paths of faint stars roughen the sum around them, and there a peak counts for less.
        still = _best_sum(maps, starts[:1], size).reshape(shape) / np.float32(noise)
        around = ring_mean(np.minimum(still * still, 100), 7, 19)
        roughness = np.sqrt(np.maximum(around / 1.7, max(spread(still), 1) ** 2))
        best = _best_sum(maps, starts, size).reshape(shape) / (np.float32(noise) * roughness)
        trials = best.size * len(paths) / 3
        proposals = []
        for peak in find_peaks(best, math.sqrt(2 * math.log(trials * frames / 4)))[:_MOST_PROPOSALS].tolist():
            sums = maps[peak + starts].sum(axis=1)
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
def _without_bright(image: np.ndarray, evidence: np.ndarray, roughness: float) -> np.ndarray:
    most = np.float32(_PIXEL_CLIP * roughness)
    dim = np.empty_like(image)
    for y in range(len(image)):
        row, clipped = image[y], dim[y]
        for x in range(len(row)):
            clipped[x] = min(max(row[x], -most), most)
    for place in above(evidence, _MASKED_SNR * roughness):
        y, x = divmod(place, image.shape[1])
        for j in range(max(y - 2, 0), min(y + 3, len(dim))):
            for i in range(max(x - 2, 0), min(x + 3, dim.shape[1])):
                dim[j, i] = 0
    return dim


@kernel
def _best_sum(maps: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
    """For each flat index, the highest over paths of the sum of eight maps, each read from the path's start in it.

    A path that leaves one side of the frame picks up noise from the other, which does no harm
    to a proposal and lets the loops run over whole cache-sized chunks.
    """
    best = np.full(size, -32768, np.int16)
    for first in range(0, size, _CHUNK):
        kept, rest = best[first : first + _CHUNK], maps[first:]
        for s in starts:
            a, b, c, d = rest[s[0] :], rest[s[1] :], rest[s[2] :], rest[s[3] :]
            e, f, g, h = rest[s[4] :], rest[s[5] :], rest[s[6] :], rest[s[7] :]
            for i in range(len(kept)):
                kept[i] = max(kept[i], np.int16(a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]))
    return best
