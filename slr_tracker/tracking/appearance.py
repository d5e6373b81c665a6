"""The network's evidence: it is shown each track's stacked tile, and its score is read as a likelihood ratio."""

import math

import numpy as np

from slr_tracker.detection.classifier import Network, classify, shrinking, spot_tile
from slr_tracker.detection.spot import centroid, local_sky
from slr_tracker.imaging.tiles import cut, window_around
from slr_tracker.imaging.sensor import SensorModel
from slr_tracker.imaging.whiten import spread
from slr_tracker.tracking.track import Explanation

SLOPE, OFFSET, RANGE = 2.0, 3.0, (-8.0, 7.0)
"""From the logit of the point score to the log-likelihood ratio of a spot against all else that stays in view."""
_UNREADABLE_SNR, _READABLE_SNR, _AMPLE_SNR = 5.0, 9.0, 17.0
_WARM_PIXELS, _PIXEL_PRICE = 4, 2.0
"""At most so many lie together. The price, in log-likelihood, is that of choosing each one's place and level."""
_WARM_PX, _WARM_SPREAD_PX = 0.9, 0.11
_BESIDE_BAD = 7.0
"""Bad pixels come in groups, and mending one spreads the light of the rest."""
_SHORT_BOX_PX = 15.0
_MOST_STACKED, _MOST_CLASSIFIED = 24, 4
_LONGEST_WAIT_FRAMES = 30


class Appearances:
    def __init__(self, network: Network, sensor: SensorModel) -> None:
        self._network, self._sensor = network, sensor
        self._stacks: dict[int, tuple[np.ndarray, float]] = {}
        """For each faint track the mean of its tiles, and the variance of that."""

    def stack(self, track: np.void, image: np.ndarray, corner_px: complex) -> None:
        tile = spot_tile(image, track["place_px"] - corner_px, track["width_px"], self._network.tile_px)
        mean, variance = self._stacks.get(track["id"], (tile, math.inf))
        share = min(max(1 / (1 + 1 / variance), float(track["snr"] / _AMPLE_SNR) ** 2), 1.0)
        self._stacks[track["id"]] = mean + share * (tile - mean), (1 - share) ** 2 * min(variance, 1) + share**2

    def update(self, tracks: np.ndarray, image: np.ndarray, corner_px: complex, time_s: float, target_id: int) -> None:
        """Classify those that may be the satellite and are due. With time to spare, also a star, for the listing."""
        seen, waited = tracks["seen_s"] == time_s, tracks["frames"] - tracks["classified"]
        slow = (tracks["explanations"][:, Explanation.SATELLITE] > -4) & (tracks["frames"] > 1)
        slow |= tracks["id"] == target_id
        new, merit = tracks["classified"] == 0, tracks["odds"] + 99 * (tracks["id"] == target_id)
        faint = np.flatnonzero(seen & slow & (tracks["snr"] < _AMPLE_SNR))
        for n in faint[np.argsort(-merit[faint], kind="stable")[:_MOST_STACKED]].tolist():
            self.stack(tracks[n], image, corner_px)
        alive = set(tracks["id"].tolist())
        self._stacks = {track_id: stack for track_id, stack in self._stacks.items() if track_id in alive}

        # What is nearly locked is asked about often, and what is plainly something else seldom.
        wait = np.minimum(tracks["classified"] * np.where(tracks["odds"] > -4, 0.15, 0.7), _LONGEST_WAIT_FRAMES)
        due = np.flatnonzero(seen & slow & (waited > wait) & (tracks["score"] > -8))
        due = due[np.lexsort((-tracks["snr"][due], ~new[due]))]
        chosen = [n for n in due.tolist() if self._stacked_snr(tracks[n]) > _UNREADABLE_SNR][:_MOST_CLASSIFIED]
        if len(others := np.flatnonzero(seen & new & ~slow & (tracks["frames"] > 1) & (tracks["snr"] > 7))):
            chosen += [others[tracks["snr"][others].argmax()]] * (len(chosen) < 2)
        tiles = [self._tile(tracks[n], image, corner_px) for n in chosen]
        classified = classify(self._network, tiles, tracks["width_px"][chosen].tolist())
        for n, tile, found in zip(chosen, tiles, classified, strict=True):
            track = tracks[n]
            # A satellite that the mount does not quite follow, or poor optics, draw a short trail.
            short = max(found.box_px.real, found.box_px.imag) < _SHORT_BOX_PX * shrinking(track["width_px"])
            score = min(max(found.point + found.trail * (short and not found.is_point), 1e-4), 1 - 1e-4)
            evidence = min(max(SLOPE * math.log(score / (1 - score)) + OFFSET, RANGE[0]), RANGE[1])
            # Of a spot that the edge of the picture cuts, it cannot be said that it is no beam or trail.
            if evidence > 0 and _is_cut(image, track["place_px"] - corner_px, track["width_px"]):
                evidence = 0.0
            if evidence < 0:
                evidence *= min((self._stacked_snr(track) - _UNREADABLE_SNR) / (_READABLE_SNR - _UNREADABLE_SNR), 1)
            # Its looks at one track are not independent, so they are averaged and not summed.
            track["appearance"] += (evidence - track["appearance"]) * (1 if new[n] else 0.5)
            track["smoothness"] = _smoothness(tile, track["width_px"] / shrinking(track["width_px"]))
            place_px = track["place_px"]
            track["smoothness"] -= _BESIDE_BAD * self._sensor.bad[window_around(self._sensor.bad.shape, place_px.real, place_px.imag, 3)].any()
            track["point"], track["trail"], track["box_px"], track["classified"] = *found, track["frames"]

    def _stacked_snr(self, track: np.void) -> float:
        return track["snr"] / math.sqrt(self._stacks.get(track["id"], (None, 1.0))[1])

    def _tile(self, track: np.void, image: np.ndarray, corner_px: complex) -> np.ndarray:
        if track["snr"] >= _AMPLE_SNR or track["id"] not in self._stacks:
            return spot_tile(image, track["place_px"] - corner_px, track["width_px"], self._network.tile_px)
        mean, variance = self._stacks[track["id"]]
        # What is fixed on the sensor does not average out.
        return mean / np.float32(max(math.sqrt(variance), spread(np.diff(mean)) / math.sqrt(2)))


def _smoothness(tile: np.ndarray, width_px: float) -> float:
    """The log-likelihood ratio of a spot at the middle against the few pixels there that would explain it best."""
    middle = len(tile) // 2
    sky = local_sky(tile, complex(middle, middle), width_px)
    brightest = np.sort(tile[middle - 2 : middle + 3, middle - 2 : middle + 3], axis=None)[-_WARM_PIXELS:] - sky
    as_pixels = np.maximum(brightest.clip(0) ** 2 / 2 - _PIXEL_PRICE, 0).sum() + _PIXEL_PRICE
    ratio = np.clip(centroid(tile, sky, complex(middle, middle), width_px)[1] ** 2 / 2 - as_pixels, -2, 15)
    # By chance more may lie together, and then only their narrowness gives them away.
    return float(min(ratio, (max(width_px - _WARM_PX, 0) / _WARM_SPREAD_PX) ** 2 / 2))


def _is_cut(image: np.ndarray, place_px: complex, width_px: float) -> bool:
    around = cut(image, place_px.real, place_px.imag, 2 * math.ceil(2.5 * width_px) + 1)[0]
    return not all(np.count_nonzero(side) for side in (around[0], around[-1], around[:, 0], around[:, -1]))
