"""The table of tracks: rows are born of blobs, weighed against each frame, and deleted when they have ended."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import squares_around, touching
from slr_tracker.detection.spot import FOOTPRINT, GLARE_WIDTHS, glare, glaring
from slr_tracker.tracking.likelihood import BLOB_SNR, cloud_around
from slr_tracker.tracking.track import TRACK, UNVOUCHED, Circumstances, Explanation, moved_px
from slr_tracker.wire.packing import Array

_HOPELESS = 8.0
"""A track that has never been real ends when its score has fallen by this much."""
_BIRTH_MEMORY_FRAMES = 50
_SHORTEST_PACE_S = 0.04
"""Lives and speeds are judged in frames. A faster camera neither slows the stars nor has them surveyed oftener."""
_STAR, _FIXED = int(Explanation.STAR), int(Explanation.FIXED)


def _check(tracks: np.ndarray) -> np.ndarray:
    """The kernels turn places and widths into indices."""
    for name in TRACK.names or ():
        if "px" in name and not (np.abs(tracks[name]) < 1e12).all():
            raise ValueError(f"{name} is out of range")
    if not ((tracks["width_px"] > 0) & (tracks["width_px"] < 1000)).all():
        raise ValueError("width_px is out of range")
    return tracks


@dataclass
class TrackTable:
    tracks: Annotated[np.ndarray, Array(TRACK, None), AfterValidator(_check)] = field(
        default_factory=lambda: np.zeros(0, TRACK)
    )
    _births: float = 1.0
    _frames: int = 0
    _last_id: int = 0

    def find(self, track_id: int) -> np.ndarray:
        """That row as an array, which is empty if there is none. Changing it changes the table."""
        index = self.tracks["id"].searchsorted(track_id)
        return self.tracks[index : index + int(index < len(self.tracks) and self.tracks["id"][index] == track_id)]

    def first_score(self, interval_s: float) -> float:
        """The prior of a blob: one satellite an hour, among all the blobs that nothing explains."""
        return -math.log(max(self._births, 0.3) * 3600 / interval_s)

    def new_tracks(self, blobs: np.ndarray, now: Circumstances, score: float) -> np.ndarray:
        tracks = np.zeros(len(blobs), TRACK)
        _begin(tracks, blobs, now, score, self._last_id + 1)
        self._last_id += len(blobs)
        return tracks

    def add(self, tracks: np.ndarray) -> None:
        if len(tracks):
            self.tracks = np.concatenate([self.tracks.view(np.uint8), tracks.view(np.uint8)]).view(TRACK)

    def take_up(self, blobs: np.ndarray, now: Circumstances, image: np.ndarray, corner_px: complex) -> None:
        """Begin a track for each blob that neither the tracks nor the cloud around it account for."""
        blobs = blobs.compress(unexplained(blobs, self.tracks, now, image, corner_px))
        if self._frames:
            self._births += (len(blobs) - self._births) / min(self._frames, _BIRTH_MEMORY_FRAMES)
        self._frames += 1
        if len(blobs):
            self.add(self.new_tracks(blobs, now, self.first_score(now.interval_s)))

    def prune(self, now: Circumstances, coast_s: float, target_id: int) -> None:
        paced = now._replace(interval_s=max(now.interval_s, _SHORTEST_PACE_S))
        if not (alive := _alive(self.tracks, paced, coast_s, target_id)).all():
            self.tracks = self.tracks.compress(alive)

    def footprints(self, now: Circumstances) -> np.ndarray:
        """Of all that may cross another track, where it will be. Stars come last, with their ids negated."""
        return _footprints(self.tracks, now)


@kernel
def _begin(tracks: np.ndarray, blobs: np.ndarray, now: Circumstances, score: float, first_id: int) -> None:
    for n in range(len(blobs)):
        track, blob = tracks[n], blobs[n]
        place_px, width_px = blob["place_px"], blob["width_px"]
        track["id"], track["score"], track["visibility"], track["visible"] = first_id + n, score, 2.0, True
        track["best_score"], track["appearance"] = score, UNVOUCHED
        track["time_s"] = track["seen_s"] = track["anchor_s"] = now.time_s
        track["mount_px"], track["stars_px"], track["anchor_stars_px"] = now.mount_px, now.stars_px, now.stars_px
        track["place_px"] = track["first_px"] = place_px
        track["first_compensated_px"] = track["anchor_px"] = place_px + now.mount_px
        track["snr"] = track["frame_snr"] = blob["snr"]
        track["across_px"], track["trail_px"], track["width_px"] = blob["across_px"], blob["trail_px"], width_px
        track["frames"], track["flicker"], track["width_doubt"] = 1, 0.06, 0.1
        track["seeing_px2"] = (0.2 * width_px) ** 2
        variance_px2 = width_px**2 * min(3 / blob["snr"] ** 2 + 0.01, 0.5)
        track["variance_px2"] = track["first_px2"] = track["anchor_px2"] = variance_px2
        track["places_px"][:] = place_px
        track["covariances"][:, 0] = variance_px2 + track["seeing_px2"]


@kernel
def unexplained(
    blobs: np.ndarray, tracks: np.ndarray, now: Circumstances, image: np.ndarray, corner_px: complex
) -> np.ndarray:
    sources = np.empty(len(tracks), FOOTPRINT)
    count = 0
    for k in range(len(tracks)):
        if tracks[k]["visible"] and now.time_s - tracks[k]["seen_s"] < 3.5 * now.interval_s:
            _copy_footprint(tracks[k], sources[count])
            sources[count]["snr"] = max(tracks[k]["snr"], tracks[k]["frame_snr"], 3.0)
            count += 1
    left, squares, near = np.ones(len(blobs), np.bool_), glaring(sources[:count]), np.empty(count, np.int64)
    for n in range(len(blobs)):
        light, place_px, width_px = 0.0, blobs[n]["place_px"], blobs[n]["width_px"]
        for k in near[: touching(squares, count, place_px, GLARE_WIDTHS * width_px, near)]:
            light += glare(sources[k], place_px, width_px)
        snr = blobs[n]["snr"]
        left[n] = snr > 2.5 * light and snr > BLOB_SNR * cloud_around(image, place_px - corner_px, width_px, now.excess)
    return left


@kernel
def _copy_footprint(track: np.void, source: np.void) -> None:
    source["id"], source["place_px"], source["snr"] = track["id"], track["place_px"], track["snr"]
    source["across_px"], source["trail_px"] = track["across_px"], track["trail_px"]


@kernel
def _footprints(tracks: np.ndarray, now: Circumstances) -> np.ndarray:
    sources, count = np.empty(len(tracks), FOOTPRINT), 0
    for n in range(2 * len(tracks)):
        track, stars_turn = tracks[n % len(tracks)], n >= len(tracks)
        kind = track["explanations"].argmax()
        spot = track["appearance"] > 0 and kind != _FIXED and track["score"] > 0
        passes = (
            kind == _STAR if stars_turn else kind != _STAR and (spot or abs(track["velocity_px_s"]) > now.slowest_px_s)
        )
        if passes and track["visible"] and track["frames"] > 1:
            _copy_footprint(track, sources[count])
            sources[count]["place_px"] += moved_px(track, now)
            sources[count]["id"] *= -1 if stars_turn else 1
            count += 1
    return sources[:count]


@kernel
def _alive(tracks: np.ndarray, now: Circumstances, coast_s: float, target_id: int) -> np.ndarray:
    alive, places_px = np.ones(len(tracks), np.bool_), tracks["place_px"]
    squares, close = squares_around(places_px, np.zeros(len(tracks))), np.empty(len(tracks), np.int64)
    for n in range(len(tracks)):
        track = tracks[n]
        # The longer a track has been followed, the longer its velocity is good for.
        life_s = min(max(2 * track["frames"] - 0.5, 8.5 * (track["score"] > 0)) * now.interval_s, coast_s)
        if track["explanations"].argmax() == _STAR and track["id"] != target_id:
            life_s = min(life_s, (8.5 if track["visible"] else 2.5) * now.interval_s)
        alive[n] = now.time_s - track["seen_s"] <= life_s
        alive[n] &= track["score"] > min(track["best_score"] - _HOPELESS, 0)
        # Of two tracks of one thing, the target stays, or else the older.
        for k in close[: touching(squares, n, places_px[n], 3 * track["width_px"], close)]:
            away_px = places_px[k] - places_px[n]
            if away_px.real**2 + away_px.imag**2 < (3 * track["width_px"]) ** 2 and alive[k] and alive[n]:
                other = tracks[k]
                apart_px = abs(other["velocity_px_s"] - track["velocity_px_s"]) * now.interval_s
                alike = 0.4 < other["width_px"] / track["width_px"] < 2.5 and apart_px < 0.2 * track["width_px"]
                # What has not proved itself real has no light of its own on top of something that has.
                alike |= track["score"] < 0 < other["score"] and abs(away_px) < other["width_px"]
                both_seen = min(other["seen_s"], track["seen_s"]) == now.time_s
                near = abs(away_px) < 1.5 * track["width_px"] or not both_seen
                if alike and near and other["visible"] and track["visible"]:
                    alive[k if track["id"] == target_id else n] = False
    return alive
