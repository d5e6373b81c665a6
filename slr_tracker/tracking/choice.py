"""Read the target from the table, or say why there is none. The operator's word comes first."""

import math
from dataclasses import dataclass, field

import numpy as np

from slr_tracker.messages import InhibitReason, Reason
from slr_tracker.tracking.track import GHOST_SHARE, Explanation

REACH_PX = 10.0
"""How near to an object the operator must point."""
_WIDEST_REACH_PX = 30.0
_EXTEND_S = 5.0
_OUTDONE = 3.0
_UNCLASSIFIED = 3.0
"""A rival that the network has not seen yet is given the benefit of the doubt, in log odds."""

NO_TARGET = InhibitReason(Reason.NO_TARGET, "no satellite is in view")
_PICK_UNSEEN = InhibitReason(Reason.NO_TARGET, "nothing is in view where the operator picked the target")
_STAYED = InhibitReason(
    Reason.NO_TARGET, "the spot did not answer a move: it is on the sensor, or the mount is not applying the offsets"
)
_SEVERAL = InhibitReason(Reason.AMBIGUOUS, "several points could be the satellite; pick one")
_ALL_STILL = InhibitReason(Reason.AMBIGUOUS, "everything in view stands still, so motion cannot tell; pick the target")
_WAITING = InhibitReason(
    Reason.AMBIGUOUS, "motion has not yet told the points in view from stars; wait, or pick the target"
)


def lock_threshold(false_locks_per_hour: float) -> float:
    """The priors count objects an hour for each satellite, so the log odds against a false lock give its rate."""
    return max(-math.log(false_locks_per_hour), 0.5)


def is_refuted(track: np.void, tracks: np.ndarray, threshold: float, picked: bool) -> bool:
    """The other end of the sequential test. Speed alone refutes nothing, since a hand on the paddle also gives that."""
    satellite, star, fixed, _, noise = track["explanations"].tolist()
    if picked:
        return bool(fixed > threshold and track["stayed"] > threshold)
    # Only one is our satellite, so a sure rival counts against a target that has become doubtful.
    rival = tracks["odds"][tracks["visible"]].max(initial=-math.inf)
    outdone = rival > threshold and rival - track["odds"] > _OUTDONE
    return bool(outdone or max(star, fixed, noise, -track["appearance"]) > threshold)


def spots(tracks: np.ndarray) -> np.ndarray:
    """Which tracks are surely real, show now and look like a spot."""
    return (tracks["score"] > 0) & tracks["visible"] & (tracks["appearance"] > 0)


def pickable(tracks: np.ndarray, threshold: float) -> np.ndarray:
    """Which tracks the operator's word is enough to lock on."""
    stayed = tracks["explanations"][:, Explanation.FIXED] > threshold
    return (tracks["score"] > threshold) & tracks["visible"] & (tracks["appearance"] > -3) & ~stayed


@dataclass
class Mark:
    """An object that the operator has pointed at, mount-compensated. It moves along with the object."""

    place_px: complex
    velocity_px_s: complex
    time_s: float

    @classmethod
    def of(cls, track: np.void, mount_px: complex) -> Mark:
        return cls(track["place_px"] + mount_px, track["velocity_px_s"], track["time_s"])

    def place_at(self, time_s: float) -> complex:
        return self.place_px + self.velocity_px_s * min(time_s - self.time_s, _EXTEND_S)

    def nearest(self, tracks: np.ndarray, time_s: float, mount_px: complex) -> np.void | None:
        apart_px = np.abs(tracks["place_px"] + mount_px - self.place_at(time_s))
        reach_px = min(REACH_PX + 2 * (time_s - self.time_s), _WIDEST_REACH_PX)
        return tracks[apart_px.argmin()] if apart_px.min(initial=math.inf) < reach_px else None


@dataclass
class Choice:
    picked: Mark | None = None
    rejected: list[Mark] = field(default_factory=list)

    def rejected_ids(self, tracks: np.ndarray, time_s: float, mount_px: complex) -> list[int]:
        tracks = tracks.compress(_slow_and_real(tracks)) if self.rejected else tracks
        return [t["id"] for mark in self.rejected if (t := mark.nearest(tracks, time_s, mount_px)) is not None]

    def follow(self, tracks: np.ndarray, time_s: float, mount_px: complex) -> None:
        """Move each rejection along with its object."""
        tracks = tracks.compress(_slow_and_real(tracks)) if self.rejected else tracks
        for n, mark in enumerate(self.rejected):
            if (track := mark.nearest(tracks, time_s, mount_px)) is not None:
                self.rejected[n] = Mark.of(track, mount_px)

    def choose(self, tracks: np.ndarray, time_s: float, mount_px: complex, threshold: float) -> np.void | InhibitReason:
        allowed = tracks["score"] > np.where(tracks["visible"], -threshold, 0)
        for track_id in self.rejected_ids(tracks, time_s, mount_px):
            allowed &= tracks["id"] != track_id
        tracks = tracks.compress(allowed)
        stayed = tracks["explanations"][:, Explanation.FIXED] > threshold
        if self.picked:
            found = self.picked.nearest(tracks.compress(pickable(tracks, threshold)), time_s, mount_px)
            return _PICK_UNSEEN if found is None else found
        if not len(tracks):
            return NO_TARGET
        # Only one of them is our satellite, and that is far likelier to be the slower of two.
        least_px_s, most_px_s = tracks["speeds_px_s"].T + 1e-9
        best = (tracks["odds"] - 0.5 * np.log(most_px_s)).argmax()
        odds = np.exp(tracks["odds"] + _UNCLASSIFIED * (tracks["classified"] == 0))
        odds *= np.minimum(most_px_s[best] / least_px_s, 1) ** 3
        odds *= np.minimum(tracks["snr"] / tracks["snr"][best] / GHOST_SHARE, 1) ** 2
        rivals = float(np.delete(odds, best).sum())
        if tracks["odds"][best] - math.log1p(rivals) > threshold and tracks["seen_s"][best] == time_s:
            return tracks[best]
        if tracks["odds"][best] > threshold and rivals > 1:
            return _SEVERAL
        doubtful = spots(tracks) & (tracks["explanations"][:, Explanation.SATELLITE] > -3) & ~tracks["bystander"]
        if (doubtful & ~stayed).any():
            stars = tracks["explanations"].argmax(axis=1) == Explanation.STAR
            return _ALL_STILL if (doubtful & stars & (tracks["frames"] > 5)).sum() > 1 else _WAITING
        return _STAYED if doubtful.any() else NO_TARGET


def _slow_and_real(tracks: np.ndarray) -> np.ndarray:
    return (tracks["score"] > 0) & (tracks["explanations"][:, Explanation.SATELLITE] > -5)
