"""Labelled tiles from unlabelled frames: simulated points and trails on a station's own sky."""

import math

import cv2
import numpy as np

from slr_tracker.detection.blobs import filter_octaves, find_blobs, find_peaks, matched
from slr_tracker.detection.imaging.spikes import correct_spikes
from slr_tracker.detection.imaging.tiles import cut, network_input
from slr_tracker.detection.imaging.whiten import flatten, normalise, spread
from slr_tracker.errors import Refusal
from slr_tracker.simulation.chance import log_uniform, random_vector
from slr_tracker.simulation.optics import FWHM_PER_SIGMA, Psf
from slr_tracker.simulation.scene import Truth
from slr_tracker.training.dataset import Tiles
from slr_tracker.training.simulated_tiles import LONGEST_POINT_FWHM, label

_SOURCE_SNR = 4.5
_FILTER_PX = 1.5


class Backgrounds:
    """Nobody knows what the real sources are, so their light is cut out and other sky from the same frame put in."""

    def __init__(self, frames: list[np.ndarray], side_px: int) -> None:
        self._side_px, self._skies, widths_px = side_px, [], []
        for pixels in frames:
            flat = flatten(pixels)
            if flat.saturated or np.mean(np.abs(flat.image) > 0) < 0.5 or min(pixels.shape) < 2 * side_px:
                continue
            sky = normalise(flat).image
            corrected = sky.copy()
            correct_spikes(corrected)
            evidence = matched(corrected, _FILTER_PX)
            evidence /= (excess := max(spread(evidence), 1.0))
            blobs = find_blobs(filter_octaves(corrected), 12, 200)
            widths_px += blobs["across_px"][(blobs["snr"] < 300) & (blobs["across_px"] > 0.7)].tolist()
            source = cv2.dilate((evidence > _SOURCE_SNR).view(np.uint8), np.ones((11, 11), np.uint8)) > 0
            for shift_px in (37, -53, 71, -89):
                usable = source & ~np.roll(source, (shift_px, shift_px), (0, 1))
                sky[usable], source = np.roll(sky, (shift_px, shift_px), (0, 1))[usable], source & ~usable
            sky[source] = 0
            # What a matched filter still proposes here is the camera's own, for the network to refuse.
            hard = find_peaks(matched(sky.clip(-8, 8), _FILTER_PX), 2.5 * excess)[:2000]
            self._skies.append((sky, excess, np.append(hard, sky.size // 2)))
        if not self._skies:
            raise Refusal(f"too few frames show sky: they are saturated, blank or smaller than {2 * side_px} px")
        self._fwhm_px = FWHM_PER_SIGMA * (float(np.median(widths_px)) if widths_px else _FILTER_PX)

    def tiles(self, rng: np.random.Generator, count: int) -> Tiles:
        made = [self._tile(rng) for _ in range(count)]
        return network_input(np.array([tile for tile, _ in made])), [labels for _, labels in made]

    def _tile(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        sky, excess, hard = self._skies[rng.integers(len(self._skies))]
        planted = rng.random() < 0.6
        y, x = divmod(int(rng.integers(sky.size) if planted else rng.choice(hard)), sky.shape[1])
        margin = self._side_px // 2
        x, y = np.clip((x, y) + rng.normal(0, 1.5, 2), margin, np.array(sky.shape[::-1]) - margin)
        tile, rows = cut(sky, x, y, self._side_px)[0], []
        psf = (Psf.moffat if rng.random() < 0.5 else Psf.gaussian)(self._fwhm_px * log_uniform(rng, 0.75, 1.35))
        for n in range(planted + (rng.random() < 0.3)):
            is_trail, longest_px = rng.random() < (0.7 if n else 0.3), LONGEST_POINT_FWHM * psf.fwhm_px
            trail_px = random_vector(
                rng, log_uniform(rng, longest_px, 80) if is_trail else longest_px * rng.random() ** 3
            )
            at_x, at_y = rng.uniform(0, self._side_px, 2) if n else rng.normal(margin, 1.5, 2)
            snr = log_uniform(rng, 3, 25 if rng.random() < 0.85 else 1000) * (1.5 if is_trail else 1)
            psf.draw(tile, at_x, at_y, snr * excess / psf.response(math.hypot(*trail_px)), trail_px)
            rows.append(label(Truth(at_x, at_y, snr, trail_px), psf.fwhm_px, 0, 0, tile.shape))
        correct_spikes(tile)
        return tile, np.reshape([row for row in rows if row], (-1, 5))
