"""One row of the table of tracks, and all that is known of a frame when a row is weighed against it."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from slr_tracker.detection.spot import FOOTPRINT


class Explanation(IntEnum):
    SATELLITE = 0
    """Follows the mount."""
    STAR = 1
    FIXED = 2
    """On the sensor: a defect, text, the beam."""
    OTHER = 3
    """Moves otherwise: an aircraft, another satellite, cloud."""
    NOISE = 4


ON_SENSOR, WITH_STARS, FIRST_FREE = 0, 1, 2
"""Each track has a bank of motion filters: these two, and then free ones from the calmest to the liveliest."""
ACCELERATIONS = np.array([0.0006, 0, 0.0006, 0.006, 0.05, 0.3])
FIRST_SPEEDS = np.array([0.06, 0.06, 0.06, 0.2, 0.4, 1.3])
"""For each filter, in spot widths and frames: the standard deviation of a change of velocity, and of the first one."""
FILTERS = len(ACCELERATIONS)
GHOST_SHARE = 0.005
"""A thing so much fainter than a spot may be its reflection, or a trace that compression has left of it."""
UNVOUCHED = -2.0
"""The `appearance` of a track that the network has had no proper look at: most such things are no spots."""
OUT_OF_QUESTION = -20.0
"""A track that is less likely than this to be as slow as the satellite is neither a candidate nor a rival."""
ON_SKY = 10.0
"""The evidence of motion over the sensor from which a track is never again taken for a part of it."""

TRACK = np.dtype(
    [
        # The estimate in the newest frame. `snr` is the usual signal, and `frame_snr` that frame's.
        *FOOTPRINT.descr,
        *((name, "f8") for name in ("time_s", "variance_px2", "velocity_px2_s2", "frame_snr", "measured_px2")),
        *((name, "c16") for name in ("velocity_px_s", "measured_px", "mount_px", "stars_px")),
        # The filters: place, velocity, their covariance as three numbers, and the logarithm of a weight.
        ("places_px", "c16", FILTERS),
        ("velocities_px_s", "c16", FILTERS),
        ("covariances", "f8", (FILTERS, 3)),
        ("weights", "f8", FILTERS),
        # What is learnt of the spot. `flicker` and `width_doubt` are variances of logarithms.
        *((name, "f8") for name in ("width_px", "width_doubt", "flicker", "seeing_px2")),
        # The log odds that it is no noise, and that it shows now. A `faint` one is followed in frames without scenery.
        *((name, "f8") for name in ("score", "best_score", "covered", "visibility", "seen_s", "frames")),
        *((name, "?") for name in ("visible", "faint", "jumped", "bystander")),
        # Where it lay at first, on the sensor and mount-compensated; and the most evidence that it has left or kept to
        # that pixel.
        *((name, "c16") for name in ("first_px", "first_compensated_px")),
        *((name, "f8") for name in ("first_px2", "moved", "stayed")),
        # Where it lay a while ago, mount-compensated, and where the stars were then.
        *((name, "c16") for name in ("anchor_px", "anchor_stars_px")),
        *((name, "f8") for name in ("anchor_s", "anchor_px2")),
        # The network's word: its scores and box, the log-likelihood ratio of a spot against anything and against a
        # few warm pixels, and `frames` at the time.
        *((name, "f8") for name in ("point", "trail", "appearance", "smoothness", "classified")),
        ("box_px", "c16"),
        # The log-likelihood of each Explanation, with its prior, and the log odds of the satellite against the rest.
        ("explanations", "f8", len(Explanation)),
        ("odds", "f8"),
        # The least and the most that its speed can have been.
        ("speeds_px_s", "f8", 2),
    ],
    align=True,
)


class Circumstances(NamedTuple):
    time_s: float
    interval_s: float
    exposure_s: float
    mount_px: complex
    """As in the View, less the shake that the stars show."""
    mount_px2: float
    untried_px: float
    stars_px: complex
    """How far the stars have gone, mount-compensated."""
    stars_px2: float
    """The variance of their newest step; negative if their motion is unknown."""
    drift_px_s: complex
    slowest_px_s: float
    """Whatever is slower than this may be the satellite."""
    slow_widths_s: float
    """The same in the track's own widths, if that is more."""
    width_px: float
    """That of the stars, or 0 until they have shown it."""
    bad_pixels: int
    lasting_noise: float
    clutter: float
    """Blobs a pixel."""
    excess: float
    """The noise of a spot's signal in a whitened frame."""


@register_jitable
def moved_px(track: np.void, now: Circumstances) -> complex:
    """How far a track should have gone over the sensor since its own frame."""
    return track["velocity_px_s"] * (now.time_s - track["time_s"]) - (now.mount_px - track["mount_px"])
