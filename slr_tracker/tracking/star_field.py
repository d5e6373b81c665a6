"""The stars: how they drift together, which blobs they are and where they will be next."""

import math
from collections import deque

import numpy as np
from numba import njit

from slr_tracker.detection.blobs import Blobs
from slr_tracker.detection.judge import Verdict
from slr_tracker.tracking.drift_vote import DriftVote

PROOF_PX = 6.0
"""A blob that has kept its place among the others while they drifted this far is a star."""
TRAIL_WEIGHT = _LEAST_SUPPORT = 2.0
_MATCH_PX = 1.8
_MOST_MISSES = 6
_FRESH_SURVEYS = 12

_ENTRY = np.dtype(
    [
        ("place_px", float, 2),
        ("trail_px", float, 2),
        ("snr", float),
        ("width_px", float),
        ("field_at_birth_px", float, 2),
        ("is_star", bool),
        ("misses", int),
        ("verdict", object),
    ],
    align=True,
)


class StarField:
    """All places are in still coordinates."""

    def __init__(self) -> None:
        self.velocity_px_s: np.ndarray | None = None
        """Known once two points or one trail have shown it."""
        self.support = 0.0
        """How many blobs share it; a trail counts twice."""
        self._vote = DriftVote()
        self._entries = np.zeros(0, _ENTRY)
        self._track: deque[tuple[float, float, float]] = deque(maxlen=320)
        """Time, and how far the field had drifted by then."""
        self._time_s = 0.0
        self._unseen = _FRESH_SURVEYS
        self._trail_lengths: deque[float] = deque(maxlen=30)

    @property
    def fresh(self) -> bool:
        """Whether stars have confirmed the velocity lately. It changes in the course of a pass."""
        return self.velocity_px_s is not None and self._unseen < _FRESH_SURVEYS

    @property
    def least_step_px(self) -> float:
        """Stars so fast that none is seen twice still show by their trails how far they move in a frame."""
        lengths = sorted(length for length in self._trail_lengths if length)
        return lengths[len(lengths) // 2] if len(lengths) >= 3 else 0.0

    def drifts_px(self, since_s: np.ndarray, until_s: float) -> np.ndarray:
        """How far the stars moved from each of some times until another, shake of the whole picture included."""
        assert self.velocity_px_s is not None
        times, x, y = np.array(self._track).T
        ends = np.append(since_s, until_s)
        places = np.column_stack([np.interp(ends, times, x), np.interp(ends, times, y)])
        places += (ends - ends.clip(times[0], times[-1]))[:, None] * self.velocity_px_s
        return places[-1] - places[:-1]

    def suggest(self, velocity_px_s: np.ndarray) -> None:
        """Take the velocity of stars that only the stack can see. It never counts as fresh."""
        if not self.fresh:
            self.velocity_px_s = velocity_px_s
            self._track.clear()
            self._track.append((self._time_s, 0.0, 0.0))

    def stars_at(self, time_s: float) -> Blobs:
        stars = self._entries[self._entries["is_star"]]
        return Blobs(stars["place_px"] + self._step_px(time_s), stars["snr"], stars["width_px"], stars["trail_px"])

    def recall(self, blobs: Blobs, time_s: float) -> list[Verdict | None]:
        """What the network said of those blobs that it has judged before, so that it need not be asked again."""
        entries = self._entries[self._entries["is_star"]]
        matches = _match(blobs, entries["place_px"] + self._step_px(time_s), 1.0)
        return [entries["verdict"][match] if match >= 0 else None for match in matches.tolist()]

    def forget(self, place_px: np.ndarray, radius_px: float) -> None:
        self._entries = self._entries[np.hypot(*(self._entries["place_px"] - place_px).T) > radius_px]

    def update(
        self,
        blobs: Blobs,
        verdicts: list[Verdict | None],
        weights: np.ndarray,
        time_s: float,
        hidden_px: np.ndarray | None,
    ) -> np.ndarray:
        """Take in one frame's blobs, and return which are stars. Those behind `hidden_px` are not missed.

        `weights` say how much each blob counts as a witness of the drift: 1 for a point, 0 for no source at all.
        """
        trails = blobs[(weights == TRAIL_WEIGHT) & (blobs.snr > 7)]
        self._trail_lengths.append(float(np.hypot(*trails.trail_px.T).max(initial=0)))
        self._vote.add(blobs, weights, time_s)
        # While most of the bright blobs turn up where they should, no other velocity can win.
        if self._unseen or self.support < 0.6 * weights[:24].sum():
            self._consider_vote(time_s)

        is_star, matches = np.zeros(len(blobs), bool), np.full(len(blobs), -1)
        if self.velocity_px_s is not None:
            matches = self._advance(blobs, weights, time_s)
            is_star = self._absorb(blobs, matches, verdicts, weights, hidden_px)
        else:
            self._entries = self._entries[:0]
        new = np.flatnonzero(matches < 0)
        born = np.zeros(len(new), _ENTRY)
        born["place_px"], born["trail_px"] = blobs.places_px[new], blobs.trail_px[new]
        born["snr"], born["width_px"] = blobs.snr[new], blobs.width_px[new]
        born["field_at_birth_px"] = self._track[-1][1:] if self._track else 0
        born["verdict"] = np.fromiter((verdicts[n] for n in new), object, len(new))
        self._entries, self._time_s = np.concatenate([self._entries, born]), time_s
        return is_star

    def _step_px(self, time_s: float) -> np.ndarray:
        return np.zeros(2) if self.velocity_px_s is None else self.velocity_px_s * (time_s - self._time_s)

    def _consider_vote(self, time_s: float) -> None:
        velocity, support = self._vote.winner()
        if support < _LEAST_SUPPORT:
            return
        if self.velocity_px_s is not None:
            both = np.array([velocity, self.velocity_px_s])
            challenger, holder = self._vote.support(both) * self._vote.handicap(both)
            apart_px = math.dist(velocity, self.velocity_px_s) * (time_s - self._time_s)
            if self.fresh and (challenger <= 1.5 * holder or apart_px < 2):
                return
        self.velocity_px_s, self.support, self._unseen = velocity, support, 0
        # The vote took two steps, which count toward the proof.
        self._entries = self._entries[self._entries["misses"] == 0]
        self._entries["is_star"], self._entries["field_at_birth_px"] = False, -self._step_px(time_s)
        self._track.clear()
        self._track.append((self._time_s, 0.0, 0.0))

    def _advance(self, blobs: Blobs, weights: np.ndarray, time_s: float) -> np.ndarray:
        """Move the entries by the drift that the brightest blobs show, and match all blobs to them."""
        assert self.velocity_px_s is not None
        entries, step_px = self._entries, self._step_px(time_s)
        voters = np.flatnonzero(weights)[:24]
        rough = _match(blobs[voters], entries["place_px"] + step_px, 1.5 + 0.05 * math.hypot(*step_px))
        voters, rough = voters[rough >= 0], rough[rough >= 0]
        support, self._unseen = weights[voters].sum(), self._unseen + 1
        if support >= _LEAST_SUPPORT or entries["is_star"][rough].any():
            misses_px = blobs.places_px[voters] - entries["place_px"][rough] - step_px
            # Of two, the faster: the other may be the satellite.
            middle = misses_px[np.argsort(misses_px @ step_px)[len(voters) // 2]]
            middle = np.median(misses_px, axis=0) if len(voters) > 2 else middle
            self.velocity_px_s = self.velocity_px_s + 0.25 * middle / (time_s - self._time_s)
            self.support, self._unseen = self.support + 0.3 * (support - self.support), 0
            step_px = step_px + middle
        entries["place_px"] += step_px
        self._track.append((time_s, self._track[-1][1] + step_px[0], self._track[-1][2] + step_px[1]))
        matches = _match(blobs, entries["place_px"], 0.02 * math.hypot(*step_px))
        # Entries follow their blobs only as fast as the field turns, or one could latch on to the satellite.
        seen = matches[matches >= 0]
        follow = min(math.hypot(*step_px) / 15, 1.0) * entries["is_star"][seen, None]
        entries["place_px"][seen] += follow * (blobs.places_px[matches >= 0] - entries["place_px"][seen])
        return matches

    def _absorb(
        self,
        blobs: Blobs,
        matches: np.ndarray,
        verdicts: list[Verdict | None],
        weights: np.ndarray,
        hidden_px: np.ndarray | None,
    ) -> np.ndarray:
        entries, found = self._entries, np.flatnonzero(matches >= 0)
        seen = matches[found]
        entries["misses"] += 1 if hidden_px is None else np.hypot(*(entries["place_px"] - hidden_px).T) > 8
        entries["misses"][seen] = 0
        entries["snr"][seen], entries["width_px"][seen] = blobs.snr[found], blobs.width_px[found]
        entries["trail_px"][seen] = blobs.trail_px[found]
        for blob, entry in zip(found.tolist(), seen.tolist(), strict=True):
            # A star that was too faint or cut by the edge is judged again.
            entries["verdict"][entry] = verdicts[blob] if weights[blob] else None
        travelled_px = np.hypot(*(self._track[-1][1:] - entries["field_at_birth_px"][seen]).T)
        entries["is_star"][seen] |= travelled_px >= PROOF_PX
        is_star = np.zeros(len(blobs), bool)
        is_star[found] = entries["is_star"][seen]
        self._entries = entries[entries["misses"] <= np.where(entries["is_star"], _MOST_MISSES, 2)]
        return is_star


def _match(blobs: Blobs, places_px: np.ndarray, slack_px: float) -> np.ndarray:
    """For each blob the index of the nearest place within reach, or -1. The middle of a trail is less sure."""
    reach_px = _MATCH_PX + slack_px + 0.2 * np.hypot(*blobs.trail_px.T)
    order = np.argsort(places_px[:, 0])
    first = np.searchsorted(places_px[order, 0], blobs.places_px[:, 0] - reach_px)
    return _nearest(np.ascontiguousarray(blobs.places_px), reach_px, np.ascontiguousarray(places_px), order, first)


@njit(cache=True)
def _nearest(
    points: np.ndarray, reach: np.ndarray, others: np.ndarray, order: np.ndarray, first: np.ndarray
) -> np.ndarray:
    matches = np.full(len(points), -1)
    for n in range(len(points)):
        least = reach[n]
        for k in order[first[n] :]:
            if others[k, 0] > points[n, 0] + reach[n]:
                break
            distance = math.hypot(others[k, 0] - points[n, 0], others[k, 1] - points[n, 1])
            if distance < least:
                least, matches[n] = distance, k
    return matches
