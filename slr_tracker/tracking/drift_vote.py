"""Find the one velocity that most blobs share, without knowing which blob is which."""

from collections import deque

import numpy as np

from slr_tracker.detection.blobs import Blobs

_VOTERS = 12
_STEPS = 3
_FLUX_RATIO = 2.5


class DriftVote:
    """Each pairing of a blob with one of the frame before votes for a velocity. Only true pairs keep agreeing."""

    def __init__(self) -> None:
        self._previous: tuple[Blobs, np.ndarray, float] | None = None
        self._ballots: deque[np.ndarray] = deque(maxlen=_STEPS)
        """For each step between frames, rows of velocity x, y, tolerance and weight."""
        self._step_s = 1.0

    def add(self, blobs: Blobs, weights: np.ndarray, time_s: float) -> None:
        voters = np.flatnonzero(weights)[:_VOTERS]
        blobs, weights = blobs[voters], weights[voters]
        if self._previous:
            before, before_weights, before_s = self._previous
            self._step_s = time_s - before_s
            new, old = np.nonzero(np.abs(np.log(blobs.snr[:, None] / before.snr)) < np.log(_FLUX_RATIO))
            moves_px = blobs.places_px[new] - before.places_px[old]
            trails_px, lengths_px = blobs.trail_px[new], np.hypot(*blobs.trail_px[new].T)
            # A trail lies along its own motion, and is no longer than that.
            sideways = np.abs(moves_px[:, 0] * trails_px[:, 1] - moves_px[:, 1] * trails_px[:, 0])
            distance_px = np.hypot(*moves_px.T)
            fits = (lengths_px < 6) | ((sideways < 0.3 * distance_px * lengths_px) & (distance_px > 0.6 * lengths_px))
            tolerance_px = 1.2 + 0.1 * lengths_px + 0.03 * distance_px
            ballots = np.column_stack(
                [moves_px / self._step_s, tolerance_px / self._step_s, np.minimum(weights[new], before_weights[old])]
            )
            self._ballots.append(ballots[fits])
        self._previous = blobs, weights, time_s

    def support(self, velocities_px_s: np.ndarray) -> np.ndarray:
        """For each velocity, the weight of the blobs that had it in the newest step and in one before."""
        if len(self._ballots) < 2:
            return np.zeros(len(velocities_px_s))
        *older, newest = (self._agreeing(velocities_px_s, ballots) @ ballots[:, 3] for ballots in self._ballots)
        return np.minimum(newest, np.max(older, axis=0))

    def winner(self) -> tuple[np.ndarray, float]:
        """The best velocity and its support."""
        if len(self._ballots) < 2 or not len(self._ballots[-1]):
            return np.zeros(2), 0.0
        velocities = self._ballots[-1][:, :2]
        support = self.support(velocities)
        best = (support * self.handicap(velocities)).argmax()
        ballots = np.concatenate(self._ballots)
        return np.median(ballots[self._agreeing(velocities[best : best + 1], ballots)[0], :2], axis=0), support[best]

    def handicap(self, velocities_px_s: np.ndarray) -> np.ndarray:
        """Satellites, ghosts and the beam all stand still, so standing still is weaker evidence of being a star."""
        return np.where(np.hypot(*velocities_px_s.T) * self._step_s < 1, 0.6, 1.0)

    @staticmethod
    def _agreeing(velocities_px_s: np.ndarray, ballots: np.ndarray) -> np.ndarray:
        apart = (velocities_px_s[:, :1] - ballots[:, 0]) ** 2 + (velocities_px_s[:, 1:] - ballots[:, 1]) ** 2
        return apart < ballots[:, 2] ** 2
