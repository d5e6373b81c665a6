"""What is each track? The log-likelihood of every explanation, with its prior, from how it moves and looks.

Motion counts by net displacement in the three frames of reference: sensor, mount and stars. Summed from frame to
frame, the small errors that last (a turning field, a blend, a wrong scale) would grow into false certainty.
"""

import math

import numpy as np

from slr_tracker.detection.kernel import kernel
from slr_tracker.tracking.track import ON_SKY, UNVOUCHED, Circumstances

# Priors: the logarithm of how many there are of a kind for each satellite, among the things that come into question.
_STARS = 5.0
_FIXED, _FIXED_NEIGHBOUR, _NEIGHBOURS_PX, _NEIGHBOURS_WIDTHS = -4.0, 3.0, 30.0, 15.0
"""This one is low, since a spot that has not moved is probed before it is followed.
Text, cloud and the beam come in many pieces, so each shapeless neighbour makes one more piece likelier."""
_WARM_SPOTS = 0.05
"""How many such spots over SNR 1 escape the sensor's model for each bad pixel that it knows."""
_HOP = 0.03
"""The chance that a track seems to move because it has gone from some warm pixels to others."""
_SMEARED, _SMEAR_PX = 1.4, 0.8
"""The excess of noise that shows a camera to smear its pixels, and their width for each unit of it."""
_SHAPELESS = -5.0
"""Slow things on the sky that are no spot, such as cloud."""
_FAST = (0.0, -3.0)
"""Things just too fast for the satellite, without and with other stars to say that they are none."""
_FAST_FROM = 1.5
"""Times the satellite's greatest speed. Stars never drift by less than 15 arcseconds a second behind one."""
_OTHER_SATELLITES = -6.5
_BYSTANDER = 10.0
"""A thing that was seen beside the target is not the target."""

_SHAPE_WIDTHS, _SHAPE_PX = 0.25, 0.4
"""How far the centre of a spot can seem to move as its shape changes, or a pixel of it is corrected."""
_STAR_WIDTHS, _STAR_SHARE = 0.4, 0.05
"""The same for a star against the others, and what distortion and a turning field add for each pixel of drift."""
_WIDTH_ERROR, _WIDTH_SPREAD, _BLOOMING = 0.2, 0.13, 0.2
_CLOUD_PX, _CLOUD_SNR = 4.0, 40.0
"""With no stars to show the focus, what is wider and fainter than this is ever likelier to be a patch of cloud."""
_MEMORY_FRAMES = 40
_MOST_STAYED = 14.0
_ANYWHERE = 3.0
"""What a satellite pays for being free to move, if it does."""


@kernel
def remember(tracks: np.ndarray, now: Circumstances) -> None:
    """Keep the record of where each track that this frame has measured has been."""
    for n in range(len(tracks)):
        track = tracks[n]
        if track["seen_s"] != now.time_s:
            continue
        compensated_px = track["place_px"] + now.mount_px
        variance_px2 = (
            track["first_px2"] + track["variance_px2"] + max(_SHAPE_WIDTHS * track["width_px"], _SHAPE_PX) ** 2
        )
        moved = abs(track["place_px"] - track["first_px"]) ** 2 / (2 * variance_px2)
        track["moved"] = max(track["moved"] * (track["moved"] >= ON_SKY), min(moved, 2 * _MOST_STAYED))
        if track["moved"] < ON_SKY and not now.untried_px:
            # The mount may be some ten times later than the doubt of a moving one allows for.
            variance_px2 += 2 * track["seeing_px2"] + 100 * now.mount_px2
            stayed = abs(compensated_px - track["first_compensated_px"]) ** 2 / (2 * variance_px2) - moved
            track["stayed"] = max(track["stayed"], min(stayed, _MOST_STAYED))
        age_s = now.time_s - track["anchor_s"]
        if age_s > _MEMORY_FRAMES * max(now.interval_s, 0.05):
            share = now.interval_s / age_s
            track["anchor_px"] += share * (compensated_px - track["anchor_px"])
            track["anchor_stars_px"] += share * (now.stars_px - track["anchor_stars_px"])
            track["anchor_s"] += share * age_s
            track["anchor_px2"] += share * (track["variance_px2"] - track["anchor_px2"])


@kernel
def _below(limit: float, sigma: float) -> float:
    return math.erfc(-limit / sigma / math.sqrt(2)) / 2


