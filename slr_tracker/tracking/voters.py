"""Which tracks have a say in how the stars have moved."""

import math

import numpy as np

from slr_tracker.detection.blobs import BLOB
from slr_tracker.detection.kernel import kernel
from slr_tracker.tracking.likelihood import BLOB_SNR
from slr_tracker.tracking.track import GHOST_SHARE, Explanation

SPOT_APPEARANCE = 1.0
_SATELLITE = int(Explanation.SATELLITE)
_MOST_VOTERS, _MOST_BLOBS = 100, 200


@kernel
def voters(tracks: np.ndarray, ignored: np.ndarray, seen_s: float, corner_px: complex, blobs: np.ndarray) -> np.ndarray:
    """Of those seen at that time, as blobs in the window at `corner_px`, brightest first.

    What stands still among the new `blobs` votes only if the network has called it a spot: it could be text.
    """
    brightest, voting = 0.0, np.zeros(len(tracks), np.bool_)
    for n in range(len(tracks)):
        if tracks[n]["appearance"] > SPOT_APPEARANCE and tracks[n]["explanations"][_SATELLITE] > -1:
            brightest = max(brightest, tracks[n]["snr"])
    for n in range(len(tracks)):
        track = tracks[n]
        voting[n] = track["seen_s"] == seen_s and track["snr"] > BLOB_SNR - 1 and track["id"] not in ignored
        voting[n] &= _is_spot(track, brightest) or track["explanations"][_SATELLITE] <= -1 or track["frames"] < 3
    index, before, count = np.flatnonzero(voting), np.zeros(_MOST_VOTERS, BLOB), 0
    for n in index[np.argsort(-tracks["snr"][index], kind="mergesort")[:_MOST_VOTERS]]:
        track, blob, apart_px2 = tracks[n], before[count], math.inf
        blob["id"], blob["place_px"], blob["snr"] = track["id"], track["place_px"] - corner_px, track["snr"]
        blob["across_px"], blob["trail_px"], blob["width_px"] = track["across_px"], track["trail_px"], track["width_px"]
        for k in range(min(len(blobs), _MOST_BLOBS)):
            away_px = blobs[k]["place_px"] - blob["place_px"]
            apart_px2 = min(apart_px2, away_px.real**2 + away_px.imag**2)
        count += _is_spot(track, brightest) or apart_px2 > (0.6 * track["width_px"]) ** 2
    return before[:count]


@kernel
def _is_spot(track: np.void, brightest: float) -> bool:
    return min(track["appearance"], track["smoothness"]) > SPOT_APPEARANCE and track["snr"] > GHOST_SHARE * brightest
