"""The network's evidence: it is shown each track's stacked tile, and its score is read as a likelihood ratio."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numba.extending import register_jitable

from slr_tracker.detection.classifier import Classification, Network, classify, spot_tile
from slr_tracker.detection.imaging.sensor import SensorModel
from slr_tracker.detection.imaging.tiles import cut, shrinking, window_around
from slr_tracker.detection.imaging.whiten import spread
from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.spot import centroid, glare, local_sky
from slr_tracker.tracking.track import ON_SKY, UNVOUCHED, Explanation
from slr_tracker.wire.packing import Array, Given

SLOPE, OFFSET, RANGE = 1.7, -1.1, (-7.0, 5.0)
"""From the logit of the score to the log-likelihood ratio of a satellite against all else that stays in view.
`benchmarks.calibration` measures the first two."""
_CUT = -4.0
"""The most for a spot that the edge of the picture cuts: it may be the end of a beam or a trail."""
_SHORT_BOX_PX = 15.0
_UNREADABLE_SNR, _READABLE_SNR, _AMPLE_SNR = 5.0, 9.0, 17.0
_MOST_STACKED, _MOST_CLASSIFIED = 24, 4
_LONGEST_WAIT_FRAMES = 30
_LISTING_EVERY_S = 0.38
"""Stars are classified several at a time, which costs the network little more than one."""
_SATELLITE = int(Explanation.SATELLITE)

_WARM_PIXELS, _PIXEL_PRICE = 4, 2.0
"""So many lie together. The price, in log-likelihood, is that of choosing each one's place and level."""
_WARM_PX, _WARM_SPREAD_PX = 0.9, 0.11
"""The width of the spot that more of them make by chance."""
_BESIDE_BAD = 7.0
"""Bad pixels come in groups, and correcting one spreads the light of the rest."""


@dataclass
class Appearances:
    _network: Given[Network]
    _sensor: Given[SensorModel]
    _stacks: dict[int, tuple[Annotated[np.ndarray, Array(np.float32, "tile", "tile")], float]] = field(
        default_factory=dict
    )
    """For each faint track the mean of its tiles, and the variance of that."""
    _listed_s: float = -math.inf

    def stack(self, track: np.void, image: np.ndarray, corner_px: complex) -> None:
        snr = float(track["snr"])
        # Clipped, so that the stars that pass leave no streaks.
        tile = np.minimum(self._frame_tile(track, image, corner_px), 2.5 + snr)
        mean, variance = self._stacks.get(track["id"], (tile, math.inf))
        share = min(max(1 / (1 + 1 / variance), (snr / _AMPLE_SNR) ** 2), 1.0)
        self._stacks[int(track["id"])] = mean + share * (tile - mean), (1 - share) ** 2 * min(variance, 1) + share**2

    def update(
        self,
        tracks: np.ndarray,
        image: np.ndarray,
        bare: np.ndarray,
        corner_px: complex,
        sources: np.ndarray,
        target_id: int,
    ) -> None:
        """Classify what may be the satellite and is due; with time to spare, also stars, for the listing.

        `image` has its scenery, without which the tip of the beam would look like a spot. Only a target that
        has come from elsewhere is shown `bare` of it, since we steer that to the tip.
        """
        brought = (tracks["id"] == target_id) & (tracks["moved"] >= ON_SKY)
        faint, due, stars = _sort_out(tracks, sources, target_id)
        for n in faint.tolist():
            self.stack(tracks[n], bare if brought[n] else image, corner_px)
        if self._stacks:
            alive = set(tracks["id"].tolist())
            self._stacks = {key: stack for key, stack in self._stacks.items() if key in alive}
        chosen = [n for n in due.tolist() if self._stacked_snr(tracks[n]) > _UNREADABLE_SNR][:_MOST_CLASSIFIED]
        if len(chosen) < 2 and len(stars) and tracks["time_s"][stars[0]] - self._listed_s >= _LISTING_EVERY_S:
            chosen, self._listed_s = [*chosen, *stars.tolist()][:_MOST_CLASSIFIED], float(tracks["time_s"][stars[0]])
        if not chosen:
            return
        tiles = [self._tile(tracks[n], bare if brought[n] else image, corner_px) for n in chosen]
        classified = classify(self._network, tiles, tracks["width_px"][chosen].tolist())
        for n, tile, found in zip(chosen, tiles, classified, strict=True):
            track = tracks[n]
            # Its looks at one track are not independent, so they are averaged and not summed.
            share = 1 if not track["classified"] or _waited(track)[1] else max(2 / track["frames"], 0.3)
            track["appearance"] += share * (self._evidence(track, found, image, corner_px) - track["appearance"])
            track["smoothness"] = self._smoothness(track, tile)
            track["point"], track["trail"], track["box_px"], track["classified"] = *found, track["frames"]

    def _stacked_snr(self, track: np.void) -> float:
        return track["snr"] / math.sqrt(self._stacks.get(track["id"], (None, 1.0))[1])

    def _frame_tile(self, track: np.void, image: np.ndarray, corner_px: complex) -> np.ndarray:
        return spot_tile(image, track["place_px"] - corner_px, track["width_px"], self._network.tile_px)

    def _tile(self, track: np.void, image: np.ndarray, corner_px: complex) -> np.ndarray:
        if track["snr"] >= _AMPLE_SNR or track["id"] not in self._stacks:
            return self._frame_tile(track, image, corner_px)
        mean, variance = self._stacks[track["id"]]
        # What is fixed on the sensor does not average out.
        return mean / np.float32(max(math.sqrt(variance), spread(np.diff(mean)) / math.sqrt(2)))

    def _evidence(self, track: np.void, found: Classification, image: np.ndarray, corner_px: complex) -> float:
        place_px, width_px = track["place_px"] - corner_px, track["width_px"]
        evidence = min(max(SLOPE * spot_logit(found, width_px) + OFFSET, RANGE[0]), RANGE[1])
        # A no counts in full only once the tile is more than noise.
        readable = min((self._stacked_snr(track) - _UNREADABLE_SNR) / (_READABLE_SNR - _UNREADABLE_SNR), 1)
        evidence = max(evidence, UNVOUCHED + (evidence - UNVOUCHED) * readable)
        around = cut(image, place_px.real, place_px.imag, 2 * math.ceil(2.5 * width_px) + 1)[0]
        is_whole = all(side.any() for side in (around[0], around[-1], around[:, 0], around[:, -1]))
        return evidence if is_whole else min(evidence, _CUT)

    def _smoothness(self, track: np.void, tile: np.ndarray) -> float:
        """The log-likelihood ratio of a spot against the few warm pixels that would explain its tile best."""
        half, width_px, bad = len(tile) // 2, track["width_px"] / shrinking(track["width_px"]), self._sensor.bad
        sky = local_sky(tile, complex(half, half), width_px)
        brightest = np.sort(tile[half - 2 : half + 3, half - 2 : half + 3], axis=None)[-_WARM_PIXELS:] - sky
        as_pixels = np.maximum(brightest.clip(0) ** 2 / 2 - _PIXEL_PRICE, 0).sum() + _PIXEL_PRICE
        ratio = np.clip(centroid(tile, sky, complex(half, half), width_px)[1] ** 2 / 2 - as_pixels, -2, 15)
        ratio = min(ratio, (max(width_px - _WARM_PX, 0) / _WARM_SPREAD_PX) ** 2 / 2)
        beside = bad[window_around(bad.shape, track["place_px"].real, track["place_px"].imag, 3)].any()
        return ratio - _BESIDE_BAD * beside * min(_READABLE_SNR / track["snr"], 1) ** 2


