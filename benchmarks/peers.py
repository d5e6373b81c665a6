"""The detection methods of pypogs and PHD2, written from descriptions of them. Each has one threshold to turn."""

import math

import cv2
import numpy as np
from scipy import ndimage

from benchmarks.passes import Place

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Pypogs:
    """Threshold, opening and moments; the brightest round blob; a gate on place and flux."""

    def __init__(self, threshold: float = 3.0) -> None:
        self._threshold, self._hits, self._misses = threshold, 0, 0
        self._mean: np.ndarray | None = None

    def __call__(self, pixels: np.ndarray) -> Place | None:
        blobs = self._blobs(pixels)
        if self._mean is not None and len(blobs):
            blobs = blobs[(np.abs(blobs - self._mean) < 5 * np.sqrt(self._variance[[0, 0, 1]])).all(axis=1)]
        if not len(blobs):
            self._misses += 1
            if self._hits < 3 or self._misses >= 10:
                self._mean, self._hits = None, 0
                return None
            self._variance *= 1.25**2
            return tuple(self._mean[:2])
        if self._mean is None:
            self._mean = blobs[blobs[:, 2].argmax()]
            self._variance = np.array([1000.0, self._mean[2]]) ** 2
        blob = blobs[np.hypot(*(blobs[:, :2] - self._mean[:2]).T).argmin()]
        change = blob - self._mean
        self._mean = self._mean + 0.1 * change
        self._variance = 0.9 * (self._variance + 0.1 * np.array([change[0] ** 2 + change[1] ** 2, change[2] ** 2]))
        self._hits, self._misses = self._hits + 1, 0
        return tuple(blob[:2]) if self._hits >= 3 else None

    def _blobs(self, pixels: np.ndarray) -> np.ndarray:
        image = pixels.astype(np.float32) - np.median(pixels)
        mask = image > self._threshold * 1.48 * np.median(np.abs(image))
        labels, found = ndimage.label(cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, _CROSS))[0], []
        for number, box in enumerate(ndimage.find_objects(labels), 1):
            rows, columns = np.nonzero(labels[box] == number)
            values = image[box][rows, columns]
            if len(values) >= 3 and values.sum() >= 100:
                minor, major = np.linalg.eigvalsh(np.cov([columns, rows], aweights=values, bias=True))
                if major <= 1.5**2 * minor:
                    x, y = np.average([columns + box[1].start, rows + box[0].start], axis=1, weights=values)
                    found.append((x, y, values.sum()))
        return np.reshape(found, (-1, 3))


class Phd2:
    """The brightest star once, then a thresholded centroid within 15 px of the last. A lost star is chosen anew."""

    def __init__(self, threshold: float = 6.0) -> None:
        self._threshold, self._misses = threshold, 0
        self._place: Place | None = None

    def __call__(self, pixels: np.ndarray) -> Place | None:
        image = pixels.astype(np.float32)
        if self._place is None or self._misses >= 10:
            self._place, self._misses = self._choose(image), 0
            return self._place
        found = self._find(image, self._place, self._threshold / 2)
        self._place, self._misses = found or self._place, 0 if found else self._misses + 1
        return found

    def _choose(self, image: np.ndarray) -> Place | None:
        median = cv2.medianBlur(image, 3)
        starlike = cv2.GaussianBlur(median, (9, 9), 1.5) - cv2.blur(median, (9, 9))
        rows, columns = np.nonzero(starlike == cv2.dilate(starlike, np.ones((9, 9), np.uint8)))
        tries = (
            self._find(image, (columns[n], rows[n]), self._threshold) for n in np.argsort(-starlike[rows, columns])[:5]
        )
        return next(filter(None, tries), None)

    @staticmethod
    def _find(image: np.ndarray, near: Place, least_snr: float) -> Place | None:
        smooth = cv2.GaussianBlur(image, (3, 3), 0)
        y, x = np.ogrid[: image.shape[0], : image.shape[1]]
        box = (np.abs(x - near[0]) <= 15) & (np.abs(y - near[1]) <= 15)
        row, column = np.unravel_index(np.where(box, smooth, -np.inf).argmax(), image.shape)
        squared = (x - column) ** 2 + (y - row) ** 2
        ring = image[(squared > 49) & (squared <= 144)]
        for _ in range(9):
            ring = ring[np.abs(ring - ring.mean()) <= 2 * ring.std() + 1e-6]
        level = ring.mean() + 3 * ring.std()
        rows, columns = np.nonzero((squared <= 49) & (image >= level))
        weights = image[rows, columns] - ring.mean()
        mass = weights.sum()
        if mass < 10 or smooth[row, column] <= level:
            return None
        place = np.average([columns, rows], axis=1, weights=weights)
        radii = np.hypot(columns - place[0], rows - place[1])
        half_flux_px = 2 * np.interp(mass / 2, np.cumsum(weights[radii.argsort()]), np.sort(radii))
        snr = mass / math.sqrt(2 * mass + ring.var() * len(rows) * (1 + 1 / len(ring)))
        return (place[0], place[1]) if snr >= least_snr and 1.5 <= half_flux_px <= 20 else None
