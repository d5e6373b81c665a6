"""Tracks too faint for any frame: the stack proposes a path, and a new row is run through the stored frames on it."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from slr_tracker.detection.blobs import BLOB, Octave
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.detection.imaging.tiles import window_around
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.stack import Proposal, ShiftAndAddStack
from slr_tracker.tracking.appearance import Appearances
from slr_tracker.tracking.explain import explain, remember
from slr_tracker.tracking.table import TrackTable
from slr_tracker.tracking.track import FIRST_FREE, TRACK, Circumstances
from slr_tracker.tracking.update import FAINTEST_SNR, advance

_STORED_FRAMES, _STORED_PX = (32, 128), 30_000_000
"""At least and at most so many frames are kept; in between, so many pixels."""
_LEVELS = 10
"""To a standard deviation, in 8 bits."""
_MOST_TRIED, _RETRY_FRAMES = 2, 14


class _Stored(NamedTuple):
    levels: np.ndarray
    now: Circumstances
    sources: np.ndarray


class FaintSearch:
    def __init__(self, corner_px: complex, width_px: float, sensor: SensorModel) -> None:
        """For one window of the frames."""
        self._corner_px, self.stack, self._sensor = corner_px, ShiftAndAddStack(width_px), sensor
        self._stored: deque[_Stored] = deque(maxlen=_STORED_FRAMES[1])
        self._tried: list[tuple[float, complex]] = []

    def add(self, image: np.ndarray, halved: Octave, now: Circumstances, sources: np.ndarray) -> list[Proposal]:
        """`halved` is without scenery."""
        self._stored.append(_Stored(_in_levels(image), now, sources))
        if len(self._stored) > max(_STORED_FRAMES[0], _STORED_PX / image.size):
            self._stored.popleft()
        return self.stack.add(halved, now.time_s, now.mount_px + self._corner_px)

    def correct_pixels(self, index: np.ndarray) -> None:
        """Take newly found bad pixels out of the past too."""
        for stored in self._stored if len(index) else ():
            stored.levels.put(index, 0)

    def take_up(self, proposals: list[Proposal], table: TrackTable, appearances: Appearances) -> None:
        now, tried = self._stored[-1].now, 0
        self._tried = [old for old in self._tried if now.time_s - old[0] < _RETRY_FRAMES * now.interval_s]
        for proposal in proposals:
            tracks, place_px = table.tracks, _place_px(proposal, now)
            slow = np.abs(tracks["velocity_px_s"] - proposal.velocity_px_s) * now.interval_s < 0.5
            near = np.abs(tracks["place_px"] - place_px) < 2.5 * self.stack.width_px
            # The beam and its like are proposed again and again, and would leave no turn to the rest.
            if any(abs(proposal.place_px - old_px) < 5 * self.stack.width_px for _, old_px in self._tried):
                continue
            if (
                tried < _MOST_TRIED
                and not (
                    near
                    & slow
                    & (tracks["width_px"] < 2 * self.stack.width_px)
                    & tracks["visible"]
                    & (tracks["score"] > -12)
                ).any()
            ):
                tried += 1
                self._tried.append((now.time_s, proposal.place_px))
                table.add(self._run(proposal, table, appearances))

    def _run(self, proposal: Proposal, table: TrackTable, appearances: Appearances) -> np.ndarray:
        """The frames have chosen the path, so its prior is that of one among all places and seconds of an hour."""
        since_s = proposal.time_s - 1.1 * proposal.span_s - 2 * self._stored[-1].now.interval_s
        places = self._stored[-1].levels.size / (math.pi * self.stack.width_px**2)
        prior, track = -math.log(places * 3600), table.tracks[:0]
        seen: list[tuple[bytes, np.ndarray, complex]] = []
        for levels, now, sources in self._stored:
            if now.time_s < since_s:
                continue
            # The target may have come into view since the path's first frame.
            if not len(track) or not track["visible"][0] or track["score"][0] < prior - 3:
                track, seen = self._begin(proposal, table, now, prior), []
            place_px = track["place_px"].item() + track["mount_px"].item() - now.mount_px - self._corner_px
            window = window_around(levels.shape, place_px.real, place_px.imag, 32 + round(10 * self.stack.width_px))
            image = levels[window] * np.float32(1 / _LEVELS)
            corner_px = self._corner_px + complex(window[1].start, window[0].start)
            top, left = round(corner_px.imag), round(corner_px.real)
            bare = self._sensor.scenery.remove(image, np.s_[top : top + len(image), left : left + image.shape[1]])
            advance(track, image, bare, corner_px, now, sources)
            remember(track, now)
            if track["seen_s"][0] == now.time_s < self._stored[-1].now.time_s:
                seen.append((track.tobytes(), image, corner_px))
        if track["score"][0] <= prior + 2:
            return track[:0]
        for then, image, corner_px in seen:
            appearances.stack(np.frombuffer(then, TRACK)[0], image, corner_px)
        explain(track, now, -math.inf)
        return track

    def _begin(self, proposal: Proposal, table: TrackTable, now: Circumstances, prior: float) -> np.ndarray:
        width_px, snr = self.stack.width_px, max(1.1 * proposal.snr, FAINTEST_SNR)
        track = table.new_tracks(
            np.array([(0, _place_px(proposal, now), snr, width_px, 0, width_px)], BLOB), now, prior
        )
        track["velocities_px_s"], track["frames"], track["width_doubt"] = proposal.velocity_px_s, 4, 0.04
        track["covariances"][0, : FIRST_FREE + 1, 2] = (width_px / proposal.span_s) ** 2
        track["faint"] = True
        return track


@kernel
def _in_levels(image: np.ndarray) -> np.ndarray:
    levels, most = np.empty(image.shape, np.int8), np.float32(127)
    for y in range(len(image)):
        row, rounded = image[y], levels[y]
        for x in range(len(row)):
            rounded[x] = np.int32(np.rint(min(max(row[x] * np.float32(_LEVELS), -most), most)))
    return levels


def _place_px(proposal: Proposal, now: Circumstances) -> complex:
    return proposal.place_px + proposal.velocity_px_s * (now.time_s - proposal.time_s) - now.mount_px