def spot_logit(found: Classification, width_px: float) -> float:
    """A satellite that the mount does not quite follow, or poor optics, draw a short trail, so that counts too."""
    short = max(found.box_px.real, found.box_px.imag) < _SHORT_BOX_PX * shrinking(width_px)
    score = min(max(found.point + found.trail * (short and not found.is_point), 1e-4), 1 - 1e-4)
    return math.log(score / (1 - score))


@register_jitable
def _waited(track: np.void) -> tuple[bool, bool]:
    """Whether the network's word is due again, and whether it is stale.

    What is nearly locked is asked about often, and what is plainly something else seldom.
    """
    wait = min(track["classified"] * (0.15 if track["odds"] > -4 else 0.7), _LONGEST_WAIT_FRAMES)
    return track["frames"] - track["classified"] > wait, track["frames"] - track["classified"] > 2 * wait + 4


@kernel
def _sort_out(tracks: np.ndarray, sources: np.ndarray, target_id: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows to stack and those to classify, most urgent first; and the brightest new ones of the rest."""
    faint, due, new = np.zeros((3, len(tracks)), np.bool_)
    for n in range(len(tracks)):
        track = tracks[n]
        clear, (is_due, stale) = track["seen_s"] == track["time_s"] and track["frames"] > 1, _waited(track)
        if track["explanations"][_SATELLITE] <= -4 and track["id"] != target_id:
            new[n] = clear and not track["classified"] and track["snr"] > 7
            continue
        if stale and track["id"] != target_id:
            # It may have slid on to something else since it was last in the clear.
            track["appearance"] = min(track["appearance"], UNVOUCHED)
        clear = clear and not _is_dazzled(track, sources)
        faint[n], due[n] = clear and track["snr"] < _AMPLE_SNR, clear and is_due and track["score"] > -8
    stacked, asked = np.flatnonzero(faint), np.flatnonzero(due)
    urgency = tracks["snr"][asked] + 1e12 * (tracks["classified"][asked] == 0)
    stacked = stacked[np.argsort(-tracks["odds"][stacked], kind="mergesort")[:_MOST_STACKED]]
    stars = np.flatnonzero(new)
    stars = stars[np.argsort(-tracks["snr"][stars], kind="mergesort")[:_MOST_CLASSIFIED]]
    return stacked, asked[np.argsort(-urgency, kind="mergesort")], stars


@kernel
def _is_dazzled(track: np.void, sources: np.ndarray) -> bool:
    """A neighbour that touches a spot would spoil its tile."""
    for k in range(len(sources)):
        light = glare(sources[k], track["place_px"], 1.5 * track["width_px"])
        if abs(sources[k]["id"]) != track["id"] and light >= 0.15 * track["snr"] + 0.5:
            return True
    return False