@kernel
def _width_evidence(track: np.void, stars_px: float) -> float:
    """The optics draw a satellite as they draw the stars. Only a bright one blooms, or is large enough to resolve."""
    if not stars_px:
        faintness = min(max(math.log(_CLOUD_SNR / track["snr"]), 0), 1)
        return -3 * max(math.log(track["width_px"] / _CLOUD_PX), 0) * faintness
    wider = math.log(track["width_px"] / stars_px)
    spread = _WIDTH_SPREAD if wider < 0 else _WIDTH_SPREAD + _BLOOMING * math.log(max(track["snr"] / 6, 1))
    return -min(
        max(abs(wider) - _WIDTH_ERROR, 0) ** 2 / (2 * (spread**2 + 2 / (track["snr"] ** 2 * track["frames"]))), 10.0
    )


@kernel
def explain(tracks: np.ndarray, now: Circumstances, least: float) -> None:
    """Passes over the tracks that were already less likely than `least` to be slow."""
    pieces_px = tracks["place_px"][
        (tracks["appearance"] < UNVOUCHED) & (tracks["explanations"][:, 0] > -1) & tracks["visible"]
    ]
    for n in range(len(tracks)):
        track, has_stars = tracks[n], now.stars_px2 >= 0
        if track["explanations"][0] < least:
            continue
        width_px, span_s = track["width_px"], track["time_s"] - track["anchor_s"]
        gone_px = track["place_px"] + track["mount_px"] - track["anchor_px"]
        variance_px2 = track["anchor_px2"] + track["variance_px2"] + 2 * track["seeing_px2"]
        sigma_px, slow_px = math.sqrt(variance_px2), max(now.slowest_px_s, now.slow_widths_s * width_px) * span_s
        slow = max(_below(slow_px - abs(gone_px), sigma_px), 1e-12)
        fast = math.exp(_FAST[int(has_stars)]) * _below(abs(gone_px) - _FAST_FROM * slow_px, sigma_px)
        fast = max(fast, math.exp(_FAST[1]) * (1 - slow))
        track["speeds_px_s"][0] = max(abs(gone_px) - sigma_px, 0) / (span_s + 1e-9)
        track["speeds_px_s"][1] = (abs(gone_px) + sigma_px) / (span_s + 1e-9)
        # Nor may it have sped up since. Over the first frames the displacement says the same, and more exactly.
        spare_px_s = _FAST_FROM * max(now.slowest_px_s, now.slow_widths_s * width_px) - abs(track["velocity_px_s"])
        if track["frames"] > 8:
            fast = max(fast, math.exp(_FAST[1]) * _below(-spare_px_s, math.sqrt(track["velocity_px2_s2"]) + 1e-9))
        drifted_px = track["stars_px"] - track["anchor_stars_px"]
        variance_px2 += (_STAR_WIDTHS * width_px) ** 2 + (_STAR_SHARE * abs(drifted_px)) ** 2 + now.stars_px2
        variance_px2 += abs(track["trail_px"]) ** 2 / 12 * (abs(gone_px) > 3 * width_px)
        appearance = track["appearance"] + _width_evidence(track, now.width_px)

        likelihoods = track["explanations"]
        likelihoods[0] = math.log(slow)
        likelihoods[1] = _STARS - abs(gone_px - drifted_px) ** 2 / (2 * variance_px2) if has_stars else -np.inf
        # Warm pixels side by side make a narrow spot, which the network cannot tell from a sharp satellite.
        # Compression and demosaicing smear them as they smear the noise, and then only a wider spot is none of them.
        smoothness = track["smoothness"]
        if now.excess > _SMEARED:
            smoothness = min(smoothness, (max(width_px - min(now.excess, 2) * _SMEAR_PX, 0) / _WIDTH_ERROR) ** 2 / 2)
        warm = _WARM_SPOTS * now.bad_pixels / track["snr"] ** 2 * math.exp(-smoothness)
        crowd, reach_px = 1.0, max(_NEIGHBOURS_PX + 3 * width_px, _NEIGHBOURS_WIDTHS * width_px)
        for piece_px in pieces_px[: len(pieces_px) * (slow > 1e-3)]:
            crowd += _FIXED_NEIGHBOUR * (0 < abs(piece_px - track["place_px"]) < reach_px)
        still = math.exp(track["stayed"] * (track["moved"] < ON_SKY) - max(track["moved"] - _ANYWHERE, 0))
        hopped = _HOP ** max(track["moved"] / _MOST_STAYED, 1)
        likelihoods[2] = math.log(crowd * math.exp(_FIXED - appearance) * still + warm * max(still, hopped))
        others = math.exp(_BYSTANDER if track["bystander"] else _OTHER_SATELLITES)
        likelihoods[3] = math.log(fast + slow * (crowd * math.exp(_SHAPELESS - appearance) + others))
        likelihoods[4] = -track["score"]
        track["odds"] = likelihoods[0] - math.log(np.exp(likelihoods[1:]).sum())
